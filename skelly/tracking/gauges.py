"""Reading the CPU, memory and GPU use of this process and its descendants."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Collection
from typing import Any

import psutil

from skelly.folder.liveness import may_have_children

try:
    import pynvml
except ImportError:
    pynvml = None

_MB = 1e6


class Gauges:
    """Each reading gives the mean CPU use since the one before, and the rest as it is now."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._gpus = _find_gpus()
        self._cpu_s, self._read_at = _cpu_seconds(self._family()), time.monotonic()

    def read(self) -> dict[str, float]:
        """Return the columns of a sample, other than its time."""
        family = self._family()
        cpu_s, now = _cpu_seconds(family), time.monotonic()
        # A descendant that is orphaned takes its time with it.
        share = max(cpu_s - self._cpu_s, 0) / max(now - self._read_at, 1e-3)
        self._cpu_s, self._read_at = cpu_s, now
        return {
            "cpu_percent": 100 * share,
            "memory_mb": _memory_bytes(family) / _MB,
            **_gpu_use(self._gpus, {process.pid for process in family}),
        }

    def _family(self) -> list[psutil.Process]:
        # psutil finds descendants by reading about every process of the machine.
        descendants = self._process.children(recursive=True) if may_have_children() else []
        return [self._process, *descendants]


def _cpu_seconds(family: list[psutil.Process]) -> float:
    total = 0.0
    for process in family:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            # The time of a child that has ended moves to its parent's account.
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _memory_bytes(family: list[psutil.Process]) -> int:
    # Forked workers share most of their pages. Counting those once is slower, so only then.
    is_shared = psutil.LINUX and len(family) > 1
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss if is_shared else process.memory_info().rss
    return total


def _find_gpus() -> list[Any]:
    """Ask the driver's management library, which creates no CUDA context."""
    gpus = []
    if pynvml is not None:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            for index in range(pynvml.nvmlDeviceGetCount()):
                with contextlib.suppress(pynvml.NVMLError):
                    gpus.append(pynvml.nvmlDeviceGetHandleByIndex(index))
    return gpus


def _gpu_use(gpus: list[Any], pids: Collection[int]) -> dict[str, float]:
    users = []
    for gpu in gpus:
        with contextlib.suppress(pynvml.NVMLError):
            users += [(gpu, user) for user in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
    ours = [(gpu, user) for gpu, user in users if user.pid in pids]
    if not ours and _has_started_cuda():
        # In a container the driver gives the host's process ids, which cannot be matched.
        ours = users
    use = {}
    if sizes := [user.usedGpuMemory for _, user in ours if user.usedGpuMemory is not None]:
        use["gpu_memory_mb"] = sum(sizes) / _MB
    if busy := [gpu for gpu in gpus if any(gpu is used for used, _ in ours)]:
        with contextlib.suppress(pynvml.NVMLError):
            percents = [pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu for gpu in busy]
            use["gpu_percent"] = sum(percents) / len(percents)
    return use


def _has_started_cuda() -> bool:
    # torch may be halfway through its import, on the main thread.
    is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return bool(is_initialized and is_initialized())
