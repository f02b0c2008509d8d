"""Reading the CPU, memory and GPU use of this process and its descendants."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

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


class _Gpu(NamedTuple):
    handle: Any
    uuid: str
    model: str


def _find_gpus() -> dict[int, _Gpu]:
    """Ask the driver's management library, which creates no CUDA context, for each by index."""
    gpus = {}
    if pynvml is not None:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            for index in range(pynvml.nvmlDeviceGetCount()):
                with contextlib.suppress(pynvml.NVMLError):
                    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                    uuid, model = pynvml.nvmlDeviceGetUUID(gpu), pynvml.nvmlDeviceGetName(gpu)
                    gpus[index] = _Gpu(gpu, uuid, model)
    return gpus


def _visible(gpus: dict[int, _Gpu]) -> list[Any]:
    """Return the handles of those that CUDA shows this process. The library ignores the setting."""
    if (setting := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [gpu.handle for gpu in gpus.values()]
    handles = (_named(name, gpus) for name in dict.fromkeys(map(str.strip, setting.split(","))))
    # CUDA too stops at the first name that fits no device.
    return list(itertools.takewhile(lambda handle: handle is not None, handles))


def _named(name: str, gpus: dict[int, _Gpu]) -> Any:
    if name.startswith("MIG-"):
        with contextlib.suppress(pynvml.NVMLError):
            return pynvml.nvmlDeviceGetHandleByUUID(name)
    if name.startswith("GPU-"):  # The start of a UUID is enough.
        found = [gpu.handle for gpu in gpus.values() if gpu.uuid.startswith(name)]
        return found[0] if len(found) == 1 else None
    # The library counts along the bus. Unless told to, CUDA puts the fastest model first.
    is_by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    is_same_order = is_by_bus or len({gpu.model for gpu in gpus.values()}) == 1
    is_known = is_same_order and name.isdecimal() and int(name) in gpus
    return gpus[int(name)].handle if is_known else None


def _users(handles: Iterable[Any]) -> list[tuple[Any, Any]]:
    """List the processes on some GPUs, each after its GPU."""
    users = []
    for gpu in handles:
        with contextlib.suppress(pynvml.NVMLError):
            users += [(gpu, user) for user in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
    return users


def _gpu_use(gpus: dict[int, _Gpu], pids: Collection[int]) -> dict[str, float]:
    everyone = _users(gpu.handle for gpu in gpus.values())
    ours = [(gpu, user) for gpu, user in everyone if user.pid in pids]
    if gpus and not ours and _has_started_cuda():
        # In a container the driver gives the host's process ids, which cannot be matched.
        visible = _users(_visible(gpus))
        ours = [(gpu, user) for gpu, user in visible if user.pid in pids] or visible
    use = {}
    if sizes := [user.usedGpuMemory for _, user in ours if user.usedGpuMemory is not None]:
        use["gpu_memory_mb"] = sum(sizes) / _MB
    if busy := {id(gpu): gpu for gpu, _ in ours}.values():
        with contextlib.suppress(pynvml.NVMLError):  # A MIG device has no such figure.
            percents = [pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu for gpu in busy]
            use["gpu_percent"] = sum(percents) / len(percents)
    return use


def _has_started_cuda() -> bool:
    # torch may be halfway through its import, on the main thread.
    is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return bool(is_initialized and is_initialized())
