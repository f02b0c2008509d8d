"""Averages of values that arrive one batch at a time."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from skelly.base.text import brief
from skelly.base.values import check_whole, unwrapped
from skelly.errors import SkellyError
from skelly.training.checks import require_amount
from skelly.training.ranks import Totals, sum_over_ranks

Scalar = Tensor | float

_PLAIN = (float, int)  # Quicker to test for than Tensor, and this runs several times a step.


def scalar(value: Scalar) -> Scalar:
    """Return a plain number where reading is free, and else a bare tensor on its device."""
    if type(value) is float:
        return value
    if not isinstance(value, Tensor):
        try:
            return float(value)
        except (TypeError, ValueError):
            raise SkellyError(f"Only a number can be averaged, not {brief(value)}.") from None
    if value.numel() != 1:
        raise SkellyError(
            f"Only one number can be averaged, not shape {tuple(value.shape)}. Give its mean."
        )
    if type(value) is not Tensor and hasattr(value, "to_local"):
        check_whole(value)
        return scalar(value.to_local())
    return float(value.item()) if value.is_cpu else value.detach().reshape(())


def scalar_if_any(value: Scalar) -> Scalar | None:
    """Do as `scalar` does, but return None for NumPy's, pandas' or pyarrow's missing value."""
    # None itself is refused: it comes from a function that forgot to return.
    if type(value) is float or isinstance(value, Tensor) or value is None:
        return scalar(value)
    return None if (plain := unwrapped(value)) is None else scalar(plain)


def ratio(totals: Totals) -> float:
    """Divide, with NaN where nothing was counted."""
    return totals[0] / totals[1] if totals[1] else math.nan


class Tally:
    """A sum, kept on the device that it came from, and a count to divide it by."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every update."""
        self._total: Scalar = 0.0
        self._count: float = 0

    def compute(self, *, over_ranks: bool = False) -> float:
        """Return the value since the last `reset`, or NaN before the first update.

        Args:
            over_ranks: Count the updates of all ranks. Every rank must then make this call.
        """
        return ratio(sum_over_ranks([self._totals()])[0] if over_ranks else self._totals())

    def _totals(self) -> Totals:
        return float(self._total), self._count

    def _add(self, value: Scalar, times: float, count: float) -> None:
        if isinstance(value, _PLAIN):
            self._total = self._total + value * times
        elif isinstance(self._total, Tensor):
            self._total = self._total.add(value, alpha=times)
        else:
            # A float32 sum stops growing at 2**24. Apple's GPUs have nothing wider.
            wide = value.to(torch.float32 if value.is_mps else torch.float64)
            self._total = wide * times + self._total
        self._count += count


class Mean(Tally):
    """A weighted mean. Tensors are summed on their device and read only by `compute`."""

    def update(self, value: Scalar, n: int = 1) -> None:
        """Count `value` as the mean of `n` samples."""
        # The mean of no samples is NaN.
        if n and (number := scalar_if_any(value)) is not None:
            self._add(number, n, n)


class RunningAverage(Tally):
    """An exponential moving average that starts at the first value, and stays on its device.

    Args:
        alpha: How much of the old average each update keeps.
    """

    def __init__(self, alpha: float = 0.98) -> None:
        require_amount("alpha", alpha)
        if alpha >= 1:
            raise SkellyError(f"alpha must be below 1, not {alpha}: the average would never move.")
        self._alpha = alpha
        super().__init__()

    def update(self, value: Scalar, n: int = 1) -> None:
        """Move towards `value`, the mean of `n` samples. A larger batch pulls harder."""
        if not n or (number := scalar_if_any(value)) is None:
            return
        weight = n * (1 - self._alpha) if self._count else n
        self._total = self._total * self._alpha
        self._count *= self._alpha
        self._add(number, weight, weight)


class AverageMeter:
    """The meter of older scripts: `val`, `avg`, `sum` and `count`, as plain numbers.

    Reading a tensor waits for its device, which `Mean` avoids.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every update."""
        self.val = self.avg = self.sum = 0.0
        self.count = 0

    def update(self, val: Tensor | float, n: int = 1) -> None:
        """Count `val` as the mean of `n` samples."""
        if (number := scalar_if_any(val)) is None:
            return
        self.val = float(number)
        self.sum += self.val * n
        self.count += n
        self.avg = self.sum / self.count if self.count else 0.0
