import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skelly


def last():
    return skelly.Project("proj").trial("last")


@pytest.mark.parametrize(
    "call",
    [
        lambda: skelly.metric(x=1),
        lambda: skelly.debug("x"),
        skelly.trial_dir,
        lambda: skelly.artifact("x"),
        lambda: skelly.save_checkpoint({}, iteration=0),
        lambda: skelly.restore_checkpoint({}),
    ],
)
def test_outside_a_trial_the_error_says_how_to_start_one(call):
    with pytest.raises(skelly.SkellyError, match=r"with skelly\.trial") as raised:
        call()
    assert raised.value.kind == "outside_trial"


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("boom"), "failed"),
        (SystemExit(3), "failed"),
        (SystemExit(0), "completed"),
        (KeyboardInterrupt(), "interrupted"),
    ],
)
def test_the_status_follows_the_exception_which_goes_on(error, status):
    with pytest.raises(type(error)), skelly.trial("proj"):
        skelly.metric(x=1)
        assert last().status == "running"
        raise error
    assert last().status == status
    assert len(skelly.Project("proj").metrics()) == 1
    if status == "failed":
        assert "raise error" in last().error


def test_labels_and_later_parameters_are_recorded():
    with skelly.trial("proj", {"a": 1}, name="first", tags=["x", "y"], seed=3) as trial:
        trial.update_params({"b": {"c": 2}})
    stored = skelly.Project("proj").trial("first")
    assert (stored.id, stored.dir, stored.tags) == (trial.id, trial.dir, ["x", "y"])
    assert stored.params == trial.params == {"a": 1, "seed": 3, "b.c": 2}


def test_ids_sort_by_start(logged):
    ids = [logged("x", []).id for _ in range(20)]
    assert ids == sorted(set(ids))


def test_chdir_does_not_move_the_trial(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with skelly.trial("proj") as trial:
        skelly.metric(x=1)
        os.chdir("elsewhere")
        skelly.metric(x=2)
        assert skelly.trial_dir() == tmp_path / "proj" / "trials" / trial.id
    assert skelly.Project(tmp_path / "proj").metrics()["x"].tolist() == [1, 2]
    assert os.listdir() == []


def test_the_project_defaults_to_the_environment_then_proj(monkeypatch, tmp_path):
    with skelly.trial() as default:
        monkeypatch.setenv("SKELLY_PROJECT", "other")
    with skelly.trial() as chosen:
        pass
    assert (default.project_dir, chosen.project_dir) == (tmp_path / "proj", tmp_path / "other")


def test_a_project_that_cannot_be_written_is_explained():
    Path("file").touch()
    with pytest.raises(skelly.SkellyError, match="file/proj") as raised:
        skelly.trial("file/proj").start()
    assert raised.value.kind == "io"


def test_the_innermost_trial_is_current_and_a_handle_keeps_its_own():
    with skelly.trial("proj", name="outer") as outer:
        with skelly.trial("proj", name="inner"):
            skelly.metric(x=1)
            outer.metric(x=2)
        skelly.metric(x=3)
    project = skelly.Project("proj")
    assert project.metrics(trials="inner")["x"].tolist() == [1]
    assert project.metrics(trials="outer")["x"].tolist() == [2, 3]


def test_trials_in_threads_do_not_cross():
    def run(number):
        with skelly.trial("proj", {"number": number}):
            for _ in range(200):
                skelly.metric(x=number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    frame = skelly.df_from_proj("proj")
    assert len(frame) == 800
    assert (frame["x"] == frame["number"]).all()


def test_a_second_start_interrupts_the_first():
    first = skelly.trial("proj").start()
    second = skelly.trial("proj").start()
    skelly.metric(x=1)
    second.finish()
    second.finish()
    assert skelly.Project("proj").trials()["status"].tolist() == ["interrupted", "completed"]
    with pytest.raises(skelly.SkellyError, match="reopen") as finished:
        first.metric(x=2)
    with pytest.raises(skelly.SkellyError) as restarted:
        second.start()
    assert (finished.value.kind, restarted.value.kind) == ("outside_trial", "conflict")


@pytest.mark.parametrize(("ending", "status"), [("", "interrupted"), ("1 / 0", "failed")])
def test_a_trial_that_is_never_finished_is_closed_at_exit(python, ending, status):
    python("-c", f"import skelly; skelly.trial('proj').start(); skelly.metric(x=1); {ending}")
    assert last().status == status


def test_debug_fills_braces_only_when_given_arguments(capsys):
    with skelly.trial("proj") as trial:
        skelly.debug("loss {:.2f} at {}", 0.126, 3)
        skelly.debug("a dict {'a': 1}")
        skelly.debug("no place", 4)
    expected = ["loss 0.13 at 3", "a dict {'a': 1}", "no place 4"]
    for text in (capsys.readouterr().out, (trial.dir / "log.txt").read_text()):
        assert re.findall(r"^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] (.*)$", text, re.M) == expected


def test_the_seed_reaches_libraries_imported_later(python):
    draw = "import random, numpy, torch; print(random.random(), numpy.random.rand(), torch.rand(1))"
    late = python("-c", f"import skelly; skelly.trial('proj', seed=5).start(); {draw}")
    import random

    import numpy
    import torch

    with skelly.trial("proj", seed=5):
        assert late.stdout == f"{random.random()} {numpy.random.rand()} {torch.rand(1)}\n"


def test_without_a_seed_nothing_is_seeded():
    import random

    before = random.getstate()
    with skelly.trial("proj"):
        assert random.getstate() == before


def test_a_finished_trial_leaves_the_process_as_it_was():
    import signal
    import threading

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
        return dict(os.environ), handlers, threading.active_count(), sys.stdout.write

    before = state()
    with skelly.trial("proj"):
        assert state() != before
    assert state() == before


def test_a_trial_is_reopened_through_a_link_as_it_is_resumed(logged):
    Path("latest").symlink_to(logged("x", [1]).dir)
    with skelly.reopen("latest"):
        skelly.metric(y=2)
    assert skelly.Project("proj").metrics()["y"].dropna().tolist() == [2]
    with pytest.raises(skelly.SkellyError, match="proj") as raised, skelly.reopen("proj"):
        pass
    assert raised.value.kind == "no_trial"
