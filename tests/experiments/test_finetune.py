import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import skelly
from skelly.models import add_model, build_model

from ..docs.manual import commands
from ..docs.shell import status_of

SCRIPT, README = "finetune/train.py", "experiments/finetune/README.md"
SMALL = "--image_size 16 --batch_size 12"


@pytest.fixture(autouse=True)
def fresh_sources():
    """The script's neighbour keeps the download function that it imported."""
    yield
    sys.modules.pop("sources", None)


@pytest.fixture
def hub(monkeypatch):
    """A folder that stands in for every repository on the Hub, with a small network in it."""
    folder = Path("hub")
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"architecture": "shufflenet_v2_x0_5"}))
    weights = build_model("shufflenet_v2_x0_5", num_classes=1000).state_dict()
    save_file(weights, folder / "model.safetensors")
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, file: (folder / file).resolve(strict=True)
    )
    return weights


@pytest.fixture
def earlier():
    """A project whose best checkpoint, of five classes, is not its last. Returns those weights."""

    def build(num_classes):
        body = [nn.Flatten(), nn.Linear(3 * 16 * 16, 16), nn.Dropout(0.1)]
        return nn.Sequential(*body, nn.Linear(16, num_classes))

    add_model("Small", build)
    models = [build(5), build(5)]
    with skelly.trial("earlier", {"arch": "Small"}):
        for step, model in enumerate(models):
            skelly.metric(iteration=step, val_acc=0.9 - step / 10)
            skelly.save_checkpoint({"model": model}, iteration=step, monitor="val_acc")
    return models[0].state_dict()


def saved(project="runs/finetune"):
    return torch.load(skelly.Project(project).trial("last").checkpoints[-1].path, weights_only=True)


def board_of(trial):
    return EventAccumulator(str(trial.dir / "tensorboard")).Reload()


def test_it_learns_and_tensorboard_has_what_the_trial_has(experiment, images, earlier):
    assert experiment(SCRIPT, f"{SMALL} --from_project earlier --epochs 3") == 0
    proj = skelly.Project("runs/finetune")
    assert proj.best("val_acc").value > 0.9
    rows, board = proj.metrics(), board_of(proj.trial("last"))
    assert rows["iteration"].tolist() == [6, 13, 20]
    for split in ("train", "val"):
        for name in ("loss", "acc", "confidence", "img/s"):
            events = board.Scalars(f"{split}/{name}")
            assert [event.step for event in events] == [7, 14, 21]
            assert [event.value for event in events] == pytest.approx(list(rows[f"{split}_{name}"]))
    assert [event.step for event in board.Scalars("train_batch/loss")] == [0, 5, 10, 15, 20]
    last = saved()
    assert last["classes"] == ["0", "1", "2"]
    rates = [(group["initial_lr"], group["lr"]) for group in last["optimizer"]["param_groups"]]
    assert rates == [(0.001, 0), (0.01, 0)]


@pytest.mark.parametrize("scratch", ["", "--scratch"])
def test_it_starts_from_a_trials_best_weights(experiment, images, earlier, scratch):
    assert experiment(SCRIPT, f"{SMALL} --from_project earlier --epochs 1 --lr 0 {scratch}") == 0
    weights = saved()["model"]
    assert torch.equal(weights["1.weight"], earlier["1.weight"]) == (not scratch)
    assert weights["3.weight"].shape == (3, 16)
    params = skelly.Project("runs/finetune").trial("last").params
    assert params["checkpoint"] == str(skelly.Project("earlier").best().checkpoint)
    assert params["pretrained"] is None


def test_it_starts_from_the_hubs_weights(experiment, images, hub):
    assert experiment(SCRIPT, "--image_size 16 --batch_size 84 --epochs 1 --lr 0") == 0
    weights = saved()["model"]
    body = [name for name in hub if name.endswith("weight") and name != "fc.weight"]
    assert len(body) > 100
    assert all(torch.equal(weights[name], hub[name]) for name in body)
    assert weights["fc.weight"].shape == (3, 1024)


def test_a_resumed_run_ends_where_an_unbroken_one_does(experiment, images, earlier, monkeypatch):
    flags, save = f"{SMALL} --from_project earlier", skelly.save_checkpoint

    def stop_in_the_second_epoch(state, *, iteration, **options):
        if iteration > 6:
            raise KeyboardInterrupt
        save(state, iteration=iteration, **options)

    with monkeypatch.context() as patch:
        patch.setattr(skelly, "save_checkpoint", stop_in_the_second_epoch)
        with pytest.raises(KeyboardInterrupt):
            experiment(SCRIPT, flags)
    assert experiment(SCRIPT, "--resume last") == experiment(SCRIPT, f"{flags} --project one") == 0
    torch.testing.assert_close(saved()["model"], saved("one")["model"], rtol=0, atol=0)
    board = board_of(skelly.Project("runs/finetune").trial("last"))
    assert [event.step for event in board.Scalars("val/acc")] == [7, 14]


@pytest.mark.parametrize(
    ("damage", "flags", "named"),
    [
        (lambda: shutil.rmtree("data"), "", "digits_folder.py"),
        (lambda: shutil.rmtree("data/digits/val/0"), "", "classes ['0']"),
        (lambda: shutil.rmtree("hub"), "", "timm/resnet18.a1_in1k"),
        (lambda: save_file({"stem": torch.ones(1)}, "hub/model.safetensors"), "", "does not fit"),
        (lambda: None, "--from_project nowhere", "nowhere"),
        (lambda: None, "--from_trial last", "needs --from_project"),
    ],
)
def test_a_mistake_leaves_no_trial(experiment, images, hub, damage, flags, named, capfd):
    damage()
    assert experiment(SCRIPT, flags) == 2
    assert named in capfd.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.system
def test_the_readmes_commands_run_with_the_real_pretrained_network():
    shrunk = {
        "skelly": "--epochs 1",
        f"experiments/{SCRIPT}": "--epochs 1 --image_size 32 --num_workers 0",
    }
    *on_cpu, on_gpu = [words for words in commands(README) if words[0] != "tensorboard"]
    on_gpu += ["--dataroot", "data/high", "--pretrained", "timm/resnet18.a1_in1k"]
    for words in [*on_cpu, on_gpu]:
        assert status_of(words + shrunk.get(words[words[0] == "python"], "").split()) == 0, words

    proj = skelly.Project("runs/finetune")
    first = proj.trials().iloc[0]
    assert (first["arch"], first["scratch"]) == ("torchvision:resnet18", False)
    assert first["val_acc.last"] > 0.5
    assert skelly.Project("runs/high").best("val_acc").value > 0.5
