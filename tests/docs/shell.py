"""Running the manual's commands in this process, and the reasons why some are not run."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from skelly import datasets
from skelly.cli.main import cli, main
from skelly.datasets import build_dataset
from skelly.harness import execution
from skelly.tracking import runtime

from .manual import ROOT

# Commands that are not run. Their flags still go through the real parser.
ONLY_PARSED = {
    r"skelly (run|sweep) --(arch|dataset|profile)": "trains the classifier, or downloads its data",
    r"^python experiments/lars/train\.py": "trains a ResNet, or downloads its data",
    r"^python experiments/(online_metrics|metric_cost)/": "times a network for many steps",
    r"^python experiments/language_model/.*--seed": "trains for a minute; see tests/experiments",
    r"--backend (ray|slurm)": "needs a cluster",
    r"skelly compare .*--run": "runs dozens of trials; tests/cli has that",
    r"--per env": "needs trials of several tasks",
    r"^skelly wandb .*--report_to": "needs a Transformers script; tests/interop/wandb has one",
    r"s3://": "needs a bucket",
    r"skelly ui\b": "serves until it is stopped",
    r"skelly import ": "needs another tool's files, as the tests in tests/interop have",
}
NOT_CHECKED = {
    r"^pip install ": "needs the network",
    r"^python experiments/lars/study\.py$": "has no flags to parse here, and trains 48 networks",
    r"^python experiments/dali/": "needs DALI; tests/experiments/test_dali.py runs them",
    r"language_model/train\.py (--grid fork=|--fork )": "needs trials that are only parsed here",
    r"^torchrun .*language_model/": "tests/experiments/test_language_model.py runs it smaller",
    r"^python experiments/finetune/": "downloads; tests/experiments/test_finetune.py runs them",
    r"^tensorboard --logdir runs/finetune": "serves until it is stopped",
}
SHRUNK = {("--samples", "30"): "3", ("--seeds", "5"): "2"}


def check(words):
    """Run a command, or do as much with it as the tables allow."""
    if is_listed(words, ONLY_PARSED):
        assert status_of_parsing(words) == 0, words
    elif not is_listed(words, NOT_CHECKED):
        shrunk = [SHRUNK.get(pair, pair[1]) for pair in zip(["", *words], words, strict=False)]
        consent = ["--yes"] if words[1] in ("rm", "gc") else []
        assert status_of(shrunk + consent) == 0, words


def is_listed(words, table):
    return any(re.search(pattern, " ".join(words)) for pattern in table)


def status_of(words):
    """Run `python SCRIPT ...` or the `skelly ...` in a command, as if in a process of its own."""
    if words[:2] == ["skelly", "wandb"]:  # Its command would take this process over.
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        return subprocess.call([sys.executable, "-m", *words], env=os.environ | {"PATH": path})
    if words[0] == "python":
        words = [str(ROOT / word) if word.startswith("experiments/") else word for word in words]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime, "invocation", None)
        patch.setattr(sys, "path", sys.path[:])
        patch.setattr(sys, "argv", words[1:])
        patch.delitem(sys.modules, "model", raising=False)  # Several experiments have their own.
        for name in ("__main__", "__mp_main__"):
            patch.setitem(sys.modules, name, sys.modules["__main__"])
        try:
            if words[0] != "python" or words[1] == "-m":
                return main(arguments_of(words))
            sys.path.insert(0, str(Path(words[1]).absolute().parent))
            runpy.run_path(words[1], run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0
    return 0


def arguments_of(words):
    names = [Path(word).name for word in words]
    assert "skelly" in names, f"Nothing here runs `{shlex.join(words)}`. List it in NOT_CHECKED."
    return words[names.index("skelly") + 1 :]


def status_of_parsing(words):
    name = "run" if words[0] == "python" else arguments_of(words)[0]
    if name == "sweep":
        words = [*words, "--dry_run"]
    elif name != "run":
        root = click.Context(cli, **cli.context_settings)
        cli.get_command(root, name).make_context(name, arguments_of(words)[1:], root)
        return 0
    with pytest.MonkeyPatch.context() as patch:
        # Checking the flags would otherwise download the data set.
        patch.setattr(datasets, "build_dataset", lambda _, *a, **k: build_dataset("fake", *a, **k))
        patch.setattr(execution, "run_in", lambda trial, plan: None)
        patch.setattr(execution, "_postprocess", lambda project: None)
        return status_of(words)
