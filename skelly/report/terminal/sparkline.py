"""A metric's curve in a few characters."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise

_BLOCKS = "▁▂▃▄▅▆▇█"
_ASCII = "_.-~^"
_NOT_FINITE = "!"


def sparkline(batches: Iterable[Sequence[object]], width: int, unicode: bool = True) -> str:
    """Draw the means of up to `width` equal stretches, each curve on its own scale.

    A stretch that holds NaN or an infinity is drawn as `!`. Text is skipped.
    """
    numbers = array("d")
    for values in batches:
        if isinstance(values, array):
            numbers += values if values.typecode == "d" else array("d", values)
        else:
            numbers.extend(_as_float(value) for value in values if isinstance(value, int | float))
    if not numbers:
        return ""
    count = min(width, len(numbers))
    edges = [len(numbers) * index // count for index in range(count + 1)]
    means = [_half_mean(numbers[start:end]) for start, end in pairwise(edges)]
    finite = [mean for mean in means if math.isfinite(mean)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    levels = _BLOCKS if unicode else _ASCII

    def draw(mean: float) -> str:
        if not math.isfinite(mean):
            return _NOT_FINITE
        height = 0.5 if math.isclose(low, high) else (mean - low) / (high - low)
        return levels[int(height * (len(levels) - 1) + 0.49)]

    return "".join(map(draw, means))


def _half_mean(numbers: Sequence[float]) -> float:
    """Halved, so that the difference of two does not overflow near the largest float."""
    divisor = 2 * len(numbers)
    total = sum(numbers)
    return sum(number / divisor for number in numbers) if math.isinf(total) else total / divisor


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf
