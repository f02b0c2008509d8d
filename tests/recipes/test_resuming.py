"""Both training scripts end exactly where an unbroken run does."""

import argparse
import runpy
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

import skelly
from skelly.models import add_model

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", ["skelly/recipes/classifier.py", "experiments/lars/train.py"])
def test_an_interrupted_run_resumes_bit_for_bit(path):
    passes_left = float("inf")

    def count_down(*_):
        nonlocal passes_left
        passes_left -= 1
        if passes_left == 0:
            raise KeyboardInterrupt

    def build(**_):
        model = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.2), nn.Flatten(), nn.Linear(192, 10))
        model.register_forward_hook(count_down)
        return model

    def run(project, **options):
        with skelly.trial(project, seed=1, **options):
            script["train"](args)
        return skelly.Project(project)

    add_model("Fragile", build)
    script = runpy.run_path(str(ROOT / path))
    flags = vars(script["flags"]) if "flags" in script else script
    parser = argparse.ArgumentParser()
    parser.set_defaults(seed=1, dataroot="data")
    flags["add_args"](parser)
    args = parser.parse_args(["--arch", "Fragile", "--epochs", "3"])
    flags["check"](args)

    unbroken = run("unbroken")
    passes_left = 30  # Inside the second epoch.
    with pytest.raises(KeyboardInterrupt):
        run("resumed")
    resumed = run("resumed", resume="last")

    assert len(resumed.trials()) == 1
    rows, weights = [], []
    for proj in (unbroken, resumed):
        rows.append(proj.metrics().drop(columns=["trial_id", "logged_at"]))
        weights.append(
            torch.load(proj.trial("last").checkpoints[-1].path, weights_only=True)["model"]
        )
    pd.testing.assert_frame_equal(*rows, check_exact=True)
    torch.testing.assert_close(*weights, rtol=0, atol=0)
