from pathlib import Path

import pytest
import torch
from torch import nn
from torchvision.datasets import CIFAR10

import skelly
from skelly.cli.main import main
from skelly.datasets import add_dataset, build_dataset, sources
from skelly.models import add_model, build_model
from skelly.recipes import classifier
from skelly.training import Accuracy, pass_epoch

STEPS = 9  # In an epoch of the digits, at a batch size of 128.


@pytest.fixture(autouse=True)
def small_parts():
    def tiny(num_classes, in_channels):
        hidden = [nn.Conv2d(in_channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1)]
        return nn.Sequential(*hidden, nn.Flatten(), nn.Linear(4 * 6 * 6, num_classes))

    def few_digits(dataroot):
        return [(images[:80], labels[:80]) for images, labels in sources.digits(dataroot)]

    add_model("Tiny", tiny)
    add_dataset("few", few_digits, num_classes=10, crop_padding=1)


def run(flags):
    classifier.main(["--arch", "Tiny", "--batch_size", "128", "--no-cuda", *flags.split()])


def last_checkpoint(project):
    return torch.load(skelly.Project(project).trial("last").checkpoints[-1].path, weights_only=True)


def test_the_best_checkpoint_reproduces_its_validation_accuracy():
    run("--arch ResNet18 --dataset few --epochs 3 --batch_size 16 --val_fraction 0.4")
    best = skelly.Project("proj").best("val_acc")

    model = build_model("ResNet18", num_classes=10)
    model.load_state_dict(torch.load(best.checkpoint, weights_only=True)["model"])
    _, val_loader, _ = build_dataset("few", val_fraction=0.4)
    loss, scores = pass_epoch(
        model.eval(), nn.CrossEntropyLoss(), val_loader, batch_metrics={"acc": Accuracy()}
    )
    assert scores["acc"] == best.value
    assert loss == pytest.approx(best.row["val_loss"], rel=1e-4)


def test_it_learns_logs_every_step_and_records_the_defaults_it_used():
    run("--epochs 4 --lr 20")
    proj = skelly.Project("proj")
    rows = proj.metrics()
    assert rows.dropna(subset="train_loss")["iteration"].tolist() == list(range(4 * STEPS))
    scored = rows.dropna(subset=["val_acc", "test_acc"])
    assert scored["iteration"].tolist() == [epoch * STEPS - 1 for epoch in (1, 2, 3, 4)]
    best = proj.best("val_acc")
    assert best.row["test_acc"] > 0.4  # Chance is 0.1.
    assert (best.params["eta"], best.params["val_fraction"]) == (0.001, 0.2)


def test_sgd_is_really_sgd_with_a_rate_of_its_own(capfd):
    run("--epochs 1 --optimizer SGD --eta 0.1")
    [group] = last_checkpoint("proj")["optimizer"]["param_groups"]
    params = skelly.Project("proj").trial("last").params
    assert "nesterov" in group
    assert group["initial_lr"] == params["lr"] < 1
    assert params["eta"] is None
    assert "SGD does not use --eta" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch ResNet19", "Did you mean 'ResNet18'"),
        ("--dataset digit", "Did you mean 'digits'"),
        ("--optimizer larz", "Did you mean 'LARS'"),
        ("--epochs 0", "--epochs must be 1 or more"),
        ("--batch_size 1", "--batch_size must be 2 or more"),
        ("--max_samples_per_gpu 0", "--max_samples_per_gpu must be 3 or more"),
        ("--lr nan", "--lr must be a finite number"),
        ("--momentum 1", "--momentum must be"),
        ("--weight_decay inf", "--weight_decay must be"),
        ("--val_fraction 0.9993", "leaves one sample"),
        ("--cuda", "Leave the flag out"),
        ("--dataset cifar10", "could not be downloaded"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_trial(flags, message, monkeypatch, capfd):
    def offline(self):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(CIFAR10, "download", offline)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit) as stop:
        run(flags)
    assert stop.value.code
    assert message in capfd.readouterr().err
    assert not Path("proj").exists()


def test_help_needs_no_torch(python):
    process = python("-X", "importtime", "-m", "skelly.recipes.classifier", "--help")
    assert process.returncode == 0
    assert "--max_samples_per_gpu" in process.stdout
    assert "torch" not in {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


def test_a_sweeps_dry_run_does_not_load_the_data(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["skelly"])
    loads = []
    add_dataset("remote", loads.append, num_classes=10)
    with pytest.raises(SystemExit) as stopped:
        main(["sweep", "--arch", "Tiny", "--dataset", "remote", "--seeds", "2", "--dry-run"])
    assert stopped.value.code == 0
    assert "2 new" in capsys.readouterr().out
    assert loads == []
