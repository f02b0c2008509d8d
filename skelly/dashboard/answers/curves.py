"""A chart's lines, and the band of the other trials behind them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence, Sized

from skelly.dashboard.answers.curve_file import snapshot
from skelly.dashboard.answers.curve_lines import Wanted, band_stretches, group_line, trial_line
from skelly.dashboard.answers.recent import RecentCache
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.index.index import stamps_in
from skelly.index.queries import TrialEntry
from skelly.postprocess.curves import OPEN, Limits
from skelly.postprocess.findings import Question
from skelly.postprocess.stretches import Stretches, quartiles_of
from skelly.postprocess.view import View
from skelly.report.documents import Document

__all__ = ["ANSWERS", "snapshot"]

_USUAL_POINTS, _MOST_POINTS = 500, 5000
_CACHE_BYTES = 32 * 2**20
_BYTES_EACH, _BYTES_PER_STRETCH = 3000, 80

_lines = RecentCache[Document](
    _CACHE_BYTES, lambda line: _size(line["stretches"]["first"] if line else ())
)
_band_parts = RecentCache[tuple[Stretches, set[str]]](_CACHE_BYTES, lambda p: _size(p[0].first))


def _size(stretches: Sized) -> int:
    return _BYTES_EACH + _BYTES_PER_STRETCH * len(stretches)


def curves(view: View, query: Query) -> Document:
    """Return each line of each metric, if it logged or inherited that metric."""
    trials = _Trials(view)

    @functools.cache
    def places(metric: str) -> Mapping[str, Hashable]:
        return view.grouping(Question(metric, ignore=query.each("ignore", str) or None)).places

    def line_of(asked: Query, wanted: Wanted) -> Document | None:
        is_group = asked.get("isGroup", bool)
        ids = asked.each("trials", str)
        if not (own := trials.that_logged(wanted.metric, ids, or_forks=not is_group)):
            return None
        if not is_group:
            return _lines.get(trials.key(own, wanted), lambda: trial_line(view, own[0], wanted))
        seeds = places(wanted.metric)
        key = trials.key(own, wanted, *(seeds[trial.id] for trial in own))
        return _lines.get(key, lambda: group_line(view, own, seeds, wanted))

    found = [
        {"metric": metric, "key": asked.need("key", str)} | line
        for metric in query.each("metrics", str)
        for asked in map(Query, query.each("lines", dict))
        if (line := line_of(asked, _wanted(query, metric)))
    ]
    settings = _wanted(query, "")
    return {"x": settings.x, "smooth": settings.smooth, "curves": found}


def band(view: View, query: Query) -> Document:
    """Return the quartiles of some trials, and how many of them have a curve."""
    trials, wanted = _Trials(view), _wanted(query, query.need("metric", str))
    found = [
        _band_parts.get(
            trials.key([trial], wanted), functools.partial(band_stretches, view, trial, wanted)
        )
        for trial in trials.that_logged(wanted.metric, query.each("trials", str))
    ]
    parts = [part for part, _ in found if len(part.first)]
    quartiles = quartiles_of(parts, wanted.points, wanted.span)._asdict() if parts else None
    doubts = sorted({doubt for _, own in found for doubt in own})
    return {"trials": len(parts), "quartiles": quartiles, "doubts": doubts}


def _wanted(query: Query, metric: str) -> Wanted:
    smooth, zoom = query.get("smooth", float) or 0.0, query.each("zoom", float)
    if not 0 <= smooth < 1:
        raise SkellyError(f"Smoothing must be at least 0 and below 1, not {smooth}.")
    if zoom and not (len(zoom) == 2 and zoom[0] < zoom[1]):
        raise SkellyError(f"A zoom must be a lower and a higher number, not {zoom!r:.80}.")
    points = min(max(query.get("points", int) or _USUAL_POINTS, 1), _MOST_POINTS)
    span = Limits(*zoom) if zoom else OPEN
    return Wanted(metric, query.get("x", str) or "iteration", smooth, span, points)


class _Trials:
    """The trials that a request may name."""

    def __init__(self, view: View) -> None:
        self._view, self._stamps = view, stamps_in(view.reader)
        self._by_id = {trial.id: trial for trial in view.trials}

    def that_logged(
        self, metric: str, ids: Sequence[str], *, or_forks: bool = False
    ) -> list[TrialEntry]:
        """Return them by start time, as a plot has them. A page may name one that has gone."""
        wanted, logged = set(ids), self._view.summaries(metric)
        named = (trial for trial in self._view.trials if trial.id in wanted)
        return [trial for trial in named if trial.id in logged or (or_forks and trial.parent)]

    def key(self, trials: Sequence[TrialEntry], *settings: Hashable) -> Hashable | None:
        """Return what changes whenever their curves may, or None while one is half indexed."""
        ancestors = [each.trial_id for trial in trials for each in trial.circumstances.lineage]
        read = [*trials, *filter(None, map(self._by_id.get, ancestors))]
        if not all(self._stamps.get(trial.id, [""])[0] for trial in read):
            return None
        states = tuple((t.id, t.status, t.row_count, self._stamps[t.id]) for t in read)
        return self._view.project.path, hash(states), len(trials), settings


ANSWERS: dict[str, Callable[[View, Query], Document]] = {"curves": curves, "band": band}
