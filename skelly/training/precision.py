"""Mixed precision: which type a pass computes in, and the loss scaling that float16 needs."""

from __future__ import annotations

import weakref

import torch
from torch.amp.grad_scaler import GradScaler
from torch.optim import Optimizer

from skelly.base.text import brief
from skelly.errors import SkellyError

Amp = bool | str | torch.dtype | None

# A scale takes many steps to settle, so it outlives the pass for callers who hold no scaler.
_scalers: weakref.WeakKeyDictionary[Optimizer, GradScaler] = weakref.WeakKeyDictionary()


def amp_dtype(amp: Amp, device: torch.device) -> torch.dtype | None:
    """Return the type to autocast to, or None for full precision."""
    if amp is None or amp is False:
        return None
    if amp is True:
        only_half = device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        return torch.float16 if only_half else torch.bfloat16
    if amp in ("bfloat16", torch.bfloat16):
        return torch.bfloat16
    if amp in ("float16", torch.float16):
        return torch.float16
    raise SkellyError(f"amp must be 'bfloat16', 'float16', True or False, not {brief(amp)}.")


def build_scaler(amp: Amp, device: torch.device | str) -> GradScaler:
    """Return a scaler to give to `pass_epoch` and to checkpoint. It is idle except in float16.

    Args:
        amp: As `pass_epoch` takes it.
        device: Where the model trains.
    """
    device = torch.device(device)
    return GradScaler(device.type, enabled=amp_dtype(amp, device) is torch.float16)


def choose_scaler(
    given: GradScaler | None, dtype: torch.dtype | None, optimizer: Optimizer, device: torch.device
) -> GradScaler | None:
    """Return the scaler that a training pass must use, if any."""
    if given is not None:
        return given if given.is_enabled() else None
    if dtype is not torch.float16:
        return None
    if optimizer not in _scalers:
        _scalers[optimizer] = build_scaler(dtype, device)
    return _scalers[optimizer]
