"""Ranks that know each other only by their variables, and so need no torch."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import skelly
from skelly.errors import SkellyError
from skelly.tracking import notices, ranks, runtime
from skelly.tracking.meeting import following
from skelly.tracking.meeting.differences import compare

LAUNCH = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
PRELUDE = """
    import json, os, sys, time, skelly
    from pathlib import Path
    rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])

    def after(name):
        while not Path(name).exists():
            time.sleep(0.01)
"""


@pytest.fixture
def launch(script):
    """Run a script once for each environment; return each one's status, output and errors."""

    def run(source, *environments, flags=()):
        path = script(PRELUDE + source)
        started = [
            subprocess.Popen(
                [sys.executable, path, *flags],
                env=os.environ | each,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for each in reversed(environments or [LAUNCH | {"RANK": rank} for rank in "01"])
        ]
        try:
            outputs = [each.communicate(timeout=100) for each in started]
        finally:
            for each in started:
                each.kill()
        return [(each.returncode, *both) for each, both in zip(started, outputs, strict=True)][::-1]

    return run


def agreed(outcomes):
    assert [(status, "warning" in errors) for status, _, errors in outcomes] == [(0, False)] * 2, (
        outcomes
    )
    assert outcomes[0][1] == outcomes[1][1] != ""
    return outcomes[0][1].splitlines()


def project():
    return skelly.Project("proj")


def test_old_notices_are_cleared_and_a_trial_that_was_set_aside_is_kept(monkeypatch):
    with skelly.trial("proj") as trial:
        pass
    aside, stale = Path("proj/.launches", trial.id), Path("proj/.launches/0badf00d")
    stale.mkdir(parents=True)
    trial.dir.rename(aside)
    for folder in (aside, stale):
        os.utime(folder, (0, 0))
    monkeypatch.setenv("WORLD_SIZE", "2")
    with skelly.trial("proj"):
        assert (aside.exists(), stale.exists()) == (True, False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("RANK=3 WORLD_SIZE=4", (3, 4)),
        ("RANK=0 WORLD_SIZE=4 SLURM_PROCID=1", (0, 4)),
        ("WORLD_SIZE=4 SLURM_PROCID=2", (2, 4)),
        ("WORLD_SIZE=4 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4 LOCAL_RANK=1", (3, 4)),
        ("WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 SLURM_PROCID=0", (2, 4)),
        ("WORLD_SIZE=4 PMI_RANK=2 PMI_SIZE=4", (2, 4)),
        ("WORLD_SIZE=2 LOCAL_RANK=1 NODE_RANK=0 SLURM_PROCID=0", (1, 2)),
        ("SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=8 MASTER_PORT=1", (0, 1)),
        ("OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4", (0, 1)),
        ("RANK=1 WORLD_SIZE=1", (0, 1)),
    ],
)
def test_what_the_variables_say(variables, expected, monkeypatch):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert (ranks.rank(), ranks.world_size()) == expected


def test_a_rank_of_lightning_stays_one_after_a_fit(monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "LOCAL_RANK": "1", "NODE_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    assert ranks.standing() == (1, 2)
    monkeypatch.delenv("WORLD_SIZE")
    assert ranks.standing() == (1, 2)


@pytest.mark.parametrize(
    ("name", "first", "own", "expected"),
    [
        ("lr", 0.1, 0.3, "settings"),
        ("optimizer", "adam", "sgd", "settings"),
        ("amp", True, False, "settings"),
        ("lora_rank", 4, 8, "settings"),
        ("rank", 4, 8, "settings"),
        ("batch_per_device", 8, 16, "settings"),
        ("per_gpu_batch", 8, 16, "settings"),
        ("num_gpu", 1, 2, "settings"),
        ("out", "runs/1201", "runs/1202", "doubtful"),
        ("start_time", 1.5, 1.6, "doubtful"),
        ("verbose", True, False, "doubtful"),
        ("cache", "runs/1", None, "doubtful"),
        ("log_lr", -3.0, -4.0, "settings"),
        ("shard", 0, 1, "doubtful"),
        ("lr", 1, 1.0, None),
        ("seed", 7, 8, None),
        ("data.seed", 7, 1007, None),
        ("rank", 0, 1, None),
        ("dist.localRank", 0, 1, None),
        ("gpu_id", 2, 3, None),
        ("device", "cuda:0", "cuda:1", None),
        ("is_main_process", True, False, None),
    ],
)
def test_which_differences_matter(name, first, own, expected):
    found = compare({name: first, "only": 1}, {name: own}, rank=1)
    assert [kind for kind, listed in found._asdict().items() if listed] == [expected][
        : bool(expected)
    ]


def test_ranks_meet_whatever_else_rank_zero_does(launch):
    source = """
    def block(**params):
        with skelly.trial("proj", params, seed=5 + rank) as trial:
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
            skelly.metric(x=rank)
            return trial.id

    print(block(lr=1, local_rank=rank))
    if rank == 0:
        block(lr=2)
    print(block(lr=2))
    """
    each = {"WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "job"}
    environments = [each | {"RANK": n, "TORCHELASTIC_RESTART_COUNT": n} for n in "01"]
    shared = agreed(launch(source, *environments))
    assert project().trials()["trial_id"].tolist()[::2] == shared
    assert project().metrics()["x"].tolist() == [0, 0, 0]


def test_a_slow_rank_resumes_what_rank_zero_did_though_that_has_moved_on(launch):
    source = """
    @skelly.experiment
    def train(lr=0.1):
        print(lr, skelly.trial_dir().name)

    if len(sys.argv) > 1:
        sys.exit(train(0.7))
    Path(f"started{rank}").touch()
    after("done" if rank else "started1")
    skelly.execute(train, ["--resume", "last"])
    train(0.8, resume="last", allow_changes=True)
    train(0.2)
    for params in ({}, {"a": 1}, {"a": 1}):
        with skelly.trial("proj", params, resume="auto" if params else "last") as trial:
            print(trial.id, sorted(trial.params.items()), trial.already_completed)
    Path("done").touch()
    """
    first = launch(source, {"RANK": "0"}, flags=["first"])[0][1]
    lines = agreed(launch(source))
    assert lines[:2] == [first.strip(), first.strip().replace("0.7", "0.8")]
    assert "('lr', 0.2)" in lines[3]
    assert [line.split()[-1] for line in lines[3:]] == ["False", "False", "True"]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_rank_with_another_flag_stops(launch, is_late):
    source = f"""
    from skelly.tracking import notices
    if {is_late}:
        notices.PATIENCE_S = 0
    Path(f"started{{rank}}").touch()
    if rank == 0:
        after("training" if {is_late} else "started1")
    @skelly.experiment
    def train(lr: float):
        if rank:
            Path("training").touch()
            after("never")

    skelly.execute(train, ["--lr", str(0.1 + rank)])
    """
    assert [status for status, _, _ in launch(source)] == [0, 2]
    assert Path("training").exists() == is_late
    assert "lr" in project().trial("last").notes[0].text


def test_a_setting_that_the_script_works_out_for_each_rank_raises_an_alert(launch):
    source = """
    with skelly.trial("proj", dict(offset=rank * 1000)):
        Path(f"training{rank}").touch()
        after("training1")
    """
    assert [status for status, _, _ in launch(source)] == [0, 0]
    [alert] = project().trial("last").alerts
    assert (alert.level, "offset" in alert.text) == ("error", True)


def test_a_rank_stops_for_the_reason_that_rank_zero_does(launch):
    source = """
    Path(f"started{rank}").touch()
    after("started1")
    try:
        with skelly.trial("proj", dict(lr=2), resume="last"):
            pass
    except skelly.SkellyError as error:
        print(error.kind)
    """
    with skelly.trial("proj", {"lr": 1}):
        pass
    assert agreed(launch(source)) == ["changed"]


def test_ranks_resume_a_directory_of_another_project(launch):
    source = """
    @skelly.experiment
    def train(lr=0.1):
        print(lr, skelly.trial_dir())

    if len(sys.argv) == 1:
        sys.exit(skelly.execute(train, ["--project", "runs", "--lr", "0.5"]))
    Path(f"started{rank}").touch()
    after("started1")
    skelly.execute(train, ["--resume", sys.argv[1]])
    with skelly.trial(resume=sys.argv[1]):
        print(skelly.trial_dir())
    """
    first = launch(source, {"RANK": "0"})[0][1].strip()
    folder = first.split(maxsplit=1)[1]
    assert agreed(launch(source, flags=[folder])) == [first, folder]
    assert not Path("proj").exists()


def test_a_sweep_in_a_task_of_an_allocation_has_jobs_that_own_their_trials(script, cli):
    script("import skelly\n@skelly.experiment\ndef train(x=0):\n    skelly.metric(y=x)\n")
    task = {"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8", "MASTER_PORT": "29500"}
    done = cli("sweep", "train.py", "--grid", "x=1,2", env=task)
    assert done.returncode == 0, done.stderr
    assert sorted(project().metrics()["y"]) == [1, 2]


class TestOneProcessAsBothRanks:
    @pytest.fixture(autouse=True)
    def impatient(self, monkeypatch):
        for module in (notices, following):
            monkeypatch.setattr(module, "PATIENCE_S", 0)
        monkeypatch.setattr(following, "_WAIT_S", 0.1)
        for name, value in LAUNCH.items():
            monkeypatch.setenv(name, value)
        self.monkeypatch = monkeypatch

    def trial(self, rank, site="same", **params):
        """Return a trial as a new process of this rank would make it."""
        runtime.turns.clear()
        self.monkeypatch.setenv("RANK", str(rank))
        trial = skelly.trial("proj", params)
        trial._site = site
        return trial

    def assert_unheard(self, **options):
        with pytest.raises(SkellyError) as caught, self.trial(1, **options):
            skelly.trial_dir()
        assert caught.value.kind == "no_trial"

    def test_a_notice_that_an_earlier_launch_took_is_passed_over(self):
        with self.trial(0) as first:
            with self.trial(1) as second:
                assert second.id == first.id
            self.assert_unheard()

    @pytest.mark.parametrize("is_running", [True, False])
    def test_an_old_notice_from_another_machine_counts_only_if_its_trial_runs_on(self, is_running):
        with self.trial(0) as first:
            skelly.metric(x=1)
        started_at = time.time() + (-100 if is_running else 100)
        self.monkeypatch.setattr(notices.liveness, "started_at", lambda: started_at)
        self.monkeypatch.setattr(notices.liveness, "is_alive", lambda *_: None)
        (file,) = Path("proj/.launches").glob("*/*.json")
        file.write_text(json.dumps(json.loads(file.read_text()) | {"at": started_at - 60}))
        if is_running:
            with self.trial(1) as second:
                assert second.id == first.id
        else:
            self.assert_unheard()

    def test_a_trial_from_another_line_is_taken_if_its_parameters_fit(self, capsys):
        with self.trial(0, lr=1) as first:
            pass
        self.assert_unheard(site="other", lr=2)
        assert "lr is 2" in capsys.readouterr().err
        with self.trial(1, site="other") as second:
            assert second.id == first.id
        assert first.id in capsys.readouterr().err

    def test_a_rank_that_never_hears_trains_on_and_says_so(self, capsys):
        with self.trial(1):
            skelly.metric(x=1)
            skelly.save_checkpoint({"w": 1}, iteration=0)
        assert "not recorded" in capsys.readouterr().err
        assert not Path("proj").exists()

    def test_a_doubtful_difference_is_noted_and_training_goes_on(self, capsys):
        with self.trial(0, out="runs/1"), self.trial(1, out="runs/2"):
            pass
        assert "runs/2" in capsys.readouterr().err
        assert "runs/2" in project().trial("last").notes[0].text
