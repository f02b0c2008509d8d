"""A W&B run among real processes: kills, signals, exits, children and ranks."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import skelly
import skelly.interop.wandb as wandb
from skelly.folder import liveness

HEAD = "import os, signal, sys, skelly, skelly.interop.wandb as wandb\n"
KILL = "\nos.kill(os.getpid(), signal.SIGKILL)"
posix = pytest.mark.skipif(os.name != "posix", reason="It needs signals and fork.")


@posix
def test_open_rows_and_the_summary_survive_a_kill_and_a_resume(python, rows_of_run):
    code = """
run = wandb.init(id="abc")
wandb.define_metric("val", step_metric="epoch")
wandb.log({"loss": 3.0}, step=0)
run.summary["best"] = 1.0
wandb.log({"loss": 0.0, "val": 0.5}, step=8)
wandb.log({"loss": 2.0, "epoch": 1, "text": "x" * 5000}, commit=False)"""
    assert python("-c", HEAD + code + KILL).returncode == -signal.SIGKILL
    held = [(8, {"loss": 2.0, "text": "x" * 5000}), (1, {"val": 0.5, "epoch": 1})]
    assert rows_of_run() == [(0, {"loss": 3.0}), (1, {"best": 1.0}), *held]
    assert skelly.Project("proj").best("loss").value == 2.0
    with wandb.init(id="abc", resume="must") as run:
        assert (run.summary["val"], run.summary["best"]) == (0.5, 1.0)
        wandb.log({"loss": 1.0})
    assert rows_of_run() == [(0, {"loss": 3.0}), *held, (9, {"loss": 1.0}), (10, {"best": 1.0})]


@pytest.mark.system
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT"])
def test_a_signal_at_any_moment_loses_and_repeats_nothing(cli, trial_dirs, rows_of_run, name):
    code = """
import itertools
signal.signal(signal.SIGINT, signal.default_int_handler)
wandb.init()
for step in itertools.count():
    wandb.log({"a": -1}, step=step)
    wandb.log({"a": step, "b": step}, step=step)
    os.write(1, b"%d\\n" % step)"""
    for lines in (1, 300, 1500):
        with subprocess.Popen([sys.executable, "-c", HEAD + code], stdout=subprocess.PIPE) as job:
            said = [job.stdout.readline() for _ in range(lines)]
            job.send_signal(getattr(signal, name))
            returned = int([*said, *job.stdout][-1]) + 1
        rows = rows_of_run()
        assert rows[:returned] == [(step, {"a": step, "b": step}) for step in range(returned)]
        assert [iteration for iteration, _ in rows[returned:]] in ([], [returned])
        assert trial_dirs()[-1].status() == ("dead" if name == "SIGKILL" else "interrupted")
    checked = cli("check", "proj")
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        pytest.param("", "completed", marks=pytest.mark.system),
        pytest.param("1 / 0", "failed", marks=pytest.mark.system),
        ("sys.exit(1)", "failed"),
        pytest.param("exit(2)", "failed", marks=pytest.mark.system),
        pytest.param("sys.exit(0)", "completed", marks=pytest.mark.system),
        pytest.param("raise KeyboardInterrupt", "interrupted", marks=pytest.mark.system),
        ("try: sys.exit(1)\nexcept SystemExit: pass", "completed"),
    ],
)
def test_how_a_script_ends_without_finish(python, trial_dirs, rows_of_run, ending, status):
    python("-c", f"{HEAD}wandb.init().log({{'a': 1}}, step=2)\nwandb.summary['b'] = 3\n{ending}")
    assert trial_dirs()[0].status() == status
    assert rows_of_run() == [(2, {"a": 1}), (3, {"b": 3})]


@pytest.mark.parametrize(
    ("call", "body", "status"),
    [
        ("sys.exit(main())", "return 1", "failed"),
        ("main()", "raise SystemExit('loss is NaN')", "failed"),
        pytest.param("sys.exit(main())", "return", "completed", marks=pytest.mark.system),
        pytest.param("exit(main())", "return 1", "failed", marks=pytest.mark.system),
        pytest.param("main()", "quit(1)", "failed", marks=pytest.mark.system),
        pytest.param("raise SystemExit(main())", "return 0", "completed", marks=pytest.mark.system),
    ],
)
def test_an_exits_status_decides_or_is_said_to_be_unknown(python, trial_dirs, call, body, status):
    code = f"from sys import exit\n{HEAD}def main():\n wandb.init()\n {body}\n{call}"
    is_warned = "exit_code" in python("-c", code).stderr
    assert is_warned == ("SystemExit" in code and sys.version_info < (3, 12))
    assert trial_dirs()[0].status() == ("completed" if is_warned else status)


@pytest.mark.system
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_log_to_a_run_and_end_their_own(script, python, trial_dirs, rows_of_run, method):
    source = f"""{HEAD}import multiprocessing

def child(run, number):
    run.log({{"child": run.config.lr, "epoch": 7}}, step=5)
    if not wandb.run:
        assert wandb._attach(run._attach_id) is run is wandb.run

def own(run, number):
    wandb.init(config={{"own": number}}, reinit="create_new")
    1 / number

if __name__ == "__main__":
    run = wandb.init(config={{"lr": 0.1, "unpicklable": lambda: 1}})
    run.define_metric("child", step_metric="epoch")
    run.log({{"parent": 1}}, step=0)
    for work, number in [(child, 0), (own, 0), (own, 1)]:
        process = multiprocessing.get_context({method!r}).Process(target=work, args=(run, number))
        process.start()
        process.join()
        print(process.exitcode)
"""
    finished = python("-W", "ignore::DeprecationWarning", script(source))
    assert finished.stdout.split() == ["0", "1", "0"], finished.stderr
    assert rows_of_run(0) == [(0, {"parent": 1}), (7, {"child": 0.1, "epoch": 7})]
    assert [trial.status() for trial in trial_dirs()] == ["completed", "failed", "completed"]


def test_threads_lose_no_call(rows_of_run):
    def work(name):
        for value in range(200):
            wandb.log({name: value})

    with wandb.init():
        threads = [threading.Thread(target=work, args=(name,)) for name in "ab"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [iteration for iteration, _ in rows_of_run()] == list(range(400))


def test_the_last_rank_alone_owns_its_trial_and_resumes_it(monkeypatch, trial_dirs, rows_of_run):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "3")
    for loss in (2.0, 1.0):
        with wandb.init(id="abc", resume="allow"):
            wandb.log({"loss": loss})
    (trial,) = trial_dirs()
    assert (trial.status(), trial.read().latest.ranks) == ("completed", 4)
    assert rows_of_run() == [(0, {"loss": 2.0}), (1, {"loss": 1.0})]


@pytest.mark.parametrize("by", [None, "lr"])
def test_ranks_that_each_start_a_run_are_not_seeds(monkeypatch, by):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for launch in range(2):
        for rank in range(2):
            monkeypatch.setenv("RANK", str(rank))
            with wandb.init(id=f"launch{launch}", resume="allow", config={"lr": 0.1}):
                wandb.log({"loss": rank})
    found = skelly.Project("proj").summary("loss", by)
    assert found[["mean", "n"]].values.tolist() == [[0, 2], [1, 2]]


@pytest.mark.system
def test_real_ranks_lose_no_values(script, python, trial_dirs, rows_of_run):
    source = f"""{HEAD}import torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
if rank == 1:
    wandb.init(name="last").log({{"loss": 1.0}})
    wandb.finish()
dist.barrier()
with skelly.trial("proj", name="shared"):
    with wandb.init():
        wandb.log({{"loss": rank}}, step=3)
    dist.barrier()
dist.destroy_process_group()
"""
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    finished = python(*launch, "--nproc_per_node=2", script(source))
    assert finished.returncode == 0, finished.stderr
    assert [trial.read().name for trial in trial_dirs()] == ["last", "shared"]
    assert rows_of_run(0) == [(0, {"loss": 1.0})]
    assert sorted(rows_of_run(1), key=str) == [(3, {"loss": 0}), (3, {"rank1/loss": 1})]


def test_a_requeued_job_waits_until_its_last_machine_counts_as_gone(
    monkeypatch, trial_dirs, rows_of_run
):
    with wandb.init(id="abc"):
        wandb.log({"loss": 2.0})
    (trial,) = trial_dirs()
    with trial.updating() as record:
        record.status = record.latest.status = "running"
        record.latest.process |= {"host": "elsewhere", "machine": "elsewhere"}
    trial.beat(at=time.time())
    monkeypatch.setattr(liveness, "STALE_AFTER_S", 0.2)
    with wandb.init(id="abc", resume="must"):
        wandb.log({"loss": 1.0})
    assert [attempt.status for attempt in trial.read().attempts] == ["dead", "completed"]
    assert len(rows_of_run()) == 2


@pytest.mark.system
def test_a_copy_made_while_a_row_is_open_catches_up(cli, tmp_path):
    with wandb.init() as run:
        for loss in (0.125, 0.5):
            wandb.log({"loss": loss}, step=0)
            run.summary["best"] = loss
            pushed = cli("sync", "proj", tmp_path / "copy")
            assert pushed.returncode == 0, pushed.stderr
        wandb.log({"loss": 0.75}, step=0)
    assert cli("sync", "proj", tmp_path / "copy").returncode == 0
    copy = skelly.Project(tmp_path / "copy")
    assert (copy.best("loss").value, copy.best("best", mode="min").value) == (0.75, 0.5)
