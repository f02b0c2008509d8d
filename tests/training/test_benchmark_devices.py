"""`benchmark` counts the work that a call leaves queued on a device."""

from types import SimpleNamespace

import pytest
import torch

from skelly.training import benchmark, benchmarking


@pytest.mark.parametrize("kind", ["mps", "xpu", "cuda"])
def test_it_waits_for_a_device_that_the_first_timed_call_starts(monkeypatch, kind):
    clock = SimpleNamespace(now=0.0, queued=0.0, is_started=False)

    def work():
        clock.queued, clock.is_started = clock.queued + 2, True

    def synchronize():
        clock.now, clock.queued = clock.now + clock.queued, 0.0

    monkeypatch.setattr(benchmarking, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(getattr(torch, kind), "synchronize", synchronize)
    asked = (
        (torch.backends.mps, "is_available")
        if kind == "mps"
        else (getattr(torch, kind), "is_initialized")
    )
    monkeypatch.setattr(*asked, lambda: clock.is_started)
    assert benchmark(work, 2, warmup=0).times == [2, 2]
    if kind != "cuda":  # That is timed by events, once it has started.
        assert benchmark(work, 2, warmup=3).times == [2, 2]
