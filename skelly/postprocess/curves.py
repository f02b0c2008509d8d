"""A metric's curve: its x-axis, its smoothing, its mean over seeds, and its thinning for a chart.

The dashboard's series.js does the same arithmetic in the browser, and one table of cases in
tests/dashboard/test_browser.py holds it to this module.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skelly.folder.forks import Parent
from skelly.index.arrays import read_curve
from skelly.index.queries import Reader

Floats = NDArray[np.float64]

# The axes that every trial has. Any other is a metric, which may stand still or turn back.
AXES = ("iteration", "time")
TIME = "logged_at"

# Squares of larger values overflow, and they are as good as infinite on any axis.
_LARGEST = 1e150


class Limits(NamedTuple):
    """The ends of an axis. One that is infinite is left to the values."""

    low: float = -np.inf
    high: float = np.inf

    def around(self, low: float, high: float) -> tuple[float, float]:
        """Return the ends for values that have these ends, and that may lie wholly outside."""
        if self.low > -np.inf:
            low, high = self.low, high if high > self.low else self.low + (abs(self.low) or 1)
        if self.high < np.inf:
            low, high = low if low < self.high else self.high - (abs(self.high) / 2 or 1), self.high
        return low, high


OPEN = Limits()


@dataclass(frozen=True)
class Curve:
    """A line, broken wherever `x` or `y` is NaN.

    Attributes:
        spread: Half the height of the band around it.
    """

    x: Floats
    y: Floats
    spread: Floats | None = None

    def is_drawn(self, *, log: bool) -> NDArray[np.bool_]:
        """Say of each point whether it has a place on a linear or a logarithmic y-axis."""
        return ~np.isnan(self.x) & (self.y > (0 if log else -np.inf))

    def within(self, x: Limits = OPEN, y: Limits = OPEN) -> Curve:
        """Return the part inside some limits, whose lines still reach the edges."""
        if x == y == OPEN:
            return self
        points = np.array([self.x, self.y, *([] if self.spread is None else [self.spread])])
        for along, (low, high) in enumerate((x, y)):
            for level in filter(np.isfinite, (low, high)):
                points = _split_at(level, along, points)
            points[1, (points[along] < low) | (points[along] > high)] = np.nan
        return Curve(np.clip(points[0], *x), *points[1:])

    def thinned(self, points: int) -> Curve:
        """Return about as many points, among them every spike."""
        kept = thin(self.y, points)
        return Curve(self.x[kept], self.y[kept], None if self.spread is None else self.spread[kept])


class Branch(NamedTuple):
    """The rows that a trial's curves draw: its own, after those of any trials that it forked from.

    Attributes:
        ancestors: Each with the iteration at which it was left, the root first.
    """

    reader: Reader
    trial_id: str
    ancestors: Sequence[Parent] = ()

    def read(self, name: str) -> tuple[NDArray[np.int64], Floats]:
        """Return iterations and values as logged, with times that run on from the first row."""
        x, y = self._read(self.trial_id, name)
        for trial_id, iteration in reversed(self.ancestors) if len(x) else ():
            earlier_x, earlier_y = self._read(trial_id, name)
            # Where the fork has logged an iteration itself, its own value stands.
            shown = (earlier_x <= iteration) & (earlier_x < x.min())
            if name == TIME:
                y = y + earlier_y[shown].max(initial=0.0)
            x, y = np.append(earlier_x[shown], x), np.append(earlier_y[shown], y)
        return x, y

    def _read(self, trial_id: str, name: str) -> tuple[NDArray[np.int64], Floats]:
        iterations, values = read_curve(self.reader, trial_id, name)
        return iterations, values - values[:1] if name == TIME else values


def trial_curve(rows: Branch, metric: str, x: str = "iteration", smooth: float = 0.0) -> Curve:
    """Return one trial's curve, which is empty if it never logged the metric.

    Args:
        x: "iteration", "time" or a metric. Along the last two, points stay as they were logged.
        smooth: The weight that a moving average gives to the past.
    """
    iterations, values = _read_drawable(rows, metric)
    if x == "iteration":
        order = _ascending(iterations)
        return Curve(iterations[order].astype(float), smoothed(values[order], smooth))
    axis = _read_drawable(rows, TIME if x == "time" else x)
    curve = Curve(_matched(iterations, *axis), smoothed(values, smooth))
    return curve if x in AXES else pooled(curve)


def excerpt(
    rows: Branch,
    metric: str,
    points: int,
    span: tuple[float, float] = (-np.inf, np.inf),
) -> dict[str, Any] | None:
    """Return a metric by ascending iteration, thinned within `span`, or None if never logged.

    If it was logged in another order, `order` has each point's place in that one.
    """
    x, y = rows.read(metric)
    if not len(x):
        return None
    order = _ascending(x)
    x, y = x[order], (np.round(y, 3) if metric == TIME else y)[order]
    # One point past each end, so that the line reaches the chart's edges.
    start = max(0, int(x.searchsorted(span[0])) - 1)
    kept = start + thin(y[start : x.searchsorted(span[1], "right") + 1], points)
    found = {"x": x[kept], "y": y[kept], "total": len(x)}
    return found if isinstance(order, slice) else found | {"order": order[kept]}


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
    return Curve(curve.x[starts], means)


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """Return the mean and sample deviation of some curves, wherever all of them have a value.

    A mean of those that remain would jump as each one ended, though none of them had moved.
    """
    xs = [curve.x[~np.isnan(curve.x)] for curve in curves]
    grid = np.unique(np.concatenate(xs))
    first, last = max(x.min(initial=np.inf) for x in xs), min(x.max(initial=-np.inf) for x in xs)
    grid = grid[(first <= grid) & (grid <= last)]
    mean, squares = np.zeros((2, len(grid)))
    # Welford's update, so that memory does not grow with the number of curves.
    for count, curve in enumerate(curves, start=1):
        values = _resampled(curve, grid)
        step = values - mean
        mean += step / count
        squares += step * (values - mean)
    return Curve(grid, mean, np.sqrt(squares / (len(curves) - 1)) if len(curves) > 1 else None)


def _split_at(level: float, along: int, points: Floats) -> Floats:
    """Add a point wherever one of the rows of `points` crosses a level."""
    above = points[along] - level
    at = np.flatnonzero(np.sign(above[:-1]) * np.sign(above[1:]) < 0)
    share = above[at] / (above[at] - above[at + 1])
    added = points[:, at] + share * (points[:, at + 1] - points[:, at])
    added[along] = level
    return np.insert(points, at + 1, added, axis=1)


def thin(values: Floats, points: int) -> NDArray[np.intp]:
    """Return about `points` ascending indices: both ends, and each bucket's lowest and highest.

    So a spike survives however far a curve is thinned, and so does a bucket with no finite value.
    """
    count = len(values)
    if count <= points:
        return np.arange(count)
    size = -(-count // max(1, (points - 2) // 2))
    buckets = np.pad(values, (0, -count % size), mode="edge").reshape(-1, size)
    finite = np.isfinite(buckets)
    starts = np.arange(len(buckets)) * size
    lowest = starts + np.where(finite, buckets, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, buckets, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, count - 1], lowest, highest]))


def _read_drawable(rows: Branch, name: str) -> tuple[NDArray[np.int64], Floats]:
    iterations, values = rows.read(name)
    values[(values > _LARGEST) | (values < -_LARGEST)] = np.nan
    return iterations, values


def _ascending(iterations: NDArray[np.int64]) -> slice | NDArray[np.intp]:
    """Return the index that sorts iterations, which copies nothing if they are in order."""
    is_sorted = (iterations[:-1] <= iterations[1:]).all()
    return slice(None) if is_sorted else np.argsort(iterations, kind="stable")


def _matched(iterations: NDArray[np.int64], at: NDArray[np.int64], axis: Floats) -> Floats:
    """Return an axis' values at some iterations: row for row if they are its own."""
    if np.array_equal(at, iterations):
        return axis
    order = _ascending(at)
    return _interpolated(iterations, at[order], axis[order])


def _resampled(curve: Curve, grid: Floats) -> Floats:
    """Interpolate, after merging the values that share an x."""
    placed = ~np.isnan(curve.x)
    x, slots = np.unique(curve.x[placed], return_inverse=True)
    return _interpolated(grid, x, np.bincount(slots, curve.y[placed]) / np.bincount(slots))


def _interpolated(positions: NDArray[Any], x: NDArray[Any], y: Floats) -> Floats:
    """A curve is never extended: it has no value before its first x or after its last."""
    if not len(x):
        return np.full(len(positions), np.nan)
    return np.asarray(np.interp(positions, x, y, left=np.nan, right=np.nan))
