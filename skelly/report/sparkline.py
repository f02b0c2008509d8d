"""A metric's curve in a few characters."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise

_BLOCKS = "▁▂▃▄▅▆▇█"
_ASCII = "_.-~^"
_NOT_FINITE = "!"


def sparkline(values: Iterable[object], width: int, unicode: bool = True) -> str:
    """Draw the means of up to `width` equal stretches, each curve on its own scale.

    A stretch that holds NaN or an infinity is drawn as `!`. Text is skipped.
    """
    numbers = [_as_float(value) for value in values if isinstance(value, int | float)]
    if not numbers:
        return ""
    count = min(width, len(numbers))
    edges = [len(numbers) * index // count for index in range(count + 1)]
    # Halved, and divided before summing, so that nothing overflows near the largest float.
    means = [
        sum(number / (2 * (end - start)) for number in numbers[start:end])
        for start, end in pairwise(edges)
    ]
    finite = [mean for mean in means if math.isfinite(mean)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    levels = _BLOCKS if unicode else _ASCII

    def draw(mean: float) -> str:
        if not math.isfinite(mean):
            return _NOT_FINITE
        height = 0.5 if math.isclose(low, high) else (mean - low) / (high - low)
        return levels[int(height * (len(levels) - 1) + 0.49)]

    return "".join(map(draw, means))


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf
