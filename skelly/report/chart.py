"""Curves ready to be drawn, in a terminal or in a file, and the arithmetic on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    """A line, broken wherever `x` or `y` is NaN.

    Attributes:
        key: Its place in the plot's legend, which settles its colour and mark.
        spread: Half the height of the band around it.
    """

    key: int
    x: Floats
    y: Floats
    spread: Floats | None = None


@dataclass(frozen=True)
class Chart:
    """One metric's curves."""

    metric: str
    curves: list[Curve]


@dataclass(frozen=True)
class Plot:
    """Charts that share an x-axis and a legend. `notes` say what the picture cannot."""

    charts: list[Chart]
    legend: list[str]
    x_label: str
    log: bool
    notes: list[str]


def smoothed(values: Floats, weight: float) -> Floats:
    """Return the exponential moving average, unbiased at its start. Gaps stay gaps."""
    if not weight:
        return values
    import pandas as pd

    average = pd.Series(values).ewm(alpha=1 - weight, ignore_na=True).mean().to_numpy()
    return np.where(np.isnan(values), np.nan, average)


def pooled(curve: Curve) -> Curve:
    """Replace neighbours that share an x, as the steps of one epoch do, with their mean."""
    if not len(curve.x):
        return curve
    starts = np.flatnonzero(np.diff(curve.x, prepend=np.nan))
    means = np.add.reduceat(curve.y, starts) / np.diff(starts, append=len(curve.x))
    return Curve(curve.key, curve.x[starts], means)


def averaged(key: int, curves: Sequence[Curve]) -> Curve:
    """Return the mean and sample deviation, at each x, of the curves that have a value there."""
    grid = np.unique(np.concatenate([curve.x for curve in curves]))
    grid = grid[~np.isnan(grid)]
    count, mean, squares = np.zeros((3, len(grid)))
    # Welford's update, so that memory does not grow with the number of curves.
    for curve in curves:
        values = _resampled(curve, grid)
        known = ~np.isnan(values)
        count += known
        step = np.where(known, values - mean, 0)
        mean += step / np.maximum(count, 1)
        squares += np.where(known, step * (values - mean), 0)
    spread = np.sqrt(squares / np.maximum(count - 1, 1))
    return Curve(key, grid, np.where(count > 0, mean, np.nan), np.where(count > 1, spread, np.nan))


def _resampled(curve: Curve, grid: Floats) -> Floats:
    """Interpolate, after merging the values that share an x."""
    placed = ~np.isnan(curve.x)
    if not placed.any():
        return np.full(len(grid), np.nan)
    x, slots = np.unique(curve.x[placed], return_inverse=True)
    y = np.bincount(slots, curve.y[placed]) / np.bincount(slots)
    return np.asarray(np.interp(grid, x, y, left=np.nan, right=np.nan))
