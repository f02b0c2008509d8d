"""The curves of a report file: whole where there is room, and otherwise as stretches.

charts/stored.js reads them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from skelly.base.text import counted
from skelly.dashboard import data
from skelly.dashboard.answers.curve_lines import alerts_of, branch_of, fork_mark, stretches_document
from skelly.dashboard.answers.room import best_first
from skelly.errors import SkellyError
from skelly.index.queries import TrialEntry
from skelly.index.series import Summary
from skelly.postprocess.curves import TIME, Axis, Floats, Integers, Series, folds, is_ascending
from skelly.postprocess.findings import Question
from skelly.postprocess.seed_means import flaw
from skelly.postprocess.stretches import stretches_of
from skelly.postprocess.view import View
from skelly.report.documents import Document

# The best trials are those that the page draws at first.
_LEADERS, _LEADERS_WEIGHT = 8, 4
_RANKING_METRIC_SHARE = 0.3
_BYTES_PER_VALUE, _BYTES_PER_STRETCH, _BYTES_PER_CURVE = 26, 110, 120
_LEAST_BYTES, _MOST_BYTES = 1600, 120_000


def snapshot(view: View, question: Question, room: int) -> Document:
    """Store the ranking metric of every trial, and then the rest, the best trials first."""
    metric, trials = None, best_first(view, question)
    with contextlib.suppress(SkellyError):  # There may be nothing to rank by.
        metric = view.criterion(question).metric
    trials = list({trial.id: trial for trial in (*trials, *reversed(view.trials))}.values())
    file = _File(view, question, room)
    first = view.summaries(metric) if metric else {}
    share = _RANKING_METRIC_SHARE if len(view.metric_names) > 1 else 1

    def sources(trial: TrialEntry) -> list[str]:
        """A fork also draws the metrics that it has only inherited."""
        return [trial.id, *(each.trial_id for each in branch_of(view, trial).ancestors)]

    def ranking(trial: TrialEntry) -> list[Summary]:
        return [first[key] for key in sources(trial) if key in first][:1]

    def others(trial: TrialEntry) -> list[Summary]:
        found: dict[str, Summary] = {}
        for key in sources(trial):
            found = found | view.reader.trial_summaries(key) | found
        return [each for each in found.values() if each.name != metric and each.last is not None]

    whole = file.fill(trials, ranking, room * share)
    if len(view.metric_names) > bool(metric):
        whole &= file.fill(trials, others, file.room)
    stored = [each | {"isComplete": key in whole} for key, each in file.trials.items()]
    left_out = []
    if short := len(trials) - len(whole):
        left_out.append(f"some or all curves of {counted(short, 'trial')}")
    if file.thinned:
        left_out.append(f"the detail of {counted(file.thinned, 'long curve')}")
    return {"trials": stored, "places": file.places, "left_out": left_out}


class _File:
    """What is stored so far.

    Attributes:
        places: Rows, iterations and times, each once however many curves have them.
    """

    def __init__(self, view: View, question: Question, room: int) -> None:
        self.room, self.thinned, self._view = room, 0, view
        self.trials: dict[str, Document] = {}
        self.places: list[Document] = []
        self._seeds: Mapping[str, Hashable] = {trial.id: trial.id for trial in view.trials}
        with contextlib.suppress(SkellyError):  # The page then says why, and offers no groups.
            self._seeds = view.grouping(question).places
        self._numbers: dict[Hashable, int] = {}
        self._place_numbers: dict[bytes, int] = {}

    def fill(
        self,
        trials: Sequence[TrialEntry],
        metrics: Callable[[TrialEntry], list[Summary]],
        room: float,
    ) -> set[str]:
        """Share out some room, and return the trials all of whose `metrics` got some."""
        floor, done = max(self.room - room, 0), set()
        weights = [_LEADERS_WEIGHT if at < _LEADERS else 1 for at in range(len(trials))]
        left = sum(weights)
        for trial, weight in zip(trials, weights, strict=True):
            if self.room <= floor:
                break
            share, left = (self.room - floor) * weight / left, left - weight
            summaries = metrics(trial)
            allowance = _allowance([each.numbers for each in summaries], share)
            if self._add(trial, summaries, allowance, floor):
                done.add(trial.id)
        return done

    def _add(
        self, trial: TrialEntry, summaries: list[Summary], allowance: int, floor: float
    ) -> bool:
        branch = branch_of(self._view, trial)
        clock, late = Axis(branch, TIME), branch.late_rows()
        if trial.id not in self.trials:
            marks, rows = alerts_of(self._view, trial)
            self.trials[trial.id] = self._spend(
                {
                    "id": trial.id,
                    "startedAt": trial.started_at,
                    "rows": trial.row_count,
                    "seed": self._numbers.setdefault(self._seeds[trial.id], len(self._numbers)),
                    "alerts": marks,
                    "alertPlace": self._place(rows, clock.place(rows)) if marks else None,
                    "fork": fork_mark(branch) if branch.ancestors else None,
                    "late": _edges(late),
                    "curves": [],
                }
            )
        for summary in summaries:
            if self.room <= floor:
                return False
            if not len((series := branch.read(summary.name)).rows):
                continue
            curve = self._curve(series, clock, allowance)
            axis = branch.read(summary.name, as_axis=True) if branch.ancestors else series
            if "stretches" in curve or len(axis.rows) != len(series.rows):
                curve["steps"] = _steps(axis, late, allowance)
            curve |= {"name": summary.name, "flaw": flaw(trial, summary)}
            is_inherited = bool(series.rows[-1] < 0)
            curve |= {"isInherited": True} if is_inherited else {}
            curve |= {"isFolded": True} if folds(series) else {}
            if len(series.rows) == 1:
                curve["only"] = float(series.values[0]) if is_inherited else summary.last
            self.trials[trial.id]["curves"].append(self._spend(curve))
        return True

    def _curve(self, series: Series, clock: Axis, allowance: int) -> Document:
        if len(series.rows) * _BYTES_PER_VALUE <= allowance:
            return {"place": self._place(series, clock.place(series)), "values": series.values}
        self.thinned += 1
        is_in_order = is_ascending(series.iterations)
        series = series.by_iteration()
        x, inherited = series.iterations.astype(float), int((series.rows < 0).sum())
        points = allowance // _BYTES_PER_STRETCH
        stretches = stretches_of(x, series.values, points, inherited=inherited)
        curve = stretches_document(stretches)
        if is_in_order:  # Otherwise a stretch has no one place on any other axis.
            ends = x.searchsorted(stretches.first), x.searchsorted(stretches.last, "right") - 1
            curve["ends"] = [self._place(end, clock.place(end)) for end in map(series.part, ends)]
        return curve

    def _place(self, series: Series, times: Floats) -> int:
        place = {
            "rows": _compact(series.rows),
            "iterations": _compact(series.iterations),
            "times": times.round(6),
        }
        if (key := data.to_json(place)) not in self._place_numbers:
            self._place_numbers[key] = len(self.places)
            self.places.append(self._spend(place))
        return self._place_numbers[key]

    def _spend(self, document: Document) -> Document:
        self.room -= len(data.to_json(document))
        return document


def _allowance(lengths: list[int], share: float) -> int:
    """Return the bytes that each curve may take, given that short ones leave some over."""
    costs = np.sort(lengths) * _BYTES_PER_VALUE + _BYTES_PER_CURVE
    levels = (share - (costs.cumsum() - costs)) / np.arange(len(costs), 0, -1)
    level = next(iter(levels[levels < costs]), _MOST_BYTES)
    return int(min(max(level, _LEAST_BYTES), _MOST_BYTES))


def _edges(rows: Integers) -> list[int]:
    """Return where each run of ascending rows starts, and the row after its end."""
    return [int(edge) for edge in np.setxor1d(rows, rows + 1)]


def _steps(series: Series, late: Integers, allowance: int) -> Document | None:
    """Return the rows that an axis needs, if it seldom changes: those around each change."""
    is_kept = np.isin(series.rows, late)
    training = np.flatnonzero(~is_kept)
    starts = np.flatnonzero(np.diff(series.values[training], prepend=np.nan))
    # The first two rows say when it is logged, and one that may trail needs each run's end too.
    is_dense = len(training) > 1 and np.diff(series.rows[training[:2]])[0] == 1
    around = starts if is_dense else np.append(starts, starts - 1)
    is_kept[np.concatenate([training[:2], training[-1:], training[around]])] = True
    changes = series.part(is_kept)
    if len(changes.rows) * _BYTES_PER_VALUE > 2 * allowance:
        return None
    return {"values": changes.values} | {
        name: _compact(getattr(changes, name)) for name in ("rows", "iterations")
    }


def _compact(numbers: Integers) -> Document | Integers:
    """Spell evenly spaced numbers as the first and the step."""
    if len(numbers) > 3 and (np.diff(numbers) == (step := int(numbers[1] - numbers[0]))).all():
        return {"start": int(numbers[0]), "step": step}
    return np.ascontiguousarray(numbers)
