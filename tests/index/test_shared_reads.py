"""On a shared filesystem a read makes few system calls, and still sees every change."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

import skelly
from skelly.base import file_state, mounts
from skelly.cli.main import main
from skelly.index import index, listings, turns

pytestmark = pytest.mark.skipif(not file_state.is_fresh(), reason="needs Linux's statx")
ROW = '{"iteration":5,"logged_at":1,"values":{"loss":0.1}}\n'


@pytest.fixture(autouse=True)
def shared(monkeypatch):
    monkeypatch.setenv("SKELLY_SHARED_FS", "1")
    monkeypatch.setattr(mounts, "_type_of", lambda path: "nfs4" if "proj" in path.parts else "xfs")


@pytest.fixture
def calls(monkeypatch):
    """Count the looks into each trial's folder, by the function that makes them."""
    counts = Counter()

    def watch(module, name):
        original = getattr(module, name)

        def counting(path, *args):
            counts[name] += "/trials/" in str(path)
            return original(path, *args)

        monkeypatch.setattr(module, name, counting)

    for watched in [(listings, "state_of"), (os, "listdir"), (index, "stamp_of")]:
        watch(*watched)
    return counts


@pytest.fixture
def finished(eventually, calls):
    """Make trials, and read them until their folders need no listing."""

    def is_remembered():
        calls.clear()
        seen()
        return not calls["listdir"]

    def make(count=1):
        ids = []
        for _ in range(count):
            with skelly.trial("proj", {"lr": 1}) as trial:
                skelly.metric(loss=0.5, iteration=0)
            ids.append(trial.id)
        eventually(is_remembered)
        calls.clear()
        return ids

    return make


def seen(project=None):
    def read(reader):
        losses = reader.summaries("loss")
        return {t.id: (t.params, t.tags, losses[t.id].low.value) for t in reader.trials()}

    return (project or skelly.Project("proj")).index.read(read)


@pytest.mark.parametrize("words", [["ls"], ["report"], ["show", "last"]])
def test_a_command_asks_about_each_folder_record_and_journal_once(finished, calls, words):
    finished(3)
    assert main([words[0], "proj", *words[1:]]) == 0
    assert (calls["state_of"], calls["stamp_of"]) == (9, 0)


def reopened(folder, **options):
    with skelly.reopen(folder, **options):
        skelly.metric(loss=0.1, iteration=0)


def resumed(folder):
    with skelly.trial("proj", {"lr": 1}, resume=folder.name):
        skelly.metric(loss=0.1, iteration=1)


def appended(folder):
    with (folder / "metrics.jsonl").open("a") as journal:
        journal.write(ROW)


def edited_in_place(folder):
    record = json.loads((folder / "trial.json").read_text())
    (folder / "trial.json").write_text(json.dumps(record | {"params": {"lr": 2}}))


def synced(folder):
    shutil.copytree("proj", "other")
    reopened(Path("other/trials", folder.name))
    assert main(["sync", "other", "proj"]) == 0


def copied_in_as_rsync_does(folder):
    shutil.copytree("proj", "other")
    reopened(other := Path("other/trials", folder.name))
    was = folder.stat()
    (journal,) = other.glob("metrics.*.jsonl")
    shutil.copy2(journal, folder)
    os.utime(folder, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (reopened, ({"lr": 1}, [], 0.1)),
        (lambda folder: reopened(folder, replace=["loss"]), ({"lr": 1}, [], 0.1)),
        (lambda folder: main(["tag", str(folder), "--add", "a"]), ({"lr": 1}, ["a"], 0.5)),
        (resumed, ({"lr": 1}, [], 0.1)),
        (appended, ({"lr": 1}, [], 0.1)),
        (edited_in_place, ({"lr": 2}, [], 0.5)),
        (synced, ({"lr": 1}, [], 0.1)),
        (copied_in_as_rsync_does, ({"lr": 1}, [], 0.1)),
        (shutil.rmtree, None),
    ],
)
def test_the_next_command_sees_any_change(finished, change, expected):
    (trial_id,) = finished()
    change(Path("proj/trials", trial_id))
    assert seen().get(trial_id) == expected


def test_a_change_within_the_same_second_is_seen_where_times_are_whole_seconds(monkeypatch):
    with skelly.trial("proj") as trial:
        skelly.metric(loss=0.5, iteration=0)
    state = file_state.state_of(trial.dir)
    frozen = state._replace(changed_ns=state.changed_ns // 10**9 * 10**9)
    now = state.changed_ns / 10**9

    def coarse(path):
        return frozen if os.path.isdir(path) else file_state.state_of(path)

    monkeypatch.setattr(listings, "state_of", coarse)
    for moment in (now, now + 0.5):
        with monkeypatch.context() as patch:
            patch.setattr(file_state.time, "time", lambda moment=moment: moment)
            seen()
    reopened(trial.dir)
    assert seen()[trial.id][2] == 0.1


def test_a_mounted_bucket_is_listed_every_time(finished, calls, monkeypatch):
    finished()
    monkeypatch.setattr(mounts, "_type_of", lambda path: "fuse.s3fs")
    seen()
    assert (calls["state_of"], calls["stamp_of"]) == (0, 1)


def test_a_poll_takes_finished_trials_in_turns_and_others_at_once(finished, calls, monkeypatch):
    monkeypatch.setattr(turns, "CALLS_PER_TURN", 6)
    ids, project = finished(6), skelly.Project("proj")
    project.index.poll_in_turns()
    seen(project)
    calls.clear()
    for trial_id in ids:
        appended(Path("proj/trials", trial_id))
    changed = [[loss for *_, loss in seen(project).values()].count(0.1) for _ in range(3)]
    assert changed == [2, 4, 6]
    with skelly.trial("proj") as running:
        for loss in (0.9, 0.8):
            skelly.metric(loss=loss)
            assert seen(project)[running.id][2] == loss


def test_a_poll_after_a_pause_looks_at_everything(finished, calls, monkeypatch):
    monkeypatch.setattr(turns, "CALLS_PER_TURN", 3)
    finished(4)
    project, looks = skelly.Project("proj"), []
    project.index.poll_in_turns()
    for pause_s in (30, 30, 0):
        monkeypatch.setattr(turns, "_PAUSE_S", pause_s)
        calls.clear()
        seen(project)
        looks.append(calls["state_of"])
    assert looks == [12, 3, 12]
