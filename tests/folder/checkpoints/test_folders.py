"""A checkpoint that is a folder of shards counts whole or not at all."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest
from shards import contents, holding, save_shards

import skelly
from skelly.base import files
from skelly.cli.main import main
from skelly.folder.checkpoints import records
from skelly.upkeep.checking import check_project
from skelly.upkeep.sizes import freed_bytes


def findings():
    return [(f.kind, f.path.name) for f in check_project("proj").findings]


def saved(*losses):
    with skelly.trial("proj") as trial:
        paths = [save_shards(loss, at) for at, loss in enumerate(losses)]
    return trial.dir, paths


def test_a_fingerprint_reads_only_what_no_writer_hashed(tmp_path):
    for name in ("a", ".metadata"):
        (tmp_path / name).write_text(name)
    own = hashlib.sha256(b".metadata").hexdigest()
    found = records.fingerprint(tmp_path, {"a": "given"})
    assert found["digests"] == {".metadata": own, "a": "given"}
    assert found["sha256"] == hashlib.sha256(f"{own}  .metadata\ngiven  a\n".encode()).hexdigest()
    assert "digests" not in records.fingerprint(tmp_path)
    with pytest.raises(FileNotFoundError):
        records.fingerprint(tmp_path, {"on another machine": "given"})


def test_the_best_is_linked_as_it_goes_from_file_to_folder_and_back():
    with skelly.trial("proj") as trial:
        for at, ranks in enumerate([0, 3, 2, 0]):
            path = save_shards(1 - at / 10, at, ranks=ranks, keep_last=1)
            assert contents(trial.dir / "best.ckpt") == holding(1 - at / 10, ranks)
            assert records.is_linked(path, trial.dir / "best.ckpt")
            assert os.listdir(path.parent) == [path.name]
            assert skelly.Project("proj").best("loss").checkpoint == path
    assert findings() == []


def test_an_interrupted_swap_keeps_the_old_best(monkeypatch):
    replace = os.replace

    def interrupted(source, target):
        if Path(target).name == "best.ckpt":
            raise KeyboardInterrupt
        replace(source, target)

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        save_shards(0.5, 0)
        patch.setattr(os, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            save_shards(0.4, 1)
    assert contents(trial.dir / "best.ckpt") == holding(0.5)


@pytest.mark.parametrize("name", [".metadata", "__1_0.distcp"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("9.999")])
def test_a_harmed_shard_is_named_and_its_checkpoint_is_not(name, harm):
    trial, (_, best, _) = saved(0.5, 0.1, 0.3)
    shutil.rmtree(trial / "best.ckpt")
    harm(best / name)
    os.utime(best / "__0_0.distcp", ns=(1, 2 * 10**18))
    assert skelly.Project("proj").best("loss").checkpoint is None
    (found,) = (f for f in check_project("proj").findings if f.path == best)
    assert found.kind == "changed_checkpoint" and name in found.problem


def test_a_stray_file_harms_nothing_and_gc_spares_a_persons_own():
    trial, (first, second, best, last) = saved(0.5, 0.4, 0.1, 0.3)
    (first / "merged.pt").write_text("mine")
    for folder in (second, best):
        (folder / ".DS_Store").write_text("junk")
    assert skelly.Project("proj").best("loss").checkpoint == best
    assert findings() == []
    assert main(["gc", "proj", "--yes"]) == 0
    assert sorted((trial / "checkpoints").iterdir()) == [first, best, last]


def test_gc_takes_what_a_killed_save_and_a_killed_deletion_left(monkeypatch):
    def killed(folder):
        next(Path(folder).iterdir()).unlink()
        raise KeyboardInterrupt

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        best, second = save_shards(0.1, 0), save_shards(0.2, 1)
        shutil.copytree(second, files.aside(second))
        patch.setattr(shutil, "rmtree", killed)
        with pytest.raises(KeyboardInterrupt):
            save_shards(0.3, 2, keep_last=1)
    assert not second.exists()
    assert {kind for kind, _ in findings()} == {"leftover"}
    assert main(["gc", "proj", "--yes"]) == 0
    assert sorted(os.listdir(best.parent)) == ["000000.ckpt", "000002.ckpt"]
    assert findings() == []
    assert freed_bytes([best]) == 0
    assert freed_bytes([best, trial.dir / "best.ckpt"]) == 3 * len("0.100")
    assert main(["rm", "proj", trial.id, "--yes"]) == 0
    assert not os.listdir("proj/trials")


def test_check_sees_a_best_with_shards_of_two_checkpoints():
    trial, (first, _) = saved(0.5, 0.1)
    (trial / "best.ckpt" / "__0_0.distcp").unlink()
    shutil.copy(first / "__0_0.distcp", trial / "best.ckpt")
    assert findings() == [("wrong_best", "best.ckpt")]
