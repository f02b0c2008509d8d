"""Follows docs/guides/did-it-help.md, which experiments/did_it_help/README.md begins."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import skelly

from ..docs.manual import ROOT, blocks, commands
from ..docs.shell import status_of

PAGE = "docs/guides/did-it-help.md"
BASELINE = "Run the baseline"
EDITS = {
    "An edit that helps": "better",
    "An edit that hurts": "worse",
    "An edit that changes nothing": "same",
    "An edit that changes only the luck": "same",
}


@pytest.fixture
def follow(monkeypatch):
    """Make a section's edit and run its commands, with this function for those of skelly."""
    shutil.copytree(ROOT / "experiments/did_it_help", "experiments/did_it_help")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def section(title, run):
        for words in commands(PAGE, title):
            if words[0] == "cp":
                (shutil.copytree if "-r" in words else shutil.copy)(*words[-2:])
            elif words[0] == "cd":
                monkeypatch.chdir(words[1])
            else:
                if words[1] == "run" and title in EDITS:
                    apply(*blocks(PAGE, "diff", title))
                run(words)

    return section


def apply(diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    source = Path("model.py").read_text(encoding="utf-8")
    assert source.count(old) == 1
    Path("model.py").write_text(source.replace(old, new), encoding="utf-8")


def test_each_edit_applies_and_moves_one_seed_its_way(follow):
    def run(words):
        try:
            assert status_of([word for word in words if word != "--run"]) == 0
        finally:
            sys.modules.pop("model", None)

    assert commands("experiments/did_it_help/README.md") == commands(PAGE, BASELINE)
    follow(BASELINE, run)
    signs = []
    for title in EDITS:
        follow(title, run)
        signs.append(np.sign(skelly.Project("proj").compare("base", "last").difference))
    assert signs[:3] == [1, -1, 0] and signs[3] != 0


def test_a_step_follows_the_gradient():
    rng = np.random.default_rng(0)
    network = runpy.run_path(str(ROOT / "experiments/did_it_help/model.py"))["Network"](rng, 3, 2)
    images, labels = rng.uniform(0, 16, (4, 3)), np.array([0, 1, 1, 0])
    arrays = list(vars(network).values())
    before = np.concatenate(arrays, axis=None)

    def loss(values):
        ends = np.cumsum([array.size for array in arrays])
        for array, part in zip(arrays, np.split(values, ends[:-1]), strict=True):
            array.flat = part
        return -np.log(network.predict(images)[range(4), labels]).mean()

    gradient = approx_fprime(before, loss)
    loss(before)
    network.step(images, labels, lr=1)
    assert before - np.concatenate(arrays, axis=None) == pytest.approx(gradient, abs=1e-6)


@pytest.mark.system
def test_the_whole_study_gives_the_answers_that_the_page_shows(follow, cli):
    printed = []

    def run(words):
        done = cli(*words[1:])
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout)

    def answer(output):
        return re.search(r"^B is .*", output, re.M | re.S).group().split()

    follow(BASELINE, run)
    for title, outcome in EDITS.items():
        follow(title, run)
        assert answer(printed[-1]) == answer(blocks(PAGE, "text", title)[-1])
        project = skelly.Project("proj")
        margin = 0.01 if "--margin" in commands(PAGE, title)[-1] else None
        comparison = project.compare("base", "last", margin=margin)
        assert comparison.outcome == outcome
        trials = project.trials()
        scores = trials.pivot_table("val_acc.last", "seed", "code")
        base, edit = trials.loc[trials["seed"] == 1, "code"].iloc[[0, -1]]
        assert comparison.difference == pytest.approx((scores[edit] - scores[base]).mean())
