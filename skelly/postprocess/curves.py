"""A metric's curve: its x-axis, its smoothing and its mean over seeds, from all of its values.

`skelly plot`, `skelly watch` and the dashboard draw what this module computes. A report file has
only itself, so charts/arithmetic.js does the same, and tests/plugins/curve_cases.py holds the two
together.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skelly.folder.forks import Parent
from skelly.folder.history import RowHistory
from skelly.folder.journal import rows_after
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
# Fewer rows before an axis' first value may be only a validation before training.
_ROWS_OF_TRAINING = 5
_ALIKE = 1.5

# What a chart must say of a line, since it may mislead: iterations go back over each other; its
# values may be a step of the axis early; it follows an axis that goes back; it averages the passes.
Doubt = Literal["folded", "early", "turns", "passes"]
# Whether an axis is logged before or with the values that it counts, after them, or either.
Timing = Literal["leads", "trails", "unknown"]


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
        project: Where to see which rows `reopen` logged.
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

    def late_rows(self) -> Integers:
        """Return the rows that `reopen` logged, whose order says nothing of training."""
        found = [np.empty(0, np.int64)]
        trials = [self.trial_id, *(ancestor.trial_id for ancestor in reversed(self.ancestors))]
        for depth, trial_id in enumerate(trials):
            if late := self._reopened(trial_id):
                rows, iterations, times = read_series(self.reader, trial_id, TIME)
                near = np.flatnonzero(np.isin(times, [time for _, time in late]))
                own = [at for at in near if (iterations[at], times[at]) in late]
                found.insert(0, rows[own].astype(np.int64) - depth * _GENERATION)
        return np.concatenate(found)

    def _reopened(self, trial_id: str) -> set[tuple[int, float]]:
        """Return the iteration and time of each such row, since the index keeps no journal."""
        trial = self.project and self.project.trial(trial_id)
        if not (trial and any(journal.is_reopened for journal in trial.journals())):
            return set()
        journals = (each for each in RowHistory.of(trial).to_read if each.is_reopened)
        rows = (row for journal in journals for row in rows_after(trial.journal(journal), 0))
        return {(row["iteration"], row["logged_at"]) for row in rows if row}


class Axis:
    """Says where on an x-axis the rows of one trial lie.

    Args:
        x: "iteration", `TIME` or a metric.
    """

    def __init__(self, branch: Branch, x: str) -> None:
        self._axis = None if x == "iteration" else branch.read(x, as_axis=True)
        self._is_metric = x not in _OF_EVERY_ROW
        self._late = branch.late_rows() if self._is_metric else np.empty(0, np.int64)

    def _of_training(self, series: Series) -> Series:
        return series.part(~np.isin(series.rows, self._late)) if len(self._late) else series

    def timing(self, series: Series) -> Timing:
        """Say when the axis is logged, for the values of a metric that lack it in their rows."""
        if self._axis is None or not self._is_metric:
            return "leads"
        return _timing(self._of_training(self._axis), self._of_training(series))

    def place(self, series: Series, timing: Timing = "leads") -> Floats:
        """Return each row's own value of the axis, or else the one before it, or the next.

        That is NaN if there is none. A row that `reopen` logged finds it by iteration, as do all
        rows if only `reopen` logged the axis.
        """
        if (axis := self._axis) is None:
            return series.iterations.astype(float)
        if np.array_equal(axis.rows, series.rows):
            return axis.values
        training = self._of_training(axis)
        places = _nearby(training.rows, training.values, series.rows, timing)
        if not len(self._late):
            return places
        ordered = (training if len(training.rows) else axis).by_iteration()
        is_late = np.isin(series.rows, self._late) | (not len(training.rows))
        late = series.iterations[is_late]
        places[is_late] = _nearby(ordered.iterations, ordered.values, late, timing)
        _, own, theirs = np.intersect1d(series.rows, axis.rows, True, return_indices=True)
        places[own] = axis.values[theirs]
        return places


def _nearby(keys: Integers, values: Floats, wanted: Integers, timing: Timing) -> Floats:
    at = keys.searchsorted(wanted) if timing == "trails" else keys.searchsorted(wanted, "right") - 1
    return np.append(values, np.nan)[at]


def _timing(axis: Series, series: Series) -> Timing:
    """An axis trails if a whole step of it was logged before its first value, and none after."""
    if not len(axis.rows):
        return "leads"
    head = int(series.rows.searchsorted(axis.rows[0]))
    second = int(series.rows.searchsorted(axis.rows[0], "right"))
    if second == len(series.rows):
        return "leads"
    before = int(axis.rows.searchsorted(series.rows[second], "right")) - 1
    is_beside = series.iterations[second] == axis.iterations[before]
    if axis.rows[before] == series.rows[second]:
        return "leads"
    if len(axis.rows) == 1:
        return "unknown" if head > 1 else "leads"
    lead, gap = axis.rows[0] % _GENERATION, axis.rows[1] - axis.rows[0] - 1
    between = int(series.rows.searchsorted(axis.rows[1])) - second
    tail = len(series.rows) - int(series.rows.searchsorted(axis.rows[-1], "right"))
    if not gap or (is_beside and head < 2 and between < 2):
        return "leads"
    is_a_step = gap <= _ALIKE * lead and lead <= _ALIKE * gap
    is_sure = lead >= _ROWS_OF_TRAINING or series.iterations[second] == axis.iterations[1]
    if is_a_step and is_sure and tail < head <= _ALIKE * between:
        return "trails"
    return "unknown" if is_a_step or head > 1 or (between > 1 and not tail) else "leads"


class Points(NamedTuple):
    """Every value of one trial's metric, each at its place on an x-axis.

    Attributes:
        inherited: How many of the first are those of the trials that it forked from.
        pools: Whether neighbours that share an x are drawn as one.
        is_folded: Whether its iterations go back, so that different moments share an x.
    """

    x: Floats
    y: Floats
    inherited: int
    pools: bool
    timing: Timing = "leads"
    is_folded: bool = False

    @property
    def doubts(self) -> set[Doubt]:
        """What must be said of any line that is made of these."""
        found: dict[Doubt, bool] = {"folded": self.is_folded, "early": self.timing == "unknown"}
        return {doubt for doubt, holds in found.items() if holds}

    def curve(self, smooth: float = 0.0) -> Curve:
        """Return the line, given the weight that a moving average puts on the past."""
        curve = Curve(self.x, smoothed(self.y, smooth))
        return pooled(curve) if self.pools else curve


def trial_points(branch: Branch, metric: str, x: str = "iteration") -> Points:
    """Return one trial's values along an `Axis`: by iteration, or else in the order logged."""
    series = branch.read(metric)
    if not len(series.rows):
        return Points(np.empty(0), series.values, 0, False)
    is_folded = x == "iteration" and folds(series)
    series = series.by_iteration() if x == "iteration" else series
    timing = (axis := Axis(branch, x)).timing(series)
    inherited = int(np.count_nonzero(series.rows < 0)) if branch.ancestors else 0
    pools = x not in _OF_EVERY_ROW
    return Points(axis.place(series, timing), series.values, inherited, pools, timing, is_folded)


def folds(series: Series) -> bool:
    """Say whether a metric comes back to an iteration that it had left."""
    if is_ascending(series.iterations):
        return False
    visits = series.iterations[np.append(True, np.diff(series.iterations) != 0)]
    return len(np.unique(visits)) < len(visits)


def turns(x: Floats) -> bool:
    """Say whether an axis both rises and falls."""
    if is_ascending(x):
        return False
    x = x[~np.isnan(x)]
    return not (is_ascending(x) or is_ascending(x[::-1]))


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
    shortest, longest = min(xs, key=len), max(xs, key=len)
    # Where x goes back, as when epochs start again, only the order tells the passes apart.
    if turns(longest) and all(np.array_equal(x, longest[: len(x)]) for x in xs):
        return _mean(shortest, (c.y[~np.isnan(c.x)][: len(shortest)] for c in curves))
    others = [x for x in xs[1:] if not np.array_equal(x, xs[0])]
    grid = (
        xs[0] if not others and _is_rising(xs[0]) else np.unique(np.concatenate([xs[0], *others]))
    )
    first, last = max(x.min(initial=np.inf) for x in xs), min(x.max(initial=-np.inf) for x in xs)
    grid = grid[(first <= grid) & (grid <= last)]
    return _mean(grid, (_resampled(curve, grid) for curve in curves))


def _mean(grid: Floats, lines: Iterable[Floats]) -> Curve:
    count, (mean, squares) = 0, np.zeros((2, len(grid)))
    # Welford's update, so that memory does not grow with the number of curves.
    for count, values in enumerate(lines, start=1):
        step = values - mean
        mean += step / count
        squares += step * (values - mean)
    return Curve(grid, mean, np.sqrt(squares / (count - 1)) if count > 1 else None)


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
