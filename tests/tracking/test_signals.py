import json
import signal
import subprocess
import sys
import time

import pytest

import skelly
from skelly.folder import liveness
from skelly.folder.trial_dir import TrialDir

WAIT = "print('ready', flush=True)\n    while not stop: time.sleep(0.01)"


@pytest.fixture
def running(script):
    started = []

    def start(before="", inside=""):
        source = f"""import signal, sys, time, skelly
stop = []
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
{before}
with skelly.trial("proj"):
    skelly.metric(x=1)
    {inside}
    {WAIT}
    skelly.metric(x=2)
"""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen([sys.executable, script(source)], **pipes))
        assert started[-1].stdout.readline() == b"ready\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def outcome():
    project = skelly.Project("proj")
    return project.trials()["status"][0], project.metrics()["x"].tolist()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_interrupts_and_keeps_the_conventional_exit_status(running, sql, number):
    process = running()
    process.send_signal(number)
    assert process.wait(60) == -number
    assert sql("SELECT status, value FROM trials JOIN metrics USING (trial_id)") == [
        ("interrupted", 1)
    ]


def test_a_killed_trial_is_dead_at_once_even_before_it_is_reaped(running, sql, eventually):
    process = running()
    assert outcome() == ("running", [1])
    process.kill()
    eventually(lambda: outcome() == ("dead", [1]), timeout_s=20)
    assert sql("SELECT status FROM trials") == [("dead",)]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_the_scripts_own_handler_runs_and_may_finish_gracefully(running, name):
    process = running(f"signal.signal(signal.{name}, lambda *_: stop.append(1))")
    process.send_signal(getattr(signal, name))
    assert process.wait(60) == 0
    assert outcome() == ("interrupted", [1, 2])
    assert name in skelly.Project("proj").trial("last").error


def test_a_handler_that_exits_chooses_the_exit_status(running):
    process = running("signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))")
    process.terminate()
    assert (process.wait(60), outcome()) == (143, ("interrupted", [1]))


def test_a_later_handler_that_calls_ours_stays_in_charge(running):
    chained = "ours = signal.signal(signal.SIGTERM, lambda *a: (ours(*a), stop.append(1)))"
    process = running(inside=chained)
    process.terminate()
    assert (process.wait(60), outcome()) == (0, ("interrupted", [1, 2]))


def test_an_ignored_signal_stays_ignored(running):
    process = running("signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM


def as_still_running(trial, **process):
    file = trial.dir / "trial.json"
    record = json.loads(file.read_text())
    for part in (record, record["attempts"][0]):
        part.update(status="running", ended_at=None, started_at="2020-01-01T00:00:00+00:00")
    record["attempts"][0]["process"].update(process)
    file.write_text(json.dumps(record))


def test_on_another_machine_the_heartbeat_decides(logged):
    trial = logged("x", [1])
    as_still_running(trial, machine="elsewhere")
    TrialDir(trial.dir).beat()
    assert outcome()[0] == "running"
    (trial.dir / "heartbeat").write_text(str(time.time() - liveness.STALE_AFTER_S - 1))
    assert outcome()[0] == "dead"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_reused_process_id_does_not_revive_a_trial(logged):
    as_still_running(logged("x", [1]), start="1")
    assert outcome()[0] == "dead"


def test_the_heartbeat_goes_on_while_nothing_is_logged(monkeypatch, eventually):
    monkeypatch.setattr(liveness, "BEAT_INTERVAL_S", 0)
    with skelly.trial("proj") as trial:
        first = float((trial.dir / "heartbeat").read_text())
        eventually(lambda: float((trial.dir / "heartbeat").read_text()) > first)
    assert not (trial.dir / "heartbeat").exists()


def test_a_dead_trials_duration_reaches_its_last_row(logged):
    as_still_running(logged("x", [1]), start="1")
    assert skelly.Project("proj").trial("last").duration_s > 86_400
