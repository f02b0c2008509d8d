"""What is recorded when a script, or skelly itself, raises an alert."""

import contextlib
import errno
import math
import os
import shutil
import subprocess
import sys
from datetime import datetime, timezone

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder import alerts as files


def test_an_alert_has_its_time_and_iteration_and_is_printed_and_logged(alerts, capsys):
    before = datetime.now(timezone.utc)
    with skelly.trial("proj") as trial:
        skelly.alert("Starting", level="info")
        skelly.metric(iteration=7, loss=1.0)
        trial.alert("Spike", "from 1\nto \x1b[2J9")
    found = alerts()
    assert [(a.title, a.text, a.level, a.kind, a.iteration, a.attempt) for a in found] == [
        ("Starting", "", "info", "script", None, 1),
        ("Spike", "from 1\nto \x1b[2J9", "warn", "script", 7, 1),
    ]
    assert before <= found[0].written_at <= found[1].written_at <= datetime.now(timezone.utc)
    printed = capsys.readouterr().err
    assert "Spike" in printed and "\x1b" not in printed
    assert "Spike" in (trial.dir / "log.txt").read_text()
    assert main(["check", "proj"]) == 0


def test_it_survives_a_kill_once_the_call_returns(python, alerts):
    python("-c", "import os, skelly; skelly.trial().start().alert('Last'); os.kill(os.getpid(), 9)")
    assert [alert.title for alert in alerts()] == ["Last"]


@pytest.mark.parametrize("words", [("",), (None,), ("a", 0.5), ("a", "", "warning"), ("a", "", [])])
def test_a_bad_alert_raises_and_records_nothing(alerts, words):
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError) as raised:
        skelly.alert(*words)
    assert (raised.value.kind, alerts()) == ("invalid", [])


def test_it_needs_a_trial():
    with pytest.raises(skelly.SkellyError) as raised:
        skelly.alert("Lost")
    assert raised.value.kind == "outside_trial"


def test_work_that_was_done_already_raises_none(alerts):
    for title in ("First", "Second"):
        with skelly.trial("proj", resume="auto"):
            skelly.alert(title)
    assert [alert.title for alert in alerts()] == ["First"]


def test_long_text_keeps_its_ends_and_no_part_of_a_secret(alerts):
    secret = "hf_" + "aB3d" * 9
    with skelly.trial("proj"):
        skelly.alert(f"a\n{secret}", "start " + f"{secret} " * 1000 + "end")
    (alert,) = alerts()
    assert alert.title == "a ***"
    assert alert.text.startswith("start") and alert.text.endswith("end")
    assert len(alert.text) == 2000 and "aB3d" not in alert.text


def test_a_repeat_counts_again_after_a_minute(alerts, later):
    with skelly.trial("proj"):
        for wait_s in (0, 30, 31):
            later(wait_s)
            skelly.metric(loss=1.0)
            skelly.alert("Spike")
    assert [alert.iteration for alert in alerts()] == [0, 2]


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (lambda step: ("Spike", f"step {step}"), 10),
        (lambda step: (f"Spike at {step}",), 10),
        (lambda step: ("x" * (step % 150) + "y" * (step // 150 + 1),), 30),
    ],
)
def test_a_loop_is_held_back_and_hides_nothing_graver(alerts, later, monkeypatch, words, kept):
    looks, read = [], files.read_by_file
    monkeypatch.setattr(files, "read_by_file", lambda trial: looks.append(1) or read(trial))
    with contextlib.suppress(ValueError), skelly.trial("proj"):
        for step in range(2000):
            skelly.alert(*words(step))
        assert len(looks) < 2 * kept
        skelly.alert("Disk full", level="error")
        later(61)
        for step in range(2000, 2100):
            skelly.alert(*words(step))
        raise ValueError
    kinds = [alert.kind for alert in alerts()]
    assert kinds == ["script"] * kept + ["too_many", "script", "script", "failed"]


def test_one_title_leaves_room_for_others(alerts):
    with skelly.trial("proj"):
        for step in range(100):
            skelly.alert(f"Spike at {step}")
        skelly.alert("Slow loader")
    assert alerts()[-1].title == "Slow loader"


def test_the_first_loss_that_is_not_finite_raises_one(alerts, later):
    with skelly.trial("proj"):
        skelly.metric(loss=1.0, best_loss=math.inf, loss_scale=math.inf, grad_norm=math.nan)
        assert alerts() == []
        for _ in range(3):
            skelly.metric({"train/loss": math.nan, "aux_loss": math.nan})
        later(3600)
        skelly.metric({"train/loss": math.nan, "valLoss": -math.inf})
    assert [(a.kind, a.level, a.title, a.iteration) for a in alerts()] == [
        ("non_finite", "error", "train/loss is nan", 1),
        ("non_finite", "error", "valLoss is -inf", 4),
    ]


@pytest.mark.parametrize("at", [0, 2])
def test_so_does_a_monitored_value_even_before_a_save_has_named_it(alerts, at):
    with skelly.trial("proj") as trial:
        for step in range(4):
            skelly.metric(iteration=step, acc=math.nan if step >= at else 0.5, other=math.nan)
            (trial.dir / f"{step}.txt").write_text("weights")
            skelly.save_checkpoint(f"{step}.txt", iteration=step, monitor="acc")
            assert [(a.title, a.iteration) for a in alerts()] == [("acc is nan", at)] * (step >= at)


def test_each_failure_raises_one_and_other_endings_none(alerts):
    for error in (ValueError("too\nbig"), KeyboardInterrupt(), ValueError("too\nbig")):
        with contextlib.suppress(type(error)), skelly.trial("proj", resume="auto"):
            skelly.metric(iteration=3, loss=1.0)
            raise error
    assert [(a.kind, a.title, a.attempt, a.iteration) for a in alerts()] == [
        ("failed", "Failed: ValueError: too", attempt, 3) for attempt in (1, 3)
    ]
    assert "Traceback" in alerts()[0].text


def test_child_processes_keep_their_own_alerts_and_one_copy_of_a_common_one(script, python, alerts):
    path = script("""
        import multiprocessing, skelly

        def work(number):
            skelly.alert("Bad shard")
            skelly.alert(f"Worker {number}")

        if __name__ == "__main__":
            with skelly.trial("proj"):
                skelly.metric(iteration=5, loss=1.0)
                with multiprocessing.get_context("spawn").Pool(3) as pool:
                    pool.map(work, range(3), chunksize=1)
    """)
    done = python(path)
    assert sorted(a.title for a in alerts()) == ["Bad shard", "Worker 0", "Worker 1", "Worker 2"]
    assert {alert.iteration for alert in alerts()} == {5}
    assert done.stderr.count("Bad shard") == 1


@pytest.mark.system
def test_ranks_share_an_alert_and_the_rank_that_fails_says_so(script, offline, alerts):
    path = script("""
        import torch.distributed as dist, skelly

        dist.init_process_group("gloo")
        with skelly.trial("proj"):
            skelly.metric(iteration=4, loss=1.0)
            skelly.alert("Spike")
            if dist.get_rank() == 2:
                skelly.alert("Slow disk")
            dist.barrier()
            if dist.get_rank() == 1:
                raise MemoryError("no room")
            dist.barrier()
    """)
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=3", "--master_addr=127.0.0.1"]
    done = subprocess.run(
        [*offline, sys.executable, *launcher, path], capture_output=True, text=True, timeout=200
    )
    assert [(alert.title, alert.iteration) for alert in alerts()] == [
        ("Spike", 4),
        ("Slow disk", 4),
        ("Failed on rank 1: MemoryError: no room", 4),
    ], done.stderr


def test_a_filesystem_without_hard_links_keeps_one_copy_too(alerts, monkeypatch):
    def refuse(*args):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(os, "link", refuse)
    with skelly.trial("proj") as trial:
        skelly.alert("Once")
        (name,) = files.read_by_file(trial.dir)
        assert not files.add_alert(trial._target.trial, name, alerts()[0])
    assert len(alerts()) == 1 and not list(trial.dir.glob(".tmp*"))


@pytest.mark.parametrize("damage", ["", "[]", '{"written_at": "2026-01-01", "text": ""}'])
def test_a_damaged_alert_hides_no_other(alerts, capsys, damage):
    with skelly.trial("proj") as trial:
        (trial.dir / f"alert.{'0' * 16}-1.json").write_text(damage)
        skelly.alert("Sound")
    assert [alert.title for alert in alerts()] == ["Sound"]
    assert f"alert.{'0' * 16}-1.json" in capsys.readouterr().err


def test_a_sync_unites_the_alerts_of_two_copies(alerts):
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1.0)
    shutil.copytree("proj", "copy")
    for project in ("proj", "copy"):
        with skelly.reopen(f"{project}/trials/{trial.id}"):
            skelly.alert("Both")
            skelly.alert(project)
    with skelly.trial("proj", resume="last"):
        skelly.metric(loss=0.5)
    assert [main(["sync", *pair]) for pair in (("copy", "proj"), ("proj", "copy"))] == [0, 0]
    for project in ("proj", "copy"):
        assert sorted(alert.title for alert in alerts(project)) == ["Both", "copy", "proj"]
