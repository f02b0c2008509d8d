import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import skelly
from skelly.models import add_model

from ..docs.manual import commands
from ..docs.shell import status_of

pytestmark = pytest.mark.system


class Probe(nn.Linear):
    """A linear classifier that notes each batch that it gets, and can be made to stop."""

    def __init__(self, num_classes):
        super().__init__(3 * 8 * 8, num_classes)

    def forward(self, images):
        if len(self.seen) == self.stop_at:
            raise KeyboardInterrupt
        output = super().forward(images.flatten(1))
        self.seen.append((self.training, images.clone(), output.dtype))
        return output


@pytest.fixture
def train(experiment, images):
    Probe.seen, Probe.stop_at = [], None
    add_model("Probe", Probe)
    small = "--arch Probe --image_size 8 --batch_size 16 --epochs 3 --lr 0.01"
    return lambda flags="": experiment("dali/train.py", f"{small} {flags}")


def test_the_readmes_commands_learn_and_score_the_same_again(capfd):
    readme = "experiments/dali/README.md"
    _, folder, training, *evaluations, on_gpu = commands(readme)
    assert status_of(folder) == status_of([*training, "--epochs", "2"]) == 0
    best = skelly.Project("runs/dali").best("val_acc")
    assert best.value > 0.9
    assert evaluations
    for evaluation in evaluations:
        assert status_of(evaluation) == 0
        scores = f"loss {best.row['val_loss']:.6f}, acc {best.value:.6f}"
        assert f"Now:      {scores} on val, 364 images" in capfd.readouterr().out
    small = "--dataroot data/digits --arch MLP --image_size 8 --epochs 1 --num_threads 1"
    assert status_of([*on_gpu, *small.split()]) == 0


@pytest.mark.parametrize("amp", ["bfloat16", "float16", "off"])
def test_each_epoch_trains_in_that_precision_and_scores_each_image_once(train, amp):
    assert train(f"--amp {amp}") == 0
    epoch = [(True, 16)] * 5 + [(False, 16), (False, 5)]
    assert [(training, len(images)) for training, images, _ in Probe.seen] == epoch * 3
    assert {dtype for *_, dtype in Probe.seen} == {getattr(torch, amp, torch.float32)}
    scored = [torch.cat([seen[1] for seen in Probe.seen[at : at + 2]]) for at in (5, 12, 19)]
    assert len(scored[0].unique(dim=0)) == 21
    assert all(torch.equal(scored[0], later) for later in scored[1:])
    assert not torch.equal(Probe.seen[0][1], Probe.seen[7][1])


def test_the_running_average_follows_the_steps(train):
    # With one step in an epoch, the epoch's mean is that step's own value.
    assert train("--batch_size 84 --log_interval 1") == 0
    rows = skelly.Project("runs/dali").metrics().groupby("iteration").first()
    for name in ("loss", "acc"):
        expected = rows[f"train_{name}"].ewm(alpha=0.1, adjust=False).mean()
        assert rows[f"running_{name}"].tolist() == pytest.approx(expected.tolist())
    assert rows["train_loss"].nunique() == 3


def test_a_resumed_run_ends_where_an_unbroken_one_does(train):
    Probe.stop_at = 9
    with pytest.raises(KeyboardInterrupt):
        train()
    Probe.stop_at = None
    assert train("--resume last") == train("--project whole") == 0
    resumed, whole = (skelly.Project(name).metrics("val_loss") for name in ("runs/dali", "whole"))
    assert len(whole) == 3
    assert resumed["val_loss"].tolist() == whole["val_loss"].tolist()


@pytest.mark.parametrize("flags", ["--dataroot nowhere", "--batch_size 85", "--min_area 1.5"])
def test_a_bad_flag_leaves_no_trial(train, flags, capfd):
    assert train(flags) == 2
    assert flags.split()[1] in capfd.readouterr().err
    assert not Path("runs").exists()


def test_a_missing_class_is_refused_before_it_shifts_the_labels(train, experiment, images, capfd):
    assert train() == 0
    shutil.rmtree(images / "val/0")
    assert "differs in ['0']" in experiment("dali/evaluate.py")
    assert train() == 2
    assert "differs in ['0']" in capfd.readouterr().err


def test_another_scripts_trial_is_not_evaluated(experiment, logged):
    logged("val_acc", [0.5], project="runs/dali")
    assert "is not a trial of train.py" in experiment("dali/evaluate.py")
