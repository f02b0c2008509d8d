"""Timing a function fairly, on a GPU too."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch

from skelly.training.checks import require_count


class Timing(NamedTuple):
    """What `benchmark` measured, in seconds per call.

    Attributes:
        mean: The mean.
        std: The sample standard deviation, or NaN for one call.
        times: Each call's time.
    """

    mean: float
    std: float
    times: list[float]


def benchmark(fn: Callable[[], object], repeats: int = 10, *, warmup: int = 2) -> Timing:
    """Time `repeats` calls of `fn`, after `warmup` calls that fill caches and compile kernels.

    Once CUDA is in use, calls are timed by events on the current stream, since a call returns
    before the GPU has done its work. Apple's and Intel's GPUs are waited for around each call.
    """
    require_count("repeats", repeats)
    require_count("warmup", warmup, minimum=0)
    for _ in range(warmup):
        fn()
    measure = _on_gpu if torch.cuda.is_initialized() else _on_host
    times = [measure(fn) for _ in range(repeats)]
    deviation = statistics.stdev(times) if repeats > 1 else float("nan")
    return Timing(statistics.fmean(times), deviation, times)


def _on_host(fn: Callable[[], object]) -> float:
    _wait_for_devices()
    start = time.perf_counter()
    fn()
    returned = time.perf_counter()
    # Even asking would double the time of a very short call on the CPU.
    return (time.perf_counter() if _wait_for_devices() else returned) - start


def _wait_for_devices() -> bool:
    """Say if there was any. With no warm-up, the timed call may be the one that starts it."""
    devices: list[ModuleType] = [each for each in (torch.cuda, torch.xpu) if each.is_initialized()]
    if torch.backends.mps.is_available():  # It does not tell whether it is in use.
        devices.append(torch.mps)
    for device in devices:
        device.synchronize()
    return bool(devices)


def _on_gpu(fn: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    start.record()
    fn()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000
