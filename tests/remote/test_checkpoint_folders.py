"""Copies of a trial keep its sharded checkpoints whole, and its best weights once."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
from shards import contents, holding, save_shards

import skelly
from skelly.folder.checkpoints.records import is_linked
from skelly.remote import pushing
from skelly.remote.disk import DiskTrial
from skelly.remote.storage import StorageTrial
from skelly.upkeep.checking import check_project


def assert_best(project, loss, ranks=2, **options):
    best = skelly.Project(project).best("loss")
    assert contents(best.checkpoint) == holding(loss, ranks, **options)
    assert is_linked(best.checkpoint, best.trial_dir / "best.ckpt")
    assert not check_project(project).damage


def bytes_of_best(printed):
    (trial,) = json.loads(printed.splitlines()[0])["trials"]
    return {file["bytes"] for file in trial["files"] if file["path"].startswith("best.ckpt")}


def test_the_best_crosses_once_as_it_goes_from_file_to_folder_and_back(sync, remote):
    with skelly.trial("proj"):
        for at, ranks in enumerate([0, 3, 2, 0, 2]):
            save_shards(1 - at / 10, at, ranks=ranks, keep_last=1)
            for ends in [("proj", remote), (remote, "pulled")]:
                assert bytes_of_best(sync(*ends, "--format", "json", "--dry-run")) == {0}
                assert bytes_of_best(sync(*ends, "--format", "json")) == {0}
            assert_best("pulled", 1 - at / 10, ranks)
    sync("proj", remote)
    assert "nothing to copy" in sync("proj", remote)


def test_a_copy_without_links_gets_them_back(sync):
    with skelly.trial("proj"):
        for at, loss in enumerate([0.5, 0.1, 0.3]):
            save_shards(loss, at)
    shutil.copytree("proj", "copy", copy_function=shutil.copy)
    sync("copy", "linked")
    assert_best("linked", 0.1)


def test_a_scripts_own_best_crosses_once_and_is_not_linked(sync, save, remote, pulled):
    with skelly.trial("proj"):
        save(0.1, 0, "last.txt")
    assert bytes_of_best(sync("proj", remote, "--format", "json")) == {0}
    best = pulled(remote).best("loss")
    best.checkpoint.write_text("0.9")  # As the resumed script will.
    assert (best.trial_dir / "best.ckpt").read_text() == "0.1"


@pytest.mark.parametrize("cut_after", range(11))
def test_a_copy_cut_short_never_shows_part_of_a_checkpoint(
    cut_after, sync, remote, pulled, monkeypatch
):
    steps = itertools.count()

    def failing(method):
        def attempt(*arguments, **options):
            if next(steps) >= cut_after:
                raise OSError(5, "Input/output error")
            return method(*arguments, **options)

        return attempt

    with skelly.trial("proj") as trial:
        save_shards(0.5, 0)
        sync("proj", remote)
        save_shards(0.1, 1)
    with monkeypatch.context() as patch:
        patch.setattr(DiskTrial, "_put", failing(DiskTrial._put))
        for name in ("_put", "remove"):
            patch.setattr(StorageTrial, name, failing(getattr(StorageTrial, name)))
        sync("proj", remote, code=0 if remote == "mirror" and cut_after > 9 else 1)
    copy = pulled(remote).trial(trial.id)
    assert copy.checkpoints
    for checkpoint in copy.checkpoints:
        assert contents(checkpoint.path) == holding(checkpoint.value)
    if (best := copy.dir / "best.ckpt").exists():
        assert contents(best) in (holding(0.5), holding(0.1))
    sync("proj", remote)
    sync(remote, "pulled")
    assert_best("pulled", 0.1)


def test_a_push_that_is_overtaken_by_saves_leaves_a_whole_checkpoint(remote, pulled, monkeypatch):
    iterations, fetch = itertools.count(1), DiskTrial.fetch

    def overtaken(*arguments):
        at = next(iterations)
        save_shards(1 - at / 100, at, keep_last=1)
        fetch(*arguments)

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        save_shards(1.0, 0, keep_last=1)
        patch.setattr(DiskTrial, "fetch", overtaken)
        with pushing.pushing("proj", remote, lambda: [trial.id]):
            pass
    (checkpoint,) = pulled(remote).trial(trial.id).checkpoints
    assert contents(checkpoint.path) == holding(1.0)
    assert is_linked(checkpoint.path, checkpoint.path.parents[1] / "best.ckpt")


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_shard_cut_short_is_mended_with_its_link(sync, ranks):
    with skelly.trial("proj"):
        save_shards(0.1, 0, ranks=ranks)
    sync("proj", "copy")
    path = skelly.Project("copy").best("loss").checkpoint
    (path / "__1_0.distcp" if ranks else path).write_text("0")
    sync("proj", "copy")
    assert_best("copy", 0.1, ranks)


@pytest.mark.parametrize("ranks", [0, 3])
def test_other_weights_under_the_same_name_are_set_aside_whole(sync, remote, pulled, ranks):
    with skelly.trial("proj") as trial:
        save_shards(0.5, 0)
        save_shards(0.2, 1)
    sync("proj", remote)
    for name in ("checkpoints/000001.ckpt", "best.ckpt"):
        shutil.rmtree(trial.dir / name)
    (trial.dir / "records/checkpoint-1-2.json").unlink()
    with skelly.trial("proj", resume="last"):
        skelly.restore_checkpoint(lambda path: None)
        save_shards(0.1, 1, ranks=ranks)
    sync("proj", remote)
    pulled(remote)
    assert_best("pulled", 0.1, ranks)
    (aside,) = Path("pulled/trials", trial.id).glob("replaced/*/*")
    assert contents(aside) == holding(0.2)
