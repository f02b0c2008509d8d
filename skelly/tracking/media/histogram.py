"""`skelly.Histogram`."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Iterator, Sequence, Set, ValuesView
from typing import Any

import numpy as np

from skelly.base.text import brief
from skelly.base.values import is_array
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.tracking.media.arrays import Array, as_array
from skelly.tracking.media.value import Keep, MediaValue

DEFAULT_BINS = 64
MAX_BINS = 4_096

_WANTED = "A histogram takes real numbers"


class Histogram(MediaValue):
    """A distribution to log: `skelly.metric(weights=skelly.Histogram(layer.weight))`.

    Args:
        values: Numbers, as a list, an array or a tensor of any shape, or a list of those. They are
            counted at once. NaN and the infinities are counted apart.
        bins: How many equal bins lie between the lowest and the highest finite value.
    """

    kind = "histogram"

    def __init__(self, values: Any, bins: int = DEFAULT_BINS) -> None:
        is_count = isinstance(bins, numbers.Integral) and not isinstance(bins, bool)
        if not is_count or not 1 <= bins <= MAX_BINS:
            raise SkellyError(
                f"bins must be a whole number from 1 to {MAX_BINS:,}, not {brief(bins)}."
            )
        flat, apart = _finite(values)
        counts, edges = _binned(flat, int(bins)) if flat.size else ([], [])
        self._item = media.histogram(counts, edges, *apart)

    def item(self, keep: Keep) -> media.Item:
        """Return its counts and edges, which need no file."""
        return self._item


def between_edges(values: Any, given: Array) -> Histogram:
    """Return a histogram with these edges, and a further bin at an end that values lie beyond."""
    if given.ndim != 1 or len(given) < 2 or not (given[:-1] <= given[1:]).all():
        raise SkellyError(f"{brief(given.tolist())} are no edges of bins. Give rising numbers.")
    flat, apart = _finite(values)
    inner = given[np.isfinite(given)].astype(np.float64)
    if len(inner) < 2:
        inner = np.unique([*inner, flat.min(initial=0), flat.max(initial=1)])
    counts, edges = np.histogram(flat, inner)[0].tolist(), inner.tolist()
    if (below := flat[flat < inner[0]]).size:
        counts, edges = [below.size, *counts], [below.min(), *edges]
    if (above := flat[flat > inner[-1]]).size:
        counts, edges = [*counts, above.size], [*edges, above.max()]
    return of_counts(counts, edges, apart)


def of_counts(counts: Any, edges: Any, apart: Sequence[int] = ()) -> Histogram:
    """Return a histogram that was counted elsewhere. `apart` counts NaN and the infinities."""
    counts, edges = _flat(counts), _flat(edges)
    is_finite = np.isfinite(counts).all() and np.isfinite(edges).all()
    is_sound = is_finite and (counts >= 0).all() and (edges[:-1] <= edges[1:]).all()
    if not is_sound or not counts.size or len(edges) != len(counts) + 1:
        raise SkellyError(
            f"The counts {brief(counts.tolist())} and the edges {brief(edges.tolist())} are no "
            "histogram. Each count must be 0 or more, and lie between two rising edges."
        )
    made = Histogram(())
    plain = [int(count) if count.is_integer() else count for count in counts.tolist()]
    made._item = media.histogram(plain, edges.tolist(), *apart)
    return made


def _finite(values: Any) -> tuple[Array, list[int]]:
    """Return the finite values, and how many are NaN, infinity and minus infinity."""
    flat = _flat(values)
    if (is_finite := np.isfinite(flat)).all():
        return flat, [0, 0, 0]
    apart = [int(is_it(flat).sum()) for is_it in (np.isnan, np.isposinf, np.isneginf)]
    return flat[is_finite], apart


def _flat(values: Any) -> Array:
    if isinstance(values, Iterator | Set | ValuesView):
        values = list(values)
    if isinstance(values, list | tuple) and values and _has_elements(values[0]):
        return np.concatenate([_flat(each) for each in values])  # They may differ in shape.
    return as_array(values, _WANTED).astype(np.float64, copy=False).ravel()


def _has_elements(value: Any) -> bool:
    return isinstance(value, list | tuple) or (is_array(value) and len(value.shape) > 0)


def _binned(finite: Array, bins: int) -> tuple[list[float], list[float]]:
    low, high = float(finite.min()), float(finite.max())
    size = max(abs(low), abs(high))
    if high - low < 4 * bins * float(np.spacing(size / 2)):  # Floats cannot tell such bins apart.
        margin = max(0.5, size * 1e-9)
        low, high = max(low - margin, -sys.float_info.max), min(high + margin, sys.float_info.max)
    # NumPy overflows on the width of the widest ranges, and halving is exact.
    scale = 2.0 if size > sys.float_info.max / 2 else 1.0
    scaled = finite if scale == 1 else finite / scale
    counts, edges = np.histogram(scaled, bins, (low / scale, high / scale))
    return counts.tolist(), (edges * scale).tolist()
