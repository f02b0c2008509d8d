"""The process and the machine, described without starting a program or touching a GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

import skelly
from skelly.base import secrets
from skelly.folder import liveness

_MAX_WORD_CHARS = 2_000
_VARIABLES = (
    "CONDA_DEFAULT_ENV",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "LSB_JOBID",
    "MKL_CBWR",
    "MKL_NUM_THREADS",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PBS_JOBID",
    "PYTHONHASHSEED",
    "PYTHONOPTIMIZE",
    "PYTHONPATH",
    "PYTORCH_CUDA_ALLOC_CONF",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_ARRAY_JOB_ID",
    "SLURM_ARRAY_TASK_ID",
    "SLURM_JOB_ID",
    "SLURM_JOB_NODELIST",
    "SLURM_JOB_PARTITION",
    "SLURM_RESTART_COUNT",
    "TF_DETERMINISTIC_OPS",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "WORLD_SIZE",
    "XLA_FLAGS",
)
_NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")


def describe_process(seed: int | None) -> dict[str, Any]:
    """Return the keys of a trial's provenance that do not change while it runs."""
    words = secrets.masked_argv(sys.orig_argv)
    return {
        "command": [w if len(w) <= _MAX_WORD_CHARS else f"{w[:_MAX_WORD_CHARS]}..." for w in words],
        "cwd": working_folder(),
        "python": sys.version.split()[0],
        "platform": _platform(),
        "host": liveness.this_process()["host"],
        "cpu_count": os.cpu_count(),
        "gpus": gpu_names(),
        "seed": seed,
        "skelly": skelly.__version__,
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
    }


def working_folder() -> str | None:
    """Return the current folder, or None if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return None


def _platform() -> str:
    if not hasattr(os, "uname"):
        import platform

        return f"{platform.system()}-{platform.version()}-{platform.machine()}"
    system = os.uname()
    return f"{system.sysname}-{system.release}-{system.machine}"


def gpu_names() -> list[str]:
    """Name the machine's GPUs, or those that the script has already opened through torch."""
    if names := _driver_gpus(_NVIDIA_GPUS):
        return list(names)
    # AMD cards, Windows and some containers have no such listing.
    cuda = sys.modules.get("torch.cuda")
    with contextlib.suppress(AttributeError, RuntimeError):  # Half imported, or a failed device.
        if cuda is not None and cuda.is_initialized():
            return [cuda.get_device_name(number) for number in range(cuda.device_count())]
    return []


@functools.cache
def _driver_gpus(listing: Path) -> tuple[str, ...]:
    names = []
    with contextlib.suppress(OSError):
        for card in sorted(listing.iterdir()):
            lines = (card / "information").read_text(errors="replace").splitlines()
            names += [line.partition(":")[2].strip() for line in lines if line.startswith("Model:")]
    return tuple(names)
