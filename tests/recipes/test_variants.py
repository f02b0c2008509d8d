"""The classifier's other ways to run: its speed flags, parts of your own, ranks, `skelly eval`."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch

import skelly
from skelly.cli.main import main as command
from skelly.recipes import classifier

QUICK = ["--epochs", "2", "--batch_size", "256", "--no-cuda"]


def scores(project):
    return (
        skelly.Project(project)
        .metrics(["val_loss", "val_acc", "test_loss", "test_acc"])
        .iloc[:, 3:]
    )


def evaluated(capsys, *words):
    capsys.readouterr()
    assert command(["eval", *words, "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "flags",
    [
        "--arch conv4 --optimizer AdamW --lr 0.01 --schedule cosine --channels_last",
        "--arch MLP --optimizer adam --amp bfloat16",
        "--arch MLP --optimizer sgd --amp float16",
        "--arch MLP --exclude_bias_and_norm --lr 0.2 --eta 0.05",
    ],
)
def test_each_variant_learns_and_eval_gives_the_recorded_scores(flags, capsys):
    classifier.main([*QUICK, "--batch_size", "64", *flags.split()])
    result = evaluated(capsys, "last")
    assert result["scores"] == result["recorded"]
    assert result["scores"]["val_acc"] == skelly.Project("proj").best().value > 0.5


def test_parts_of_your_own_are_named_on_the_command_line(script, capsys):
    script(
        """
        import torch
        def net(num_classes, in_channels):
            return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, num_classes))
        """,
        "own_parts.py",
    )
    classifier.main([*QUICK, "--arch", "own_parts.py:net", "--optimizer", "torch.optim:RMSprop"])
    best = skelly.Project("proj").best()
    assert (
        torch.load(best.checkpoint, weights_only=True)["optimizer"]["param_groups"][0]["alpha"]
        == 0.99
    )
    assert command(["eval", "best"]) == 0
    assert "recorded" in capsys.readouterr().out


def test_eval_refuses_other_trials(logged, capsys):
    logged("val_acc", [1])
    assert command(["eval", "last"]) == 1
    assert "not trained by the built-in classifier" in capsys.readouterr().err


@pytest.mark.system
def test_compiled_training_gives_a_plain_checkpoint(capsys):
    classifier.main([*QUICK, "--arch", "MLP", "--compile"])
    result = evaluated(capsys, "last")
    assert result["scores"] == pytest.approx(result["recorded"], rel=1e-4)


@pytest.mark.system
def test_two_ranks_under_torchrun_make_the_trial_that_one_process_makes(script, offline, capsys):
    script(
        """
        from torch import nn
        def plain(num_classes, in_channels):
            return nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 10))
        def normed(num_classes, in_channels):
            return nn.Sequential(plain(10, 3), nn.BatchNorm1d(10))
        """,
        "nets.py",
    )

    def torchrun(*flags):
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29500"]
        words = [*offline, "env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m"]
        words += ["torch.distributed.run", *launch, "-m", "skelly", "run", *flags]
        subprocess.run(words, check=True, timeout=600)

    flags = [*QUICK, "--batch_size", "101", "--arch", "nets.py:plain"]
    classifier.main([*flags, "--project", "one"])
    torchrun(*flags, "--project", "two")
    assert skelly.Project("two").trials()["status"].tolist() == ["completed"]
    pd.testing.assert_frame_equal(scores("one"), scores("two"), rtol=1e-4)

    torchrun(*QUICK, "--arch", "nets.py:normed")
    torchrun("--resume", "last", "--epochs", "3", "--allow_changes")
    assert len(scores("proj")) == 3
    result = evaluated(capsys, "last")
    assert result["scores"] == pytest.approx(result["recorded"], rel=1e-5)
