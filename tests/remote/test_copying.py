"""A sync and Ray's mirror go by the same table of file kinds, and read no more than they must."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import skelly
from skelly.folder.checkpoints import pinning, records
from skelly.folder.trial_dir import TrialDir
from skelly.remote.disk import Disk, DiskTrial
from skelly.remote.syncing import sync_trial
from skelly.sweep.backends.ray.mirror import Receiver, Sender


@pytest.fixture
def copy_both_ways():
    """Sync and mirror a trial once more, and return the names that each sent, in order."""
    ends = {}

    def copy(trial):
        fresh = Sender(trial.dir), Receiver(Path("mirrored/trials", trial.id), Path("staging"))
        sender, receiver = ends.setdefault(trial.id, fresh)
        outcome = sync_trial(Disk("proj"), Disk("synced"), trial.id)
        assert outcome.problem is None
        for batch in sender.batches():
            receiver.receive(batch)
        return list(outcome.sent), [change.name for change in batch.round.changes]

    return copy


def write(trial, name, text):
    path = trial.dir / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_both_send_the_same_files_in_the_same_order(copy_both_ways):
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1.0)
        folder = write(trial, "weights/shard", "weights").parent
        skelly.save_checkpoint(folder, iteration=0, monitor="loss")
        skelly.artifact(write(trial, "table.csv", "table"))
    left_behind = ["stop", ".tmp-0123456789ab/1", "records/.tmp-0123456789ab.json"]
    for name in left_behind:
        write(trial, name, "local")
    synced, mirrored = copy_both_ways(trial)
    assert synced == mirrored and not set(left_behind) & set(synced)
    vouching = ["best.ckpt/shard", "metrics.jsonl", "records/checkpoint-1-1.json", "trial.json"]
    assert synced[-4:] == vouching and "weights/shard" in synced


def test_neither_appends_to_a_scripts_file_that_only_looks_like_a_journal(copy_both_ways):
    with skelly.trial("proj") as trial:
        for text in ("first", "written anew"):
            skelly.metric(loss=1.0)
            write(trial, "metrics.val.jsonl", text)
            copy_both_ways(trial)
    for project in ("synced", "mirrored"):
        assert Path(project, "trials", trial.id, "metrics.val.jsonl").read_text() == "written anew"


def test_only_the_mirror_takes_hidden_folders_as_the_nodes_copy_is_deleted(copy_both_ways):
    with skelly.trial("proj") as trial:
        write(trial, ".hydra/config.yaml", "lr: 1")
    synced, mirrored = copy_both_ways(trial)
    assert set(mirrored) - set(synced) == {".hydra/config.yaml"}


def test_a_checkpoint_that_was_written_over_is_compared_once(save, sync, monkeypatch):
    reads, read = [], DiskTrial.read
    with skelly.trial("proj"):
        save(0.1, 0, "last.txt")
        sync("proj", "copy")
        save(0.2, 1, "last.txt")
    monkeypatch.setattr(DiskTrial, "read", lambda *given: reads.append(given[1]) or read(*given))
    sync("proj", "copy")
    assert reads.count("last.txt") == 2  # Once on each side.
    assert next(Path("copy").glob("trials/*/last.txt")).read_text() == "0.2"


@pytest.mark.parametrize("is_registered", [False, True])
def test_an_overwritten_checkpoint_is_copied_again_only_once_it_is_registered(
    save, monkeypatch, is_registered
):
    copied, link_or_copy = [], records.link_or_copy

    def counting(source, target, *, may_link):
        copied.append(source.name)
        link_or_copy(source, target, may_link=may_link)

    def meanwhile(delay_s):
        if is_registered:
            skelly.save_checkpoint("last.txt", iteration=1)

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        save(0.1, 0, "last.txt")
        write(trial, "last.txt", "next")
        patch.setattr(records, "link_or_copy", counting)
        patch.setattr(pinning, "time", SimpleNamespace(sleep=meanwhile))
        with pinning.pinning(TrialDir(trial.dir), []) as pinned:
            assert pinned.is_settled == ("last.txt" in pinned.stand_ins) == is_registered
    assert copied.count("last.txt") == 1 + is_registered
