from pathlib import Path

import pytest

import skelly
from skelly.folder.checkpoints.records import read_records
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep.collecting import collect, find_garbage

KILLED_WHILE_PRUNING = """
    import os, skelly
    from skelly.base import files

    remove = files.remove
    files.remove = lambda path: os.kill(os.getpid(), 9) if path.stem == "000000" else remove(path)
    with skelly.trial("proj"):
        for iteration in range(2):
            skelly.save_checkpoint({}, iteration=iteration, keep_last=1)
"""


def test_a_file_that_a_kill_left_without_its_record_is_freed(script, python):
    assert python(script(KILLED_WHILE_PRUNING)).returncode == -9
    project = skelly.Project("proj")
    assert [path.name for path in project.trial("last").saved_by_hand] == ["000000.ckpt"]
    collect(find_garbage(project))
    assert [path.name for path in Path("proj").rglob("*.ckpt")] == ["000001.ckpt"]
    assert not list(Path("proj").rglob(".tmp-*"))


@pytest.mark.parametrize("how", ["resume", "reopen"])
def test_a_trial_that_changes_while_the_user_decides_is_spared(how):
    with skelly.trial("proj") as trial:
        for iteration in range(3):
            skelly.metric(val_acc=iteration)
            (trial.dir / f"{iteration}.pt").write_text(str(iteration))
            skelly.save_checkpoint(f"{iteration}.pt", iteration=iteration)
    garbage = find_garbage(skelly.Project("proj"))
    assert len(garbage.paths) == 2
    with skelly.trial("proj", resume=trial.id) if how == "resume" else skelly.reopen(trial.dir):
        skelly.metric(val_acc=9, iteration=0)
        assert collect(garbage) == garbage.paths
    assert len(read_records(TrialDir(trial.dir))) == 3


def test_a_save_whose_record_fails_leaves_nothing_to_collect(monkeypatch):
    def full(source, target):
        raise OSError(28, "No space left on device")

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        patch.setattr("skelly.base.files.move_into_place", full)
        with pytest.raises(skelly.SkellyError, match="No space"):
            skelly.save_checkpoint({}, iteration=0)
    assert [*trial.dir.glob("checkpoints/*"), *trial.dir.glob("records/*")] == []
