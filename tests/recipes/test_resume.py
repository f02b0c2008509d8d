"""Real processes, killed and resumed from the command line, end where an unbroken one does."""

import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import skelly

LARS = Path(__file__).parents[2] / "experiments" / "lars" / "train.py"
# 90 training images: three steps and one evaluation row an epoch.
FLAGS = ["--epochs", "3", "--val_fraction", "0.94", "--batch_size", "32", "--seed", "3"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, torch's threads spend most of their time waiting for each other."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def rows_in(pattern):
    return sum(path.read_bytes().count(b"\n") for path in Path().glob(pattern))


@pytest.mark.system
def test_the_classifier_killed_twice_ends_bit_for_bit_the_same_and_reruns(cli, eventually):
    assert cli("run", *FLAGS, "--project", "unbroken").returncode == 0
    for flags, journal in [(FLAGS, "metrics.jsonl"), (["--resume", "last"], "metrics.2.jsonl")]:
        with subprocess.Popen([sys.executable, "-m", "skelly", "run", *flags]) as process:
            try:  # One step past a checkpoint, so that there is a row to supersede.
                eventually(lambda name=journal: rows_in(f"proj/trials/*/{name}") >= 5, 300)
            finally:
                process.kill()
        assert process.returncode == -signal.SIGKILL
    assert cli("run", "--resume", "last").returncode == 0

    rows, weights = [], []
    for proj in map(skelly.Project, ["unbroken", "proj"]):
        rows.append(proj.metrics().drop(columns=["trial_id", "logged_at"]))
        weights.append(torch.load(proj.trial("last").checkpoints[-1], weights_only=True)["model"])
    pd.testing.assert_frame_equal(*rows, check_exact=True)
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    attempts = proj.trial("last").attempts
    assert [attempt["status"] for attempt in attempts] == ["dead", "dead", "completed"]
    assert all(attempt["kept"]["checkpoints"] for attempt in attempts[1:])
    assert rows_in("proj/trials/*/metrics*.jsonl") > len(rows[0])

    rerun = cli("rerun", "last")
    assert rerun.returncode == 0, rerun.stdout + rerun.stderr
    assert "The metrics match" in rerun.stdout


@pytest.mark.system
def test_lars_trains_longer_when_resumed(script, python):
    script(
        f"""
        import runpy
        from torch import nn
        from skelly.models import add_model

        add_model("Linear", lambda **_: nn.Sequential(nn.Flatten(), nn.Linear(192, 10)))
        runpy.run_path({str(LARS)!r}, run_name="__main__")
        """
    )
    assert python("train.py", "--arch", "Linear", "--epochs", "1").returncode == 0
    done = python("train.py", "--resume", "last", "--epochs", "2", "--allow_changes")
    assert done.returncode == 0, done.stderr
    assert "Epoch 1/" not in done.stdout + done.stderr
    assert skelly.Project("proj").metrics("epoch")["epoch"].tolist() == [1, 2]
