"""A copy never has a row without the files that the row names."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import skelly
from skelly.folder import listing
from skelly.remote import storage
from skelly.remote.transfer import Transfer
from skelly.sweep.backends.ray.mirror import Receiver, Sender
from skelly.upkeep.checking import check_project


def log(step):
    shot = skelly.Image(np.full((2, 2), step, np.uint8))
    skelly.metric(iteration=step, loss=1.0, rollouts=skelly.Table([{"shot": shot}]))


def assert_whole(project):
    assert [each.kind for each in check_project(project).damage] == []
    return len(skelly.Project(project).media())


@pytest.fixture
def logging_while_listed(monkeypatch):
    """Log a row right after each folder of the source is listed, from the given listing on."""

    def start(trial, first):
        steps, scandir = itertools.count(), os.scandir

        class Listed(list):
            def __enter__(self):
                return self

            def __exit__(self, *_):
                if first <= (step := next(steps)) < 50:
                    log(step)

        class Os:
            path = os.path

            def scandir(self, folder):
                is_source = Path(folder).is_relative_to(trial.dir)
                return Listed(scandir(folder)) if is_source else scandir(folder)

        monkeypatch.setattr(listing, "os", Os())

    return start


@pytest.mark.parametrize("first", range(4))
def test_a_sync_of_a_growing_trial_has_every_file(first, remote, sync, logging_while_listed):
    with skelly.trial("cluster") as trial:
        logging_while_listed(trial, first)
        sync("cluster", remote)
        sync(remote, "proj")
        copied = assert_whole("proj")
    assert copied > 0 or first > 1


def test_the_mirror_of_a_growing_trial_has_every_file(logging_while_listed):
    with skelly.trial("node") as trial:
        logging_while_listed(trial, 0)
        sender, receiver = Sender(trial.dir), Receiver(f"proj/trials/{trial.id}", Path("staging"))
        counts = []
        for _ in range(3):
            for batch in sender.batches():
                receiver.receive(batch)
            counts.append(assert_whole("proj"))
    assert 0 < counts[0] < counts[1] < counts[2]


def test_a_pull_allows_for_a_push_between_the_pages_of_its_listing(sync, memory, monkeypatch):
    with skelly.trial("cluster"):
        log(1)
    sync("cluster", "memory://mirror")
    find = type(memory).find

    def late_media(self, path, **options):
        found = find(self, path, **options)
        return (
            found if path.endswith("media") else {n: found[n] for n in found if "/media/" not in n}
        )

    monkeypatch.setattr(storage, "_KEYS_PER_PAGE", 2)
    monkeypatch.setattr(type(memory), "find", late_media)
    sync("memory://mirror", "proj")
    assert assert_whole("proj") == 1


@pytest.mark.parametrize("cut", range(3))
def test_a_cut_copy_has_no_row_without_its_files(cut, sync, monkeypatch):
    send, sent = Transfer._send, itertools.count()

    def failing(self, name):
        if next(sent) == cut:
            raise OSError("The connection is lost")
        return send(self, name)

    with skelly.trial("cluster") as trial:
        log(1)
    sync("cluster", "proj")
    with skelly.reopen(trial.dir):
        log(2)
    monkeypatch.setattr(Transfer, "_send", failing)
    sync("cluster", "proj", code=1)
    assert assert_whole("proj") == 1
    sync("cluster", "proj")
    assert assert_whole("proj") == 2


def test_a_copy_that_is_behind_still_sends_what_reopen_added(sync):
    with skelly.trial("cluster") as trial:
        log(1)
    sync("cluster", "laptop")
    with skelly.trial("cluster", resume=trial.id):
        pass
    with skelly.reopen(f"laptop/trials/{trial.id}"):
        log(2)
    sync("laptop", "cluster")
    assert assert_whole("cluster") == 2


def test_a_damaged_file_is_mended_and_never_spread(sync):
    with skelly.trial("cluster") as trial:
        log(1)
    sync("cluster", "proj")
    next((trial.dir / "media").glob("*.png")).write_bytes(b"cut")
    sync("cluster", "proj")
    assert assert_whole("proj") == 1
    sync("proj", "cluster")
    assert assert_whole("cluster") == 1
