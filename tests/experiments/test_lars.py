import runpy
import sys
from pathlib import Path

import pytest
from torch import nn

import skelly
from skelly.models import add_model

LARS = Path(__file__).parents[2] / "experiments" / "lars"


@pytest.fixture
def run(monkeypatch):
    add_model("Linear", lambda **_: nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 10)))

    def run_script(*flags):
        monkeypatch.setattr(sys, "argv", [str(LARS / "train.py"), "--arch", "Linear", *flags])
        runpy.run_path(sys.argv[0], run_name="__main__")

    return run_script


def test_the_cifar_recipe_logs_its_metrics_and_names_the_best_checkpoint(run, capfd):
    run("--config", str(LARS / "cifar10.yaml"), "--dataset", "digits", "--epochs", "3")
    proj = skelly.Project("proj")
    counts = proj.metrics().count()
    assert counts["num_params"] == 1
    assert counts[["cur_train_loss", "cur_train_acc"]].tolist() == [6, 6]
    means = [f"avg_{split}_{name}" for split in ("train", "test") for name in ("loss", "acc")]
    assert counts[means].tolist() == [3, 3, 3, 3]

    best = proj.best("avg_test_acc")
    assert best.params["batch_size"] == 1024
    assert best.checkpoint.is_file()
    printed = capfd.readouterr().out
    assert f"Best trial: {best.trial_id}" in printed
    assert f"Checkpoint: {best.checkpoint}" in printed
    assert Path("proj/project.parquet").is_file()


@pytest.mark.parametrize("flags", ["--arch VGG99", "--epochs 0", "--warmup 1", "--lr -1"])
def test_a_bad_flag_leaves_no_trial(run, flags, capfd):
    with pytest.raises(SystemExit) as stop:
        run(*flags.split())
    assert stop.value.code
    assert flags.split()[1] in capfd.readouterr().err
    assert not Path("proj").exists()
