"""Telling an ordinary call from one that is being recorded as a graph."""

from __future__ import annotations

import torch


def _never() -> bool:
    return False


# TorchScript is being taken out of torch piece by piece, and what is gone records nothing.
_jit = getattr(torch, "jit", None)
_is_scripting = getattr(_jit, "is_scripting", _never)
_is_tracing = getattr(_jit, "is_tracing", _never)


def is_eager(input: torch.Tensor) -> bool:
    """Say whether a layer may take a short cut for this size, which a graph would keep for all."""
    if not _is_scripting():  # TorchScript leaves out this branch, which it cannot compile.
        is_recorded = torch.compiler.is_compiling() or _is_tracing()
        return not is_recorded and not isinstance(input, torch.fx.Proxy)
    return False
