import json
import runpy
from collections import Counter
from pathlib import Path

import pytest
import torch
from sklearn.metrics import accuracy_score

import skelly
from skelly.training import Accuracy

SCRIPT = "metric_cost/compare.py"
TASKS = ("binary", "multiclass", "multilabel")


@pytest.fixture
def module():
    return runpy.run_path(str(Path(__file__).parents[2] / "experiments" / SCRIPT))


def test_each_task_and_side_has_its_accuracy_times_and_trace(experiment, capfd):
    assert experiment(SCRIPT, "--epochs 1 --repeats 3 --batch_size 128") == 0
    proj, printed = skelly.Project("runs/metric_cost"), capfd.readouterr().out
    rows = proj.metrics()
    summary = rows.ffill().iloc[-1]
    for task in TASKS:
        assert 0 < summary[f"{task}.device.acc"] == summary[f"{task}.host.acc"] < 1
        for side in ("device", "host"):
            for name in (f"{task}.{side}.pass_time", f"{task}.{side}.metric_time"):
                times = rows[name].dropna()
                mean, std = summary[f"{name}_mean"], summary[f"{name}_std"]
                assert (3, mean, std) == pytest.approx((len(times), times.mean(), times.std()))
                assert f"{1000 * mean:.3f} ± {1000 * std:.3f}" in printed
            trace = json.loads((proj.trial("last").dir / f"trace-{task}-{side}.json").read_bytes())
            spans = Counter(event["name"] for event in trace["traceEvents"])
            assert (spans["forward"], spans["aten::conv2d"], spans["accuracy"]) == (3, 3 * 4, 3 + 1)


def test_accuracies_that_differ_fail_the_trial(experiment, monkeypatch, capfd):
    monkeypatch.setattr(Accuracy, "compute", lambda _: -1.0)
    assert experiment(SCRIPT, "--epochs 0 --repeats 2 --batch_size 512") == 1
    assert "binary accuracies differ" in capfd.readouterr().err
    assert skelly.Project("runs/metric_cost").trial("last").status == "failed"


@pytest.mark.parametrize("task", TASKS)
def test_the_host_side_is_right_and_is_the_only_one_to_read_a_batch(module, task):
    logits, _, target_of = module["TASKS"][task]
    torch.manual_seed(0)
    output, target = torch.randn(200, logits), target_of(torch.randint(10, (200,)))
    predicted = output.argmax(1) if task == "multiclass" else (output > 0).float()
    batches = list(zip(output.split(64), target.split(64), strict=True))
    host = module["HostAccuracy"](task)
    found = module["evaluate"](torch.nn.Identity(), batches, host)
    assert 0 < found == accuracy_score(target, predicted)

    # A tensor on the meta device has no values, so any read of it raises.
    Accuracy(task).update(output.to("meta"), target.to("meta"))
    with pytest.raises(NotImplementedError):
        host.update(output.to("meta"), target.to("meta"))


def test_one_repeat_has_no_deviation_and_leaves_no_trial(experiment, capfd):
    assert experiment(SCRIPT, "--repeats 1") == 2
    assert "--repeats must be 2 or more" in capfd.readouterr().err
    assert not Path("runs").exists()
