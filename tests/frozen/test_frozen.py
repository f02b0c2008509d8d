"""A project that a released skelly wrote opens whole. Never regenerate one: add another."""

import shutil
from pathlib import Path

import pytest
import torch

import skelly
from skelly.folder import liveness


@pytest.fixture(params=["its own database", "no database"])
def project(request, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format-1"), "proj")
    if request.param == "no database":
        Path("proj/skelly.db").unlink()
    monkeypatch.setattr(liveness, "STALE_AFTER_S", float("-inf"))  # Whatever this clock says.
    return skelly.Project("proj")


def files():
    return {path: path.read_bytes() for path in Path("proj/trials").rglob("*") if path.is_file()}


def test_format_1_reads_whole_and_is_not_rewritten(project, sql):
    before = files()
    assert project.trials()[["name", "status"]].values.tolist() == [
        ["resumed", "completed"],
        ["values", "completed"],
        ["killed", "dead"],
        ["failed", "failed"],
    ]
    assert project.metrics("val_acc")["val_acc"].tolist() == [0.5, 0.6, 0.7, 0.3, 0.4]
    best = project.best()
    assert best.params == {"lr": 0.1, "epochs": 5, "model.widths": [1, 2], "clip": float("inf")}
    assert torch.load(best.checkpoint, weights_only=True)["weight"] == best.value == 0.7

    values = project.metrics(trials="values")
    assert repr(values["损失/x"].tolist()[:7]) == f"[1.5, nan, inf, -inf, 'NaN', True, {2**70}]"
    assert (values["child"][7], values["parent"][8], values["test_acc"][9]) == (1, 2, 0.25)
    assert project.best("test_acc").checkpoint.read_text() == "weights"
    assert [path.name for path in project.trial("values").artifacts] == ["notes.txt"]
    assert project.metrics(trials="killed")["loss"].tolist() == [3.0]
    assert project.trial("failed").error.endswith("ValueError: boom\n")
    assert project.trial("failed").provenance["python"] == "3.11.7"
    assert sql("SELECT count(*) FROM metrics") == [(16,)]
    assert files() == before


def test_format_1_resumes(project):
    state = {"weight": None}
    with skelly.trial("proj", resume="resumed"):
        assert (skelly.restore_checkpoint(state), state) == (5, {"weight": 0.4})
        skelly.metric(val_acc=0.1)
    assert project.metrics("val_acc")["iteration"].tolist() == [0, 1, 2, 3, 4, 5]
