"""Finding this machine's GPUs, NVIDIA's or AMD's, and showing a job only its own."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_CUDA, _HIP, _ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_RENDER_DEVICES = Path("/dev/dri")


class Gpus(NamedTuple):
    """The GPUs that a sweep may share out.

    Attributes:
        showing: Returns the variables that show a job just some of them.
    """

    names: list[str]
    showing: Callable[[Sequence[str]], dict[str, str]]


def visible_gpus() -> Gpus:
    """List the GPUs without loading CUDA or ROCm.

    The hardware says whose they are, since Slurm sets both makers' variables. Beside NVIDIA's
    cards, an AMD GPU is most likely the one in the processor.
    """
    if (count := _amd_count()) and not _nvidia_gpus():
        # ROCm's runtime applies its variable first, and HIP numbers what is left from 0.
        if (allowed := _listed(_ROCR)) is not None:
            count = len(allowed)
        chosen = _listed(_HIP if _HIP in os.environ else _CUDA)
        return Gpus(list(map(str, range(count))) if chosen is None else chosen, _for_amd)
    chosen = _listed(_CUDA)
    return Gpus(_nvidia_gpus() if chosen is None else chosen, _for_nvidia)


def _for_nvidia(names: Sequence[str]) -> dict[str, str]:
    return {_CUDA: ",".join(names)}


def _for_amd(names: Sequence[str]) -> dict[str, str]:
    """HIP reads either variable, and may take an empty one for one that is not set."""
    return dict.fromkeys((_HIP, _CUDA), ",".join(names) or "-1")


def _listed(variable: str) -> list[str] | None:
    if variable not in os.environ:
        return None
    names = filter(None, map(str.strip, os.environ[variable].split(",")))
    return list(itertools.takewhile(lambda name: name != "-1", names))


def _nvidia_gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.split()


def _amd_count() -> int:
    """The driver lists processors too, and the GPUs that a container was not given."""
    count = 0
    for node in _AMD_NODES.glob("*/properties"):
        with contextlib.suppress(KeyError, OSError, ValueError):
            facts = dict(map(str.split, node.read_text().splitlines()))
            device = _RENDER_DEVICES / f"renderD{facts['drm_render_minor']}"
            count += int(facts["simd_count"]) > 0 and os.access(device, os.R_OK | os.W_OK)
    return count
