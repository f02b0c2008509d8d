import json
import math
import pstats
from pathlib import Path

import pytest
import torch

import skelly
from skelly.training import benchmark, profile


@skelly.experiment
def train(steps: int = 30):
    weight = torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for _ in range(steps):
        weight.cos().sum().backward()
        optimizer.step()
        skelly.metric(loss=weight[0])


def test_the_flag_leaves_python_statistics_in_the_trial(capsys):
    skelly.execute(train, argv=["--profile", "cprofile"])
    trial = skelly.Project("proj").trial("last")
    assert "train" in pstats.Stats(str(trial.dir / "run.prof")).get_stats_profile().func_profiles
    assert "tottime" in capsys.readouterr().err
    assert "profile" not in trial.params


def test_the_torch_trace_holds_the_first_steps_and_training_goes_on(capsys):
    skelly.execute(train, argv=["--profile", "torch"])
    project = skelly.Project("proj")
    events = json.loads((project.trial("last").dir / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("name") == "aten::cos" for event in events) == 20
    assert "Self CPU" in capsys.readouterr().err
    assert len(project.metrics()) == 30


def test_a_failing_function_is_still_profiled():
    @profile(path="out.prof")
    def fail():
        raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert Path("out.prof").exists()


@pytest.mark.parametrize(
    ("arguments", "message"), [(["tourch"], "mean 'torch'"), (["torch", "no/x"], "create that")]
)
def test_bad_requests_are_refused_before_the_block_runs(arguments, message):
    with pytest.raises(skelly.SkellyError, match=message), profile(*arguments):
        pytest.fail("ran")


def test_benchmark_warms_up_and_summarises(monkeypatch):
    clock, costs = [0.0], iter([100, 1, 2, 3, 5])
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)

    def work():
        clock[0] += next(costs)

    assert benchmark(work, repeats=3, warmup=1) == (2, 1, [1, 2, 3])
    assert math.isnan(benchmark(work, repeats=1, warmup=0).std)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_benchmark_waits_for_the_gpu():
    matrix = torch.rand(4096, 4096, device="cuda")
    assert len(benchmark(lambda: matrix @ matrix, repeats=3).times) == 3
    assert torch.cuda.current_stream().query()
