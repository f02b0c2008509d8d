"""What Lightning and Transformers log as models is tied to the row that it scored, or to none."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skelly

pytestmark = pytest.mark.system

SCRIPT = Path(__file__).with_name("models_run.py")
LOSSES = [9.0, 8.0, 7.0, 6.0, 3.0, 4.0, 1.0, 5.0, 1.0, 2.0, 2.0, 4.0, 5.0]
BEST_WEIGHT = 6  # 8 scores the same, later.


@pytest.fixture(scope="module")
def finished():
    return {}


@pytest.fixture(params=["without W&B", "with W&B"])
def home(request, finished, wandb_offline, tmp_path_factory):
    """One process runs every case, since importing takes most of the time."""
    if request.param not in finished:
        has_wandb = request.param == "with W&B"
        python = request.getfixturevalue("newest_wandb_python") if has_wandb else sys.executable
        folder = tmp_path_factory.mktemp("models")
        command = [*wandb_offline, python, "-m", "skelly", "wandb", "--", python, SCRIPT]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
        for output in folder.glob("*/out"):
            shutil.rmtree(output)
        finished[request.param] = folder, done
    folder, done = finished[request.param]
    assert done.returncode == 0, done.stderr
    assert "skelly: warning" not in done.stderr
    return folder


def weight_in(checkpoint):
    import safetensors.torch
    import torch

    if (path := Path(checkpoint)).is_dir():
        return safetensors.torch.load_file(path / "model.safetensors")["w"].item()
    return torch.load(path, weights_only=False)["state_dict"]["w"].item()


def opened(home, case):
    project = skelly.Project(home / case / "proj")
    return project, project.trial("last")


@pytest.mark.parametrize(
    ("case", "metric", "tied"),
    [
        ("at_the_end", "val_loss", {6, 8, 10}),
        ("each_one", "val_loss", {2, 4, 6}),
        ("overwritten", "val_loss", {2, 4, 6}),
        ("every_epoch", "a-val_loss", {2, 4, 6, 8, 10, 12}),
        ("linked_last", "val_loss", {2, 4, 6}),
        ("two_optimizers", "val_loss", {6}),
        ("accumulating", "val_loss", {6}),
        ("within_an_epoch", "val_loss", {2, 4, 6}),
        ("checkpoints", "eval/loss", {2, 4, 6, 8, 10, 12}),
        ("final_is_best", "eval/loss", {6}),
        ("reloaded", "eval/loss", {6}),
        ("reloaded_and_checkpoints", "eval/loss", {2, 4, 6, 8, 10, 12}),
    ],
)
def test_the_best_checkpoint_scores_the_best_value_again(home, case, metric, tied):
    project, trial = opened(home, case)
    best = project.best()
    assert (best.metric, weight_in(best.checkpoint)) == (metric, BEST_WEIGHT)
    assert best.value == LOSSES[BEST_WEIGHT]
    assert weight_in(trial.dir / "best.ckpt") == BEST_WEIGHT
    scored = [(int(weight_in(each)), each) for each in trial.checkpoints if each.monitor]
    assert {weight for weight, _ in scored} == tied
    for weight, each in scored:
        assert each.value == LOSSES[weight]
        assert each.iteration == weight - (metric != "eval/loss")  # Lightning counts from 0.


def test_an_epochs_mean_is_tied_although_it_is_logged_after_its_checkpoint(home):
    best = opened(home, "training_mean")[0].best()
    assert (best.metric, best.value, best.iteration) == ("train_loss", 2.0, 9)
    assert weight_in(best.checkpoint) == 10


@pytest.mark.parametrize(
    ("case", "metric", "weights", "why"),
    [
        ("stale_score", "val_loss", {7}, "other_weights"),
        ("unmonitored", "val_loss", {12}, "no_score"),
        ("checkpoints_between", "eval/loss", {7}, "other_weights"),
        ("final", "eval/loss", set(), None),
    ],
)
def test_weights_that_did_not_score_the_best_are_kept_but_never_offered(
    home, case, metric, weights, why
):
    project, trial = opened(home, case)
    assert project.best(metric).checkpoint is None
    assert trial.checkpoints
    untied = {(weight_in(each), each.untied) for each in trial.checkpoints if not each.monitor}
    assert untied == {(weight, why) for weight in weights}


def test_a_reloaded_model_does_not_get_a_best_score_that_was_never_saved(home):
    project, trial = opened(home, "best_never_saved")
    (kept,) = trial.checkpoints
    assert weight_in(kept) != BEST_WEIGHT
    assert (project.best("eval/loss").checkpoint, kept.untied) == (None, "other_weights")


def test_a_linked_last_checkpoint_takes_no_room(home):
    assert len(list((opened(home, "linked_last")[1].dir / "checkpoints").iterdir())) == 3


def test_the_architecture_at_the_start_is_no_checkpoint(home):
    _, trial = opened(home, "final")
    assert [weight_in(each) for each in trial.checkpoints] == [12]
    assert len(list(trial.dir.glob("artifacts/model-*/v0/model_architecture.txt"))) == 1


@pytest.mark.parametrize("case", ["each_one", "reloaded_and_checkpoints"])
def test_a_copy_is_sound_and_keeps_the_best_through_gc(home, case, cli):
    for command in (("sync", home / case / "proj", "copy"), ("gc", "copy", "--yes")):
        done = cli(*command)
        assert done.returncode == 0, done.stderr
    assert cli("check", "copy").returncode == 0
    project = skelly.Project("copy")
    assert len(project.trial("last").checkpoints) <= len(opened(home, case)[1].checkpoints) - 2
    assert weight_in(project.best().checkpoint) == BEST_WEIGHT
