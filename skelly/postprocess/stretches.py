"""A long curve as stretches, each of which knows its count, mean, minimum and maximum.

This is the last step before a chart: axes, smoothing and means are worked out on all the values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skelly.postprocess.curves import OPEN, Floats, Integers, Limits, is_ascending

_Indices = NDArray[np.intp]
_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Stretches:
    """Neighbouring values taken together. One that has no `count` is a gap in the line.

    Attributes:
        first: The lowest x of each.
        last: The highest.
        count: How many of its values are numbers. The other columns are of those.
        gaps: How many are NaN.
        means: The mean of each further column.
        inherited: The stretches that hold only what a fork inherited.
        turns: Whether x turns back. The stretches then follow the order of logging.
    """

    first: Floats
    last: Floats
    count: Integers
    gaps: Integers
    mean: Floats
    low: Floats
    high: Floats
    means: dict[str, Floats] = field(default_factory=dict)
    inherited: range = range(0)
    turns: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether each is a single value."""
        return bool((self.count + self.gaps == 1).all())


def stretches_of(
    x: Floats,
    y: Floats,
    points: int,
    span: Limits = OPEN,
    *,
    columns: Mapping[str, Floats] | None = None,
    inherited: int = 0,
    pools: bool = False,
) -> Stretches:
    """Return about `points` stretches, or one for each x if there are at most twice as many.

    Args:
        x: Where it is NaN, a value is left out.
        span: The part that is wanted. A little more is returned, so that lines reach its ends.
        columns: Further values for each x, which are NaN wherever `y` is.
        inherited: How many of the first values share no stretch with the rest, unless by their x.
        pools: Whether a NaN makes a gap of the neighbours that share its x, as in `pooled`.
    """
    arrays = [x, y, *(columns or {}).values()]
    if (is_unplaced := np.isnan(x)).any():
        inherited -= int(is_unplaced[:inherited].sum())
        arrays = [array[~is_unplaced] for array in arrays]
    border, is_falling = inherited, False
    if turns := not is_ascending(arrays[0]):
        is_falling = is_ascending(arrays[0][::-1])
    if is_falling:
        arrays, border, turns = [a[::-1] for a in arrays], len(arrays[0]) - inherited, False

    part, starts = (_in_order if turns else _along_x)(arrays[0], points, span)
    x, y, *further = (array[part] for array in arrays)
    border -= part.start
    is_gap = np.isnan(y)
    if pools and is_gap.any():
        ties = _changes(x)
        is_gap = np.repeat(np.logical_or.reduceat(is_gap, ties), np.diff(ties, append=len(x)))
    cuts = np.append(_gap_ends(is_gap, points), border)
    cuts = cuts[(cuts > 0) & (cuts < len(x))]
    starts = np.union1d(starts, cuts[x[cuts] != x[cuts - 1]])

    gaps = np.zeros(len(starts), np.int64)
    if has_gaps := is_gap.any():
        gaps, y = np.add.reduceat(is_gap, starts, dtype=np.int64), np.where(is_gap, np.nan, y)
    ends = np.append(starts[1:], len(x))[: len(starts)]
    count = ends - starts - gaps

    def mean(values: Floats) -> Floats:
        totals = np.add.reduceat(np.where(is_gap, 0, values) if has_gaps else values, starts)
        return np.asarray(totals / np.where(count, count, np.nan))

    lowest, highest = (np.fmin, np.fmax) if has_gaps else (np.minimum, np.maximum)
    theirs = np.flatnonzero(starts >= border if is_falling else ends <= border)
    return Stretches(
        np.minimum.reduceat(x, starts) if turns else x[starts],
        np.maximum.reduceat(x, starts) if turns else x[ends - 1],
        count,
        gaps,
        mean(y),
        lowest.reduceat(y, starts),
        highest.reduceat(y, starts),
        dict(zip(columns or {}, map(mean, further), strict=True)),
        range(theirs[0], theirs[-1] + 1) if len(theirs) else range(0),
        turns,
    )


def width_for(extent: float, points: int) -> float:
    """Return a power of two, so that stretches hold still as a curve grows, and that they nest."""
    return float(2.0 ** math.ceil(math.log2(max(extent / points, 1e-300))))


def _along_x(x: Floats, points: int, span: Limits) -> tuple[slice, _Indices]:
    """Return the part of an ascending x to show, and where in that part each stretch starts."""
    if not len(x):
        return slice(0, 0), np.zeros(0, np.intp)
    inside = int(x.searchsorted(span.low)), int(x.searchsorted(span.high, "right"))
    before, after = x[max(inside[0] - 1, 0)], x[min(inside[1], len(x) - 1)]
    start, end = int(x.searchsorted(before)), int(x.searchsorted(after, "right"))
    if np.count_nonzero(x[start + 1 : end] != x[start : end - 1]) < 2 * points:
        return slice(start, end), _changes(x[start:end])
    low, high = x[inside[0]], x[inside[1] - 1]
    width = width_for(high - low, points)
    inner = np.arange(math.floor(low / width), math.floor(high / width) + 2, dtype=float)
    # Whole stretches beyond each end, however far off the next value is.
    outer = np.floor(np.array([before, after]) / width)
    edges = np.unique(x.searchsorted(np.concatenate([inner, outer, outer + 1]) * width))
    edges = np.union1d(edges, [min(start, edges[0]), max(end, edges[-1])])
    return slice(int(edges[0]), int(edges[-1])), edges[:-1] - edges[0]


def _in_order(x: Floats, points: int, span: Limits) -> tuple[slice, _Indices]:
    """Cut a line that turns back into runs of like length, and outside `span` into long ones."""
    starts = _changes(x)
    side = np.sign(x[starts] - np.clip(x[starts], *span))
    crosses = side[1:] != side[:-1]
    is_near = (side == 0) | np.append(crosses, False) | np.append(False, crosses)
    near = np.flatnonzero(is_near)
    if len(near) > 2 * points:
        near = near[:: -(-len(near) // points)]
    leaves = np.flatnonzero(is_near[:-1] & ~is_near[1:]) + 1
    kept = np.concatenate([[0], near, leaves[: points if len(leaves) <= points else 0]])
    return slice(0, len(x)), starts[np.unique(kept)]


def _changes(x: Floats) -> _Indices:
    return np.flatnonzero(np.append(True, x[1:] != x[:-1])[: len(x)])


def _gap_ends(is_gap: _Mask, points: int) -> _Indices:
    """Return where gaps begin and end. If they are countless, stretches only count theirs."""
    ends = np.flatnonzero(is_gap[1:] != is_gap[:-1]) + 1
    return ends if len(ends) <= points else ends[:0]


class Quartiles(NamedTuple):
    """The spread of some trials, each of which counts with its mean over a stretch.

    Attributes:
        trials: How many have a value there.
    """

    first: Floats
    last: Floats
    trials: Integers
    lower: Floats
    median: Floats
    upper: Floats


def quartiles_of(curves: Sequence[Stretches], points: int, span: Limits = OPEN) -> Quartiles:
    """Take together stretches that were cut with the same `points` and `span`, along x.

    A trial that logged nothing in a stretch is interpolated, but is never extended.
    """
    first, last = (np.concatenate([getattr(c, end) for c in curves]) for end in ("first", "last"))
    keys = first
    if (first != last).any() or len(np.unique(first)) > 2 * points:
        extent = min(last.max(), span.high) - max(first.min(), span.low)
        keys = np.floor(first / width_for(extent, points))
    grid, slots = np.unique(keys, return_inverse=True)
    starts, ends = np.full(len(grid), np.inf), np.full(len(grid), -np.inf)
    np.minimum.at(starts, slots, first)
    np.maximum.at(ends, slots, last)
    middle = (starts + ends) / 2

    table = np.full((len(curves), len(grid)), np.nan)
    own_slots = np.split(slots, np.cumsum([len(curve.first) for curve in curves])[:-1])
    for row, curve, own in zip(table, curves, own_slots, strict=True):
        held, at = np.unique(own, return_inverse=True)
        counts = np.bincount(at, curve.count)
        totals = np.bincount(at, np.nan_to_num(curve.mean) * curve.count)
        means = totals / np.where(counts, counts, np.nan)
        row[:] = np.interp(middle, middle[held], means, left=np.nan, right=np.nan)

    # np.nanquantile would loop over the stretches in Python.
    table.sort(axis=0)
    trials = np.count_nonzero(~np.isnan(table), axis=0)
    places = np.outer([0.25, 0.5, 0.75], np.maximum(trials - 1, 0))
    below, above = (
        np.take_along_axis(table, f(places).astype(int), 0) for f in (np.floor, np.ceil)
    )
    lower, median, upper = below + (above - below) * (places % 1)
    return Quartiles(starts, ends, trials, lower, median, upper)
