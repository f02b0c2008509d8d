import argparse
import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import skelly


def train(scores, **options):
    with skelly.trial("proj") as trial:
        for step, score in enumerate(scores):
            skelly.metric(iteration=step, val_acc=score)
            skelly.save_checkpoint({"step": step}, iteration=step, monitor="val_acc", **options)
    return trial


def kept():
    return [c.iteration for c in skelly.Project("proj").trial("last").checkpoints]


def test_a_checkpoint_opens_with_plain_torch_load_under_the_same_keys():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    with skelly.trial("proj"):
        state = {"model": model, "optimizer": optimizer, "heads": [model], "epoch": 3}
        saved = torch.load(skelly.save_checkpoint(state, iteration=3), weights_only=True)
    assert set(saved) == {*state, "_skelly"}
    assert torch.equal(saved["model"]["weight"], model.weight)
    assert torch.equal(saved["heads"][0]["bias"], model.bias)
    assert saved["optimizer"] == optimizer.state_dict()


def test_wrapper_prefixes_go_but_a_submodule_named_module_stays():
    def network(wrap):
        return wrap(nn.ModuleDict({"module": nn.Linear(1, 1), "inner": wrap(nn.BatchNorm1d(1))}))

    plain = network(lambda module: module)
    wrapped = network(lambda module: torch.compile(nn.DataParallel(module), backend="eager"))
    with skelly.trial("proj"):
        plain.load_state_dict(
            torch.load(skelly.save_checkpoint({"m": wrapped}, iteration=0), weights_only=True)["m"]
        )
        nn.init.zeros_(wrapped.module["module"].weight)
        assert skelly.restore_checkpoint({"m": wrapped}) == 1
    assert torch.equal(wrapped.module["module"].weight, plain["module"].weight)


@pytest.mark.parametrize(
    "bad", [argparse.Namespace(), Path("x"), np.float64(1), {"deep": [np.zeros(2)]}, lambda: 0]
)
def test_a_value_that_would_not_load_raises_by_key_and_leaves_nothing(bad):
    with skelly.trial("proj") as trial, pytest.raises(skelly.SkellyError, match="'extra'"):
        skelly.save_checkpoint({"fine": 1, "extra": bad}, iteration=0)
    assert os.listdir(trial.dir / "checkpoints") == []


def test_nothing_is_deleted_unless_asked_and_best_ckpt_is_the_best():
    trial = train([0.1, 0.9, 0.9, 0.5])
    assert kept() == [0, 1, 2, 3]
    assert torch.load(trial.dir / "best.ckpt", weights_only=True)["step"] == 1


@pytest.mark.parametrize(
    ("scores", "options", "expected", "best"),
    [
        ([0.1, 0.9, 0.2, 0.3, 0.4], {"keep_last": 2}, [1, 3, 4], 1),
        ([0.1, 0.9, 0.2], {"keep_last": 1, "mode": "min"}, [0, 2], 0),
        ([math.nan, 0.5, 0.9], {"keep_last": 1}, [2], 2),
        ([0.9, 0.5, math.nan, math.nan], {"keep_last": 1}, [0, 1, 3], 0),
    ],
)
def test_keep_last_spares_the_best_and_gives_nan_no_place(scores, options, expected, best):
    trial = train(scores, **options)
    assert kept() == expected
    assert len(os.listdir(trial.dir / "checkpoints")) == len(expected)
    assert torch.load(trial.dir / "best.ckpt", weights_only=True)["step"] == best
    assert (
        torch.load(skelly.Project("proj").best("val_acc").checkpoint, weights_only=True)["step"]
        == best
    )


def test_all_nan_gives_no_best_ckpt():
    assert not (train([math.nan, math.nan]).dir / "best.ckpt").exists()


def test_best_ckpt_is_copied_where_there_are_no_hard_links(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert torch.load(train([0.1, 0.9, 0.5]).dir / "best.ckpt", weights_only=True)["step"] == 1


@pytest.mark.parametrize(
    ("state", "options", "kind", "named"),
    [
        ({}, {"iteration": 1, "monitor": "val_acc"}, "unknown_name", "at iteration 0"),
        ({}, {"monitor": "val_ac", "mode": "max"}, "unknown_name", "'val_acc'"),
        ({}, {"monitor": "odd"}, "no_direction", "'odd'"),
        ({}, {"monitor": "note", "mode": "max"}, "invalid", "'text'"),
        ({}, {"monitor": "val_acc", "mode": "up"}, "invalid", "'up'"),
        ({}, {"mode": "max"}, "conflict", "monitor="),
        ({}, {"keep_last": 0}, "invalid", "keep_last"),
        ({"_skelly": 1}, {}, "invalid", "'_skelly'"),
        (nn.Linear(1, 1), {}, "invalid", "Linear"),
        ("missing.pt", {}, "no_checkpoint", "'missing.pt'"),
        (__file__, {}, "invalid", "not inside"),
        ("trial.json", {}, "invalid", "'trial.json'"),
    ],
)
def test_bad_saves_are_explained(state, options, kind, named):
    with skelly.trial("proj"):
        skelly.metric(val_acc=0.5, odd=1, note="text")
        with pytest.raises(skelly.SkellyError, match=named) as raised:
            skelly.save_checkpoint(state, **{"iteration": 0, **options})
    assert raised.value.kind == kind
    assert kept() == []


def test_a_registered_file_that_is_overwritten_survives_as_best_ckpt():
    with skelly.trial("proj") as trial:
        for step, score in enumerate([0.1, 0.9, 0.5]):
            (trial.dir / "model.pt").write_text(f"weights {step}")
            skelly.metric(iteration=step, val_acc=score, loss=step)
            path = skelly.save_checkpoint(
                "model.pt", iteration=step, monitor="val_acc", keep_last=1
            )
    project = skelly.Project("proj")
    assert path.read_text() == "weights 2"
    assert project.best("val_acc").checkpoint.read_text() == "weights 1"
    assert project.best("loss").checkpoint is None


def test_registered_folders_are_linked_and_pruned():
    with skelly.trial("proj") as trial:
        for step, score in enumerate([0.1, 0.9, 0.5, 0.4]):
            folder = trial.dir / f"checkpoint-{step}"
            folder.mkdir()
            (folder / "weights").write_text(str(step))
            skelly.metric(iteration=step, val_acc=score)
            skelly.save_checkpoint(folder, iteration=step, monitor="val_acc", keep_last=1)
    assert sorted(p.name for p in trial.dir.glob("checkpoint-*")) == [
        "checkpoint-1",
        "checkpoint-3",
    ]
    assert skelly.Project("proj").best().checkpoint == trial.dir / "checkpoint-1"
    assert (trial.dir / "best.ckpt/weights").read_text() == "1"


def test_the_scripts_own_best_ckpt_is_listed_and_never_overwritten(capsys):
    with skelly.trial("proj") as trial:
        (trial.dir / "best.ckpt").write_text("mine")
        skelly.metric(val_acc=0.5)
        stored = skelly.Project("proj").trial("last")
        assert stored.saved_by_hand == [trial.dir / "best.ckpt"]
        assert skelly.Project("proj").best("val_acc").checkpoint is None
        skelly.save_checkpoint({}, iteration=0, monitor="val_acc")
    assert [path.read_text() for path in stored.saved_by_hand] == ["mine"]
    assert "Yours is now" in capsys.readouterr().err
