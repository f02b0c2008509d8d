import sys
from pathlib import Path

import pytest

import skelly
from skelly.remote import pushing as module
from skelly.remote.pushing import check_remote, pushing


def test_a_trial_arrives_while_it_runs_and_again_when_it_fails(
    memory, monkeypatch, eventually, save, pulled, logged, capsys
):
    monkeypatch.setattr(module, "PUSH_INTERVAL_S", 0.01)
    logged("loss", [9.0])
    ids = ["not-started"]
    with (
        pytest.raises(ZeroDivisionError),
        pushing(Path("proj"), "memory://b", lambda: ids),
        skelly.trial("proj") as trial,
    ):
        ids.append(trial.id)
        save(0.5, 0)
        eventually(lambda: memory.exists(f"/b/trials/{trial.id}/best.ckpt"))
        for iteration in range(1, 30):
            save(1 / (2 + iteration), iteration, keep_last=1)
        raise ZeroDivisionError
    assert "warning" not in capsys.readouterr().err
    project = pulled("memory://b")
    assert project.trials()["status"].tolist() == ["failed"]
    assert project.best("loss").checkpoint.read_text() == str(1 / 31)


def test_a_failure_only_warns_and_hides_the_password(memory, monkeypatch, logged, capsys):
    def refuse(self, *paths):
        raise ConnectionError("no route for me:hunter2")

    monkeypatch.setattr(type(memory), "put_file", refuse)
    trial = logged("loss", [1.0])
    with pushing(Path("proj"), "memory://me:hunter2@host/b", lambda: [trial.id]):
        pass
    warning = capsys.readouterr().err
    assert "The last push failed" in warning and "no route" in warning
    assert "hunter2" not in warning


def test_checking_writes_nothing(memory):
    check_remote("memory://new")
    check_remote("folder")
    assert not memory.store and not Path("folder").exists()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(skelly.SkellyError, match="pip install s3fs"):
        check_remote("s3://bucket/path")
