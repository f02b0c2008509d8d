"""Telling an ordinary call from one that is being recorded as a graph."""

from __future__ import annotations

from typing import Any

import torch

_jit: Any = torch.jit  # Its annotations leave out both functions.


def is_eager(input: torch.Tensor) -> bool:
    """Say whether a layer may take a short cut for this size, which a graph would keep for all."""
    if not _jit.is_scripting():  # TorchScript leaves out this branch, which it cannot compile.
        is_recorded = torch.compiler.is_compiling() or _jit.is_tracing()
        return not is_recorded and not isinstance(input, torch.fx.Proxy)
    return False
