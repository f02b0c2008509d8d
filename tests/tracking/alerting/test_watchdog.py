"""`skelly watch` raises the alerts of trials that die or stall."""

import os
import subprocess
import sys

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder import liveness
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.view import View
from skelly.tracking.alerting.watchdog import Watchdog

DYING = "import os, skelly; skelly.trial().start().metric(iteration=8, loss=1); os._exit(1)"


def watch(*flags):
    assert main(["watch", "proj", *flags]) == 0


@pytest.mark.system
def test_a_death_is_raised_and_posted_once_by_several_watchers(python, webhook, alerts):
    python("-c", DYING)
    command = [sys.executable, "-m", "skelly", "watch"]
    deaf = {name: value for name, value in os.environ.items() if name != "SKELLY_ALERT_URL"}
    assert "Died" in subprocess.run(command, env=deaf, capture_output=True, text=True).stdout
    watchers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [watcher.wait(60) for watcher in watchers] == [0, 0]
    assert [(a.kind, a.level, a.iteration) for a in alerts()] == [("dead", "error", 8)]
    assert webhook.headings == ["[error] Died (iteration 8)"]
    assert skelly.Project("proj").trial("last").status == "dead"


def test_a_trial_long_dead_and_one_that_the_filter_leaves_out_get_none(python, alerts, later):
    python("-c", DYING)
    watch("--where", "status == 'running'")
    later(2 * 3600)
    watch()
    assert alerts() == []


def test_a_death_on_another_machine_counts_however_long_the_watcher_slept(alerts, later):
    watchdog = Watchdog()
    with skelly.trial("proj") as trial:
        pass
    stored, index = TrialDir(trial.dir), skelly.Project("proj").index
    with stored.updating() as record:
        record.status = record.latest.status = "running"
        record.latest.process = liveness.this_process() | {"machine": "another"}
    assert not View.read(index, watchdog.look)
    later(8 * 3600)
    assert [View.read(index, watchdog.look) for _ in range(2)] == [True, False]
    assert [alert.kind for alert in alerts()] == ["dead"]


def test_each_stall_is_raised_once_whatever_an_evaluator_logs(alerts, later):
    with skelly.trial("proj") as trial:
        for step, silent_s in enumerate((1000, 4000)):
            skelly.metric(iteration=step, loss=1.0)
            later(800)
            watch()
            assert len(alerts()) == step
            later(silent_s - 800)
            with skelly.reopen(trial.dir):
                skelly.metric(iteration=0, acc=0.5)
            watch()
            watch()
    assert [(a.kind, a.iteration) for a in alerts()] == [("stalled", 0), ("stalled", 1)]


def test_a_slow_trial_is_judged_by_its_own_pace_unless_told(alerts, later):
    with skelly.trial("proj"):
        later(3600)
        skelly.metric(loss=1.0)
        later(2 * 3600)
        watch()
        watch("--stall", "150")
        assert alerts() == []
        watch("--stall", "90")
    assert [alert.kind for alert in alerts()] == ["stalled"]


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "soon"])
def test_a_stall_takes_a_positive_time(logged, minutes):
    logged("loss", [1.0])
    assert main(["watch", "proj", "--stall", minutes]) == 2
