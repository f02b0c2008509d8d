import pstats
from pathlib import Path

import pytest
import torch
from sklearn.metrics import accuracy_score, log_loss, top_k_accuracy_score

import skelly
from skelly.training import Accuracy

SCRIPT = "online_metrics/train.py"


def test_the_means_are_those_of_the_profiled_steps(experiment, monkeypatch):
    seen, update = [], Accuracy.update

    def watched(self, output, target):
        seen.append((output.detach(), target))
        return update(self, output, target)

    monkeypatch.setattr(Accuracy, "update", watched)
    # Two steps make an epoch, so the loader has to start again.
    flags = "--arch MLP --dataset fake:8 --batch_size 300 --steps 3 --warmup_steps 1 --top_k 3"
    assert experiment(SCRIPT, flags) == 0
    rows = skelly.Project("runs/online_metrics").metrics(["acc", "top_k_acc", "loss"])
    assert rows["iteration"].tolist() == [0, 1, 2]
    output, target = (torch.cat(column) for column in zip(*seen[1:], strict=True))
    last = rows.iloc[-1]
    assert last["acc"] == pytest.approx(accuracy_score(target, output.argmax(1)))
    assert last["top_k_acc"] == pytest.approx(top_k_accuracy_score(target, output, k=3))
    assert last["loss"] == pytest.approx(log_loss(target, output.double().softmax(1)))


def test_the_share_comes_from_a_profile_of_resnet34(experiment, capfd):
    assert experiment(SCRIPT, "--batch_size 2 --dataset fake:32 --steps 2 --warmup_steps 0") == 0
    proj = skelly.Project("runs/online_metrics")
    entries = pstats.Stats(str(proj.trial("last").dir / "steps.prof")).stats.items()
    ours = {name: entry for (file, _, name), entry in entries if file.endswith(SCRIPT)}
    convolutions = [entry[0] for (_, _, name), entry in entries if "torch.conv2d" in name]
    assert (convolutions, ours["metrics"][0]) == ([2 * 36], 2)

    share = ours["metrics"][3] / ours["run"][3]
    shares = proj.metrics().filter(like="time_share.").iloc[-1]
    assert shares["time_share.metrics"] == share
    assert 0 < share < shares.sum() <= 1
    assert f"The metrics take {share:.3%} of the time." in capfd.readouterr().out


@pytest.mark.parametrize("flags", ["--top_k 11", "--steps 0", "--arch VGG99", "--dataset fak"])
def test_a_bad_flag_leaves_no_trial(experiment, flags, capfd):
    assert experiment(SCRIPT, flags) == 2
    assert flags.split()[1] in capfd.readouterr().err
    assert not Path("runs").exists()
