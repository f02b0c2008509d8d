"""Histograms over time, as columns that the page draws on one axis.

Each column has a range of its own, so one step that explodes costs the others no resolution. Where
steps outnumber columns, a column is the mean of its steps' shares: no step is dropped.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np

from skelly.dashboard.answers.media.steps import Track, tracks
from skelly.dashboard.query import Query
from skelly.folder.media import Item, edges_of
from skelly.postprocess.view import View
from skelly.report.documents import Document

_COLUMNS = 120
_BINS = 64
_PEAK = 999


def heat_map(track: Track, most_columns: int = _COLUMNS) -> Document:
    by_step: dict[int, list[Item]] = defaultdict(list)
    for each in track.history():
        by_step[each.iteration].append(each.item)
    steps = sorted(by_step)
    size = max(1, -(-len(steps) // most_columns))
    stretches = [steps[start : start + size] for start in range(0, len(steps), size)]
    columns = [
        {"first": own[0], "last": own[-1]} | _column([item for at in own for item in by_step[at]])
        for own in stretches
    ]
    return {"trial_id": track.trial_id, "steps": len(steps), "merged": size, "columns": columns}


def _column(items: list[Item]) -> Document:
    """Return weights of equal bins from `low` to `high`. A bin with any value weighs at least 1."""
    apart = sum(
        item.get("nan", 0) + item.get("posinf", 0) + item.get("neginf", 0) for item in items
    )
    curves = [_cumulative(item) for item in items if sum(item["counts"]) > 0]
    if not curves:
        return {"low": None, "high": None, "weights": [], "non_finite": apart}
    low, high = min(edges[0] for edges, _ in curves), max(edges[-1] for edges, _ in curves)
    # Halved, the widest range of floats still has a finite width.
    bounds = np.linspace(low / 2, high / 2, _BINS + 1)
    below = np.sum([np.interp(bounds, edges / 2, shares) for edges, shares in curves], axis=0)
    below[0], below[-1] = 0, len(curves)
    shares = np.clip(np.nan_to_num(np.diff(below)), 0, None)
    weights = np.ceil(np.round(shares / shares.max() * _PEAK, 9)).astype(int).tolist()
    return {"low": float(low), "high": float(high), "weights": weights, "non_finite": apart}


def _cumulative(item: Item) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges, without those of empty outer bins, and the share of values below each."""
    counts = item["counts"]
    first, last = np.flatnonzero(counts)[[0, -1]]
    below = np.array([0, *itertools.accumulate(counts[first : last + 1])], float)
    return np.array(edges_of(item)[first : last + 2]), below / below[-1]


def media_heat(view: View, query: Query) -> Document:
    return {"maps": [heat_map(track) for track in tracks(view, query, "histogram")]}
