import contextlib
import signal
from pathlib import Path

import pytest

import skelly
from skelly.interop import wandb
from skelly.interop.event_files import EventFile


@pytest.fixture(autouse=True)
def nothing_left():
    yield
    wandb.finish()
    wandb.tensorboard.unpatch()


@pytest.fixture
def writer():
    """TensorBoard's own writer, which needs no torch."""
    from tensorboard.summary import Writer

    made = []
    yield lambda folder: made.append(Writer(folder)) or made[-1]
    for each in made:
        with contextlib.suppress(RuntimeError):  # The test has closed it.
            each.close()


def points(trial="last"):
    frame = skelly.Project("proj").metrics(trials=trial)
    names = frame.columns.difference(["trial_id", "iteration", "logged_at", "global_step"])
    return {name: frame[["iteration", name]].dropna().values.tolist() for name in names}


def test_a_lone_folder_adds_no_prefix_and_leaves_the_step_of_log_alone(writer):
    run = wandb.init(sync_tensorboard=True)
    events = writer("runs/PPO_1")
    events.add_scalar("train/loss", 0.5, 100)
    run.log({"own": 1})
    events.add_scalar("train/loss", 0.25, 200)
    assert run.summary["train/loss"] == 0.25
    run.finish()
    assert points() == {"train/loss": [[100, 0.5], [200, 0.25]], "own": [[0, 1]]}


def test_several_folders_never_share_a_curve(writer):
    with wandb.init(sync_tensorboard=True):
        train, val = writer("runs/train"), writer("runs/val")
        train.add_scalar("loss", 1, 0)
        val.add_scalar("loss", 2, 0)
    assert points() == {"train/loss": [[0, 1]], "val/loss": [[0, 2]]}
    with wandb.init(sync_tensorboard=True):
        for value, folder in enumerate(["a/b", "a/c", "a"]):
            writer(folder).add_scalar("loss", value, 0)
    assert points() == {"loss": [[0, 0]], "c/loss": [[0, 1]], "a/loss": [[0, 2]]}


def test_writers_that_were_made_before_the_run_get_the_same_prefixes(writer):
    writer("runs/closed/early").close()
    train, val = writer("runs/train"), writer("runs/val")
    for _ in range(2):
        with wandb.init(sync_tensorboard=True):
            val.add_scalar("loss", 2, 0)
            train.add_scalar("loss", 1, 0)
        assert points() == {"train/loss": [[0, 1]], "val/loss": [[0, 2]]}
    lone = writer("runs/next")
    with wandb.init(sync_tensorboard=True):
        lone.add_scalar("loss", 3, 0)
    assert points() == {"loss": [[0, 3]]}


def test_only_a_run_that_asks_gets_events_until_patch_is_called(writer):
    wandb.init(sync_tensorboard=True).finish()
    events = writer("runs/a/b")
    events.add_scalar("between", 1, 0)
    with wandb.init() as run:
        events.add_scalar("unasked", 1, 0)
        run.log({"own": 1})
    assert points() == {"own": [[0, 1]]}
    wandb.tensorboard.patch(root_logdir="runs")
    with wandb.init():
        events.add_scalar("loss", 1, 3)
    assert points() == {"a/b/loss": [[3, 1]]}


@pytest.mark.system
@pytest.mark.parametrize("library", ["torch.utils.tensorboard", "tensorboardX"])
def test_every_call_survives_a_kill_and_the_event_files_are_written(library, python):
    code = f"""
import os, numpy as np, skelly.interop.wandb as wandb
wandb.init(sync_tensorboard=True)
from {library} import SummaryWriter
writer = SummaryWriter("runs/a")
writer.add_scalar("loss", 0.5, 10)
writer.flush(), writer.close()
writer = SummaryWriter("runs/a", filename_suffix="again")
writer.add_text("note", "warm", 10)
writer.add_image("sample", np.zeros((3, 4, 5)), 10)
writer.add_histogram("weights", np.arange(9), 10)
writer.add_pr_curve("pr", np.ones(2), np.ones(2), 10)
exact = {{"new_style": True, "double_precision": True}} if "torch" in "{library}" else {{}}
writer.add_scalar("loss", 0.25, 20, **exact)
os.killpg(0, 9)
"""
    result = python("-c", code, start_new_session=True)
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert result.stderr.count("skelly: warning") == result.stderr.count("pr_curves") == 1
    assert points() == {"loss": [[10, 0.5], [20, 0.25]]}
    media = skelly.Project("proj").media()
    kinds = {"note": "table", "sample": "image", "weights": "histogram"}
    assert dict(zip(media["name"], media["kind"], strict=True)) == kinds
    events = [event for path in Path("runs/a").iterdir() for event in EventFile(path).events()]
    assert 0.5 in [value.simple_value for event in events for value in event.summary.value]
