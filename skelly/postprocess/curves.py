"""A metric's curve: its x-axis, its smoothing and its mean over seeds, from all of its values.

`skelly plot`, `skelly watch` and the dashboard draw what this module computes. A report file has
only itself, so charts/arithmetic.js does the same, and tests/plugins/curve_cases.py holds the two
together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skelly.folder.forks import Parent
from skelly.folder.history import reopened_metrics
from skelly.folder.project_dir import ProjectDir
from skelly.index.arrays import read_series
from skelly.index.queries import Reader

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# The axes that every trial has. Any other is a metric, which may stand still or turn back.
AXES = ("iteration", "time")
TIME = "logged_at"
_OF_EVERY_ROW = ("iteration", TIME)

# Squares of larger values overflow, and they are as good as infinite on any axis.
_LARGEST = 1e150
# An ancestor's rows are numbered this far below those of the trial that forked from it.
_GENERATION = 2**32
_BLOCK = 32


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
        """Return about as many of its points, which at a picture's size look like all of them."""
        edges = [] if self.spread is None else [self.y - self.spread, self.y + self.spread]
        line = np.where(np.isnan(self.x), np.nan, self.y)
        kept = np.unique(np.concatenate([thin(values, points) for values in (line, *edges)]))
        return Curve(self.x[kept], self.y[kept], None if self.spread is None else self.spread[kept])


class Series(NamedTuple):
    """One name's values, in the order logged.

    Attributes:
        rows: Their rows' numbers, which are negative for those that a fork inherited.
    """

    rows: Integers
    iterations: Integers
    values: Floats

    def part(self, index: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Series:
        """Return some of the values."""
        return Series(self.rows[index], self.iterations[index], self.values[index])

    def by_iteration(self) -> Series:
        """Return the values by ascending iteration, and as logged within one."""
        if is_ascending(self.iterations):
            return self
        return self.part(np.argsort(self.iterations, kind="stable"))


class Branch(NamedTuple):
    """The rows that a trial's curves draw: its own, after those of any trials that it forked from.

    Attributes:
        ancestors: Each with the iteration at which it was left, the root first.
        project: Where to see which metrics `reopen` logged.
    """

    reader: Reader
    trial_id: str
    ancestors: Sequence[Parent] = ()
    project: ProjectDir | None = None

    def read(self, name: str, *, as_axis: bool = False) -> Series:
        """Return a metric, with NaN for what cannot be drawn. Times run on from the first row.

        Args:
            as_axis: Whether to keep all that was inherited, for the sake of other metrics' rows.
        """
        series = self._read(self.trial_id, name)
        if not (len(series.rows) or as_axis):
            return series
        for depth, (trial_id, iteration) in enumerate(reversed(self.ancestors), start=1):
            earlier = self._read(trial_id, name)
            is_inherited = earlier.iterations <= iteration
            # Where the fork has logged an iteration itself, its own value stands.
            is_before = earlier.iterations < series.iterations.min(initial=iteration + 1)
            if name == TIME:
                series.values[:] += earlier.values[is_inherited & is_before].max(initial=0.0)
            earlier = earlier.part(is_inherited if as_axis else is_inherited & is_before)
            earlier.rows[:] -= depth * _GENERATION
            series = Series._make(map(np.append, earlier, series))
        return series

    def _read(self, trial_id: str, name: str) -> Series:
        rows, iterations, values = read_series(self.reader, trial_id, name)
        if name == TIME:
            values = values - values[:1]
        values[(values > _LARGEST) | (values < -_LARGEST)] = np.nan
        return Series(rows.astype(np.int64), iterations, values)

    def logged_later(self) -> set[str]:
        """Name the metrics that `reopen` logged, whose rows' order says nothing of training."""
        if self.project is None:
            return set()
        trials = [self.trial_id, *(ancestor.trial_id for ancestor in self.ancestors)]
        return {name for each in trials for name in reopened_metrics(self.project.trial(each))}


class Axis:
    """Says where on an x-axis the rows of one trial's metric lie.

    Args:
        x: "iteration", `TIME` or a metric.
    """

    def __init__(self, branch: Branch, metric: str, x: str) -> None:
        self._axis = None if x == "iteration" else branch.read(x, as_axis=True)
        self._is_late = x not in _OF_EVERY_ROW and not branch.logged_later().isdisjoint((metric, x))

    def place(self, series: Series) -> Floats:
        """Return each row's own value of the axis, or else the last one logged before it.

        That is NaN for a row before the axis' first. Where `reopen` logged either name, "before"
        goes by iteration.
        """
        if (axis := self._axis) is None:
            return series.iterations.astype(float)
        if np.array_equal(axis.rows, series.rows):
            return axis.values
        rows, values = np.append(axis.rows, 2**62), np.append(axis.values, np.nan)
        at = axis.rows.searchsorted(series.rows, "right") - 1
        if not self._is_late:
            return values[at]
        ordered = axis.by_iteration()
        earlier = ordered.iterations.searchsorted(series.iterations, "right") - 1
        is_own = rows[at] == series.rows
        return np.where(is_own, values[at], np.append(ordered.values, np.nan)[earlier])


class Points(NamedTuple):
    """Every value of one trial's metric, each at its place on an x-axis.

    Attributes:
        inherited: How many of the first are those of the trials that it forked from.
        pools: Whether neighbours that share an x are drawn as one.
    """

    x: Floats
    y: Floats
    inherited: int
    pools: bool

    def curve(self, smooth: float = 0.0) -> Curve:
        """Return the line, given the weight that a moving average puts on the past."""
        curve = Curve(self.x, smoothed(self.y, smooth))
        return pooled(curve) if self.pools else curve


def trial_points(branch: Branch, metric: str, x: str = "iteration") -> Points:
    """Return one trial's values along an `Axis`: by iteration, or else in the order logged."""
    series = branch.read(metric)
    series = series.by_iteration() if x == "iteration" else series
    places = Axis(branch, metric, x).place(series) if len(series.rows) else np.empty(0)
    inherited = int(np.count_nonzero(series.rows < 0)) if branch.ancestors else 0
    return Points(places, series.values, inherited, x not in _OF_EVERY_ROW)


def trial_curve(branch: Branch, metric: str, x: str = "iteration", smooth: float = 0.0) -> Curve:
    """Return one trial's curve by "iteration", "time" or a metric. It may be empty."""
    return trial_points(branch, metric, TIME if x == "time" else x).curve(smooth)


def smoothed(values: Floats, weight: float) -> Floats:
    """Return the exponential moving average, unbiased at its start. Gaps stay gaps.

    It is pandas' `ewm(alpha=1 - weight, ignore_na=True)`, which takes longer to import than this
    takes on ten million values.
    """
    if not weight:
        return values
    if (is_gap := np.isnan(values)).any():
        average = values.copy()
        average[~is_gap] = smoothed(values[~is_gap], weight)
        return average
    average = _decayed_sums(values, weight)
    # The weights' sum soon stops growing.
    masses = _decayed_sums(np.ones(min(len(values), int(40 / (1 - weight)))), weight)
    average[: len(masses)] /= masses
    average[len(masses) :] *= 1 - weight
    return average


def _decayed_sums(values: Floats, weight: float) -> Floats:
    """Return each `values[i] + weight * sums[i - 1]`: within blocks first, and then across them."""
    steps = np.arange(_BLOCK)
    kernel = np.triu(weight ** np.abs(steps - steps[:, None]))
    # Many small products, since one large one starts threads, which crawl on a busy machine.
    squares = np.pad(values, (0, -len(values) % _BLOCK**2)).reshape(-1, _BLOCK, _BLOCK)
    sums = (squares @ kernel).reshape(-1, _BLOCK)
    if len(values) > _BLOCK:
        sums[1:] += _decayed_sums(sums[:-1, -1], weight**_BLOCK)[:, None] * (weight * kernel[0])
    return np.asarray(sums.ravel()[: len(values)])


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
    others = [x for x in xs[1:] if not np.array_equal(x, xs[0])]
    grid = (
        xs[0] if not others and _is_rising(xs[0]) else np.unique(np.concatenate([xs[0], *others]))
    )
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
    """Return about `points` ascending indices: both ends, and three from each bucket.

    They are its lowest, its highest and its first gap, so that neither a spike nor a gap is lost.
    They are for drawing only: their mean is not that of the values.
    """
    count = len(values)
    if count <= points:
        return np.arange(count)
    size = -(-count // max(1, (points - 2) // 3))
    buckets = np.pad(values, (0, -count % size), mode="edge").reshape(-1, size)
    finite = np.isfinite(buckets)
    starts = np.arange(len(buckets)) * size
    lowest = starts + np.where(finite, buckets, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, buckets, -np.inf).argmax(axis=1)
    gaps = (starts + finite.argmin(axis=1))[~finite.all(axis=1)]
    return np.unique(np.concatenate([[0, count - 1], lowest, highest, gaps]))


def is_ascending(values: Floats | Integers) -> bool:
    """Say whether no value is below the one before it."""
    return bool((values[:-1] <= values[1:]).all())


def _is_rising(values: Floats) -> bool:
    return bool((values[:-1] < values[1:]).all())


def _resampled(curve: Curve, grid: Floats) -> Floats:
    """Interpolate, after merging the values that share an x. A curve is never extended."""
    if np.array_equal(curve.x, grid):
        return curve.y
    placed = ~np.isnan(curve.x)
    x, y = curve.x[placed], curve.y[placed]
    if not len(x):
        return np.full(len(grid), np.nan)
    if not _is_rising(x):
        x, slots = np.unique(x, return_inverse=True)
        y = np.bincount(slots, y) / np.bincount(slots)
    return np.asarray(np.interp(grid, x, y, left=np.nan, right=np.nan))
