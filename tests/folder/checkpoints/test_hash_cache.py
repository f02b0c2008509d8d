"""Readers hash the same bytes once, and still never take a changed file for the best."""

import os
import shutil
import time
from pathlib import Path

import pytest

import skelly
from skelly.base import file_state
from skelly.cli.main import main
from skelly.folder.checkpoints import hash_cache, records

SIZE = hash_cache.SMALL_BYTES + 1


@pytest.fixture
def hashed_by(monkeypatch):
    """Run a command as a new process would, and return the names of the files that it hashed."""
    names, digest = [], records.digest

    def counting(path):
        names.append(path.name)
        return digest(path)

    monkeypatch.setattr(records, "digest", counting)

    def run(*words):
        names.clear()
        hash_cache._sightings.clear()
        assert main(list(words)) == 0
        return sorted(names)

    return run


def train(losses, name=None):
    with skelly.trial("proj") as trial:
        for at, loss in enumerate(losses):
            skelly.metric(loss=loss, iteration=at)
            (path := trial.dir / (name or f"{at}.pt")).write_bytes(bytes([at]) * SIZE)
            skelly.save_checkpoint(path, iteration=at, monitor="loss")
    return trial


def test_a_file_that_was_written_over_many_times_is_hashed_once(hashed_by):
    train([0.5, 0.1, *[0.3] * 10], "last.pt")
    assert hashed_by("show", "proj", "last") in (["best.ckpt", "last.pt"], ["last.pt"])
    assert hashed_by("show", "proj", "last") == hashed_by("report", "proj") == []
    assert hashed_by("check", "proj") == ["best.ckpt", "last.pt"]  # It takes nobody's word.


def test_a_copy_is_hashed_once_and_again_when_it_changes(hashed_by):
    trial = train([0.5, 0.1])
    shutil.copytree("proj", "copy", copy_function=shutil.copy)
    copy = Path("copy/trials", trial.id).absolute()
    before = sorted(copy.rglob("*"))
    assert hashed_by("report", "copy") == ["1.pt"]
    assert hashed_by("report", "copy") == []
    assert sorted(copy.rglob("*")) == before  # So a read-only project gains as much.

    for name, instead in [("1.pt", copy / "best.ckpt"), ("best.ckpt", None)]:
        was = (copy / name).stat()
        with (copy / name).open("r+b") as file:
            file.write(b"changed")
        os.utime(copy / name, ns=(was.st_atime_ns, was.st_mtime_ns))
        assert name in hashed_by("report", "copy")
        assert skelly.Project("copy").best("loss").checkpoint == instead


def test_whole_second_file_times_hide_no_change(monkeypatch):
    second_ns = int(time.time()) * 10**9

    def coarse(path):
        return file_state.state_of(path)._replace(modified_ns=second_ns, changed_ns=second_ns)

    monkeypatch.setattr(hash_cache, "state_of", coarse)
    path = Path("last.pt")

    def write(byte):
        path.write_bytes(byte * SIZE)
        os.utime(path, ns=(second_ns, second_ns))

    write(b"a")
    record = records.CheckpointRecord(
        1, 1, 0, path.name, True, lines={}, **records.fingerprint(path)
    )
    assert record.matches(path)
    write(b"b")
    assert not record.matches(path)


def test_a_damaged_cache_is_passed_over(hashed_by):
    train([0.1])
    shutil.copytree("proj", "copy", copy_function=shutil.copy)
    hashed_by("report", "copy")
    (kept,) = Path(os.environ["SKELLY_CACHE_DIR"]).glob("sha256-*")
    kept.write_text("[1")
    assert hashed_by("report", "copy") == ["0.pt"]
