"""Averages of values that arrive one batch at a time."""

from __future__ import annotations

import math

import torch
from torch import Tensor


class Mean:
    """A weighted mean. Tensors are summed on their device and read only by `compute`."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._total: Tensor | float = 0.0
        self._count = 0

    def update(self, value: Tensor | float, n: int = 1) -> None:
        """Count `value` as the mean of `n` samples."""
        if isinstance(value, Tensor):
            # A float32 sum stops growing at 2**24. Apple's GPUs have nothing wider.
            value = value.detach().to(torch.float32 if value.is_mps else torch.float64)
        self._total = self._total + value * n
        self._count += n

    def compute(self) -> float:
        """Return the mean so far, or NaN before the first update."""
        return float(self._total) / self._count if self._count else math.nan


class AverageMeter:
    """The meter of older scripts: `val`, `avg`, `sum` and `count`, as plain numbers.

    Reading a tensor waits for its device, which `Mean` avoids.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.val = self.avg = self.sum = 0.0
        self.count = 0

    def update(self, val: Tensor | float, n: int = 1) -> None:
        self.val = float(val.detach() if isinstance(val, Tensor) else val)
        self.sum += self.val * n
        self.count += n
        self.avg = self.sum / self.count if self.count else 0.0
