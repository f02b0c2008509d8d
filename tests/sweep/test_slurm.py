"""The Slurm back end. Every Slurm command here runs in the test cluster's network namespace."""

import json
import os
import pickle
import signal
import subprocess
import time
from pathlib import Path

import pytest
from slurm_cluster import one_node_slurm

import skelly
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import new_trial_id, timestamp
from skelly.sweep.backends.slurm import commands
from skelly.sweep.backends.slurm.arrays import SlurmBackend
from skelly.sweep.backends.slurm.task import Task
from skelly.sweep.options import Options
from skelly.sweep.reservations import status_of
from skelly.sweep.work import Job

from .contract import Contract, is_hanging, trials

SCRIPT = """
import json, os, time
from pathlib import Path
import skelly
from skelly.tracking.lifecycle import Trial

job = json.loads(os.environ["SKELLY_SWEEP_JOB"])
payload = job["payload"]
with Trial(job["project"], reserved_id=job["trial_id"]) as trial:
    start = skelly.restore_checkpoint(lambda path: None)
    for step in range(start, 3):
        skelly.metric(iteration=step, start=start, key_length=len(payload.get("key", "")))
        if payload.get("saves", True):
            (trial.dir / f"weights{step}").write_text("")
            skelly.save_checkpoint(f"weights{step}", iteration=step)
        while step == 1 and not Path("released").exists():
            Path(f"{trial.id}.waiting").touch()
            time.sleep(0.05)
"""
LIMITED_SBATCH = """#!/bin/sh
if grep -q array=0-3 "$1" || [ -n "$(squeue --noheader)" ]; then
    echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
    exit 1
fi
exec {real} "$@"
"""


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def queue(columns="%i", states="PENDING,RUNNING,COMPLETING"):
    return slurm("squeue", "-h", "--array", f"--format={columns}", f"--states={states}").split()


def new_jobs(count, **payload):
    return [Job(new_trial_id(timestamp()), ("job.py",), payload) for _ in range(count)]


def is_waiting(job):
    return Path(f"{job.trial_id}.waiting").exists()


def exits(backend, count):
    found, deadline = [], time.monotonic() + 120
    while len(found) < count:
        assert time.monotonic() < deadline, slurm("squeue", "--states=all")
        found += backend.wait(1)
    return found


def statuses(job):
    return [attempt["status"] for attempt in read(job)["attempts"]]


def read(job):
    return json.loads(Path("proj/trials", job.trial_id, "trial.json").read_text())


def assert_resumed_from_its_checkpoint(job):
    rows = skelly.Project("proj").metrics()
    assert rows[rows["trial_id"] == job.trial_id]["start"].tolist() == [0, 0, 2]


@pytest.fixture(scope="module")
def cluster():
    with one_node_slurm() as folder:
        yield folder


@pytest.fixture
def on_cluster(cluster, monkeypatch, eventually):
    monkeypatch.setenv("PATH", f"{cluster / 'bin'}{os.pathsep}{os.environ['PATH']}")
    yield
    slurm("scancel", "--user=root")
    eventually(lambda: not queue())


@pytest.fixture
def build(on_cluster, script, tmp_path):
    script(SCRIPT, "job.py")
    (tmp_path / "proj" / "trials").mkdir(parents=True)
    return lambda **options: SlurmBackend(ProjectDir("proj"), Options(backend="slurm", **options))


@pytest.mark.system
class TestContract(Contract):
    @pytest.fixture
    def backend_flags(self, on_cluster):
        return ["--backend", "slurm"]

    def test_ctrl_c_stops_the_jobs_of_a_killed_driver(self, start, eventually):
        first = start("--grid", "x=1", "--trouble", "hang")
        eventually(is_hanging, 120)
        first.kill()
        second = start("--grid", "x=1,2", "--trouble", "hang")
        eventually(lambda: trials()["status"].tolist() == ["running", "completed"], 120)
        second.send_signal(signal.SIGINT)
        assert "scancel" not in second.communicate(timeout=120)[0]
        assert queue() == [] and trials()["status"].tolist() == ["interrupted", "completed"]


@pytest.mark.system
class TestCluster:
    def test_a_time_out_requeues_that_task_alone_if_it_saved(self, build, eventually):
        backend = build(slurm_time_min=10)
        jobs = unsaved, _, saved = new_jobs(1, saves=False) + new_jobs(2)
        backend.submit(jobs)
        eventually(lambda: all(map(is_waiting, jobs)))
        array = queue("%F")[0]
        for index in (0, 2):  # Slurm sends its own warning, once it sees the limit come near.
            slurm("scontrol", "update", f"JobId={array}_{index}", "TimeLimit=1")
        eventually(lambda: queue(states="PENDING") == [f"{array}_2"])
        slurm("scontrol", "update", f"JobId={array}_2", "TimeLimit=10")
        (end,) = exits(backend, 1)
        assert end.trial_id == unsaved.trial_id and "no checkpoint" in end.reason
        Path("released").touch()
        assert [end.reason for end in exits(backend, 2)] == [None, None]
        assert list(map(statuses, jobs)) == [
            ["interrupted"],
            ["completed"],
            ["interrupted", "completed"],
        ]
        assert_resumed_from_its_checkpoint(saved)

    def test_a_preempted_trial_resumes_despite_a_fresh_heartbeat(self, build, eventually):
        backend, (job,) = build(), new_jobs(1)
        backend.submit([job])
        eventually(lambda: is_waiting(job))
        (job_id,) = queue()
        urgent = "until [ -e released ]; do sleep 0.1; done"
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=4", "--wrap", urgent)
        eventually(lambda: job_id in queue(states="PENDING"))
        assert statuses(job) == ["interrupted"]
        # What a node that died would have left.
        with ProjectDir("proj").trial(job.trial_id).updating() as record:
            record.status = record.attempts[0].status = "running"
            record.attempts[0].process["machine"] = "another"
        assert status_of(ProjectDir("proj"), job.trial_id) == "running"
        Path("released").touch()
        assert exits(backend, 1)[0].reason is None
        assert statuses(job) == ["dead", "completed"]
        assert_resumed_from_its_checkpoint(job)

    def test_a_later_driver_finds_the_jobs_and_sees_scancel(self, build, eventually, capsys):
        jobs = new_jobs(2, key="hunter2-hunter2")
        build(jobs=1).submit(jobs)
        eventually(lambda: is_waiting(jobs[0]))
        stranger = build()
        stranger.recover()
        stranger.close()
        assert "scancel --name skelly-" in capsys.readouterr().err
        backend = build()
        assert backend.recover() == {job.trial_id for job in jobs}
        slurm("scancel", f"{queue('%F')[0]}_0")
        assert exits(backend, 1) == [(jobs[0].trial_id, "cancelled in Slurm", False)]
        assert statuses(jobs[0]) == ["interrupted"]
        Path("released").touch()
        assert exits(backend, 1) == [(jobs[1].trial_id, None, False)]
        assert build().recover() == set()
        assert set(skelly.Project("proj").metrics()["key_length"]) == {15}
        files = [file for file in Path("proj").rglob("*") if file.is_file()]
        assert any(file.suffix == ".pkl" for file in files)
        assert not [file for file in files if b"hunter2" in file.read_bytes()]

    def test_only_the_named_ones_of_an_earlier_drivers_jobs_stop(self, build, eventually, capsys):
        jobs = first, _, last = new_jobs(3)
        build(jobs=2).submit(jobs)
        eventually(lambda: sum(map(is_waiting, jobs)) == 2)
        array, backend = queue("%F")[0], build()
        backend.recover()
        backend.close({first.trial_id, last.trial_id})
        assert queue() == [f"{array}_1"] and statuses(first) == ["interrupted"]
        assert "scancel --name skelly-" in capsys.readouterr().err
        assert build().recover() == {jobs[1].trial_id}

    def test_a_grid_past_max_array_size_is_queued_whole_within_jobs(self, build, eventually):
        backend = build(jobs=2, slurm_memory_gb=0.5, slurm_options=("comment=a b; c",))
        jobs = new_jobs(11)
        assert backend.capacity > len(jobs) and build(jobs=2, search="tpe").capacity == 2
        backend.submit(jobs)
        eventually(lambda: sum(map(is_waiting, jobs)) >= 2)
        assert len(queue()) == 11 and len(set(queue("%F"))) == 2
        assert len(queue(states="RUNNING")) == 2
        assert queue("%m/%k", "RUNNING") == ["512M/a", "b;", "c"] * 2
        backend.close()
        assert queue() == []
        assert skelly.Project("proj").trials()["status"].tolist() == ["interrupted"] * 2

    @pytest.mark.parametrize(
        ("command", "reason", "fix"),
        [("uhold", "JobHeldUser", "scontrol release"), ("hold", "JobHeldAdmin", "administrator")],
    )
    def test_a_held_job_is_named_and_runs_once_released(
        self, build, eventually, capsys, command, reason, fix
    ):
        backend, jobs = build(jobs=1), new_jobs(2)
        backend.submit(jobs)
        eventually(lambda: is_waiting(jobs[0]))
        (job_id,) = queue(states="PENDING")
        slurm("scontrol", command, job_id)
        assert queue("%r", "PENDING") == [reason]
        said = eventually(lambda: backend.wait(0.5) or capsys.readouterr().err, 20)
        assert reason in said and fix in said
        slurm("scontrol", "release", job_id)
        Path("released").touch()
        assert [end.reason for end in exits(backend, 2)] == [None, None]

    def test_polling_is_gentle_and_outlasts_a_silent_controller(self, build, monkeypatch, capsys):
        backend, calls = build(slurm_options=("hold",)), []
        backend.submit(new_jobs(1))

        def fail(names):
            calls.append(names)
            raise SkellyError("squeue failed.")

        monkeypatch.setattr(commands, "read_queue", fail)
        assert not any(backend.wait(0.05) for _ in range(50))
        assert 1 <= len(calls) <= 3
        assert "The jobs go on" in capsys.readouterr().err

    def test_a_limit_on_queued_jobs_makes_waves(self, build, cluster, script, monkeypatch, capsys):
        # Such limits need an accounting database, so a stand-in refuses as Slurm would.
        stand_in = script(LIMITED_SBATCH.format(real=cluster / "bin" / "sbatch"), "bin/sbatch")
        stand_in.chmod(0o755)
        monkeypatch.setenv("PATH", f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}")
        Path("released").touch()
        backend, jobs = build(), new_jobs(4)
        backend.submit(jobs)
        assert "limit of queued jobs" in capsys.readouterr().err
        assert sorted(exits(backend, 4)) == [(job.trial_id, None, False) for job in jobs]
        assert os.listdir("proj/.sweeps/slurm") == []

    def test_a_refusal_is_quoted_once(self, build, capfd, monkeypatch):
        monkeypatch.setenv("SBATCH_PARTITION", "main")
        with pytest.raises(SkellyError, match=r"refused.*invalid partition specified: nowhere"):
            build(slurm_partition="nowhere").submit(new_jobs(2))
        assert capfd.readouterr().err == ""
        assert build().recover() == set()


def test_a_job_that_the_first_release_queued_still_finds_its_task():
    assert pickle.loads(b"cskelly.sweep.backends.slurm_task\nTask\n.") is Task
    assert list(Task.__annotations__) == ["project", "folder", "submitted_at", "time_limit_s"]


def test_options_become_those_of_sbatch():
    options = Options(
        slurm_partition="gpu",
        slurm_time_min=2,
        slurm_memory_gb=1.5,
        cpus_per_trial=3,
        gpus_per_trial=2.0,
        slurm_options=("--mail_type=END", "exclusive="),
    )
    assert commands.sbatch_options(options) == {
        "partition": "gpu",
        "time": "2",
        "mem": "1536M",
        "cpus-per-task": "3",
        "gres": "gpu:2",
        "signal": "B:USR2@30",
        "mail-type": "END",
        "exclusive": True,
        "requeue": True,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs sbatch, which is not on PATH"),
        ({"gpus_per_trial": 0.5}, "whole GPUs. Use 1"),
        ({"slurm_options": ("-p gpu",)}, "KEY=VALUE"),
        ({"slurm_options": ("array=0-3",)}, "cannot set array: use --jobs"),
        ({"slurm_partition": "gpu\necho"}, "control characters"),
    ],
)
def test_what_cannot_work_is_refused_before_slurm_is_asked(options, message, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=message):
        SlurmBackend(ProjectDir(tmp_path), Options(**options))
