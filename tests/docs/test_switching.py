"""Every call and command in the right-hand column of the page on switching runs, in order."""

import contextlib
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import skelly

from .manual import ROOT
from .shell import check

PAGE = (ROOT / "docs/start/switching.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
# What each table's calls leave in the project: a metric at iteration 3, and artifacts.
LEFT = {
    "MLflow": ({"val_acc": 0.9}, ["curve.png", "notes.txt"]),
    "Weights & Biases": ({"train/loss": 0.4}, ["notes.txt"]),
    "TensorBoard": (
        {"train/loss": 0.4, "acc.train": 0.9, "acc.val": 0.8, "note": "warm"},
        [],
    ),
    "Sacred": ({"loss": 0.4}, ["notes.txt"]),
    "skeletor and track": ({"loss": 0.4}, []),
}
IMAGES = {"MLflow": ["sample"], "Weights & Biases": ["sample"], "TensorBoard": ["curve"]}
COMPLETIONS = {":": " pass", "@skelly.experiment": "\ndef train(lr=0.1): pass"}


def snippets(section):
    rows = [line for line in SECTIONS[section].splitlines() if line.startswith("| ")]
    return [code for row in rows for code in re.findall(r"`(.*?)`", row.split(" | ")[1])]


@pytest.mark.parametrize("section", SECTIONS)
def test_the_calls_work(section, workspace, own_model_names, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    Path("notes.txt").write_text("notes")
    Path("config.json").write_text('{"lr": 0.2}')
    names = {
        "skelly": skelly,
        "proj": skelly.Project("proj"),
        "figure": Figure(),
        "image": Image.new("L", (2, 2)),
        "model": torch.nn.Linear(1, 1),
        "Net": torch.nn.Linear,
        "add_args": lambda parser: None,
        "postprocess": lambda proj: None,
        "experiment": lambda args: None,
    }
    with contextlib.ExitStack() as open_trials:
        for code in snippets(section):
            if code.startswith(("skelly ", "python ")):
                check(shlex.split(code))
            elif opening := re.fullmatch(r"with (.*) as t:", code):
                names["t"] = open_trials.enter_context(eval(opening[1], names))
            elif code.startswith("train("):  # The rows after it belong in its body.
                exec(code, names)
                names["t"] = open_trials.enter_context(skelly.trial())
            else:
                ending = next((v for end, v in COMPLETIONS.items() if code.endswith(end)), "")
                exec(code + ending, names)

    trial, (values, artifacts) = names["proj"].trial(names["t"].id), LEFT[section]
    rows = names["proj"].metrics(trials=trial.id).groupby("iteration").last()
    assert rows.loc[3].drop(["trial_id", "logged_at"]).to_dict() == values
    assert (trial.status, [path.name for path in trial.artifacts]) == ("completed", artifacts)
    media = names["proj"].media(trials=trial.id)
    assert media[media.iteration == 3].name.tolist() == IMAGES.get(section, [])
