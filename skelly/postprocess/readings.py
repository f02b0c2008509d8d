"""Reading one score from each trial: its last, its best, or where another metric was best."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from skelly.base import metric_names
from skelly.base.metric_names import Mode
from skelly.errors import SkellyError, suggest
from skelly.folder.names import TRIALS
from skelly.index.queries import TrialEntry
from skelly.index.series import Extreme, Summary
from skelly.postprocess.attribution import Attribution
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.selection import Ranked, Ranking, choose_mode, rank_in

OWN_VALUES = ("last", "best")


@dataclass(frozen=True)
class Criterion:
    """Which score is read from a trial.

    Attributes:
        mode: None if the metric has no known direction.
        at: "last", "best", or the metric whose best iteration is read.
        at_mode: That metric's direction, and None for "last" and "best".
    """

    metric: str
    mode: Mode | None
    at: str = "last"
    at_mode: Mode | None = None

    def __str__(self) -> str:
        return (
            f"{self.metric} at the best {self.at}" if self.at_mode else f"{self.at} {self.metric}"
        )


class Reading(NamedTuple):
    """A trial's score, or None if it has none.

    Attributes:
        merit: What the trial is ranked by: the score itself, or the best value of `at`.
        ended_badly: Whether the last value of either metric is NaN or infinite.
    """

    trial: TrialEntry
    score: float | None
    merit: float | None
    ended_badly: bool


def criterion_for(
    table: TrialTable, metric: str, mode: Mode | None, at: str, at_mode: str | None
) -> Criterion:
    """Check `at`, and work out its direction if it names another metric."""
    if at in OWN_VALUES or at == metric:
        if at_mode is not None:
            raise SkellyError(f"at_mode is for when `at` names another metric, not {at!r}.")
        return Criterion(metric, mode, "last" if at == "last" else "best")
    if not isinstance(at, str) or not table.summaries(at):
        hint = suggest(str(at), [*OWN_VALUES, *table.metric_names])
        raise SkellyError(f"`at` must be 'last', 'best' or a logged metric, not {at!r}. {hint}")
    if at_mode not in (None, "min", "max"):
        raise SkellyError(f"at_mode must be 'min' or 'max', not {at_mode!r}.")
    try:
        return Criterion(metric, mode, at, choose_mode(table.trials, table.trials, at, at_mode)[0])
    except SkellyError:
        raise SkellyError(
            f"Cannot tell whether {at!r} is better high or low. Pass at_mode='max' or "
            "at_mode='min' (--at_mode on the command line)."
        ) from None


def read_scores(
    table: TrialTable, project: Path, trials: list[TrialEntry], criterion: Criterion
) -> list[Reading]:
    """Read each trial's score."""
    scores = table.summaries(criterion.metric)
    guides = table.summaries(criterion.at) if criterion.at_mode else {}
    readings = []
    for trial in trials:
        own, guide = scores.get(trial.id), guides.get(trial.id)
        score = merit = None
        if own and criterion.at_mode:
            if guide and (point := guide.best(criterion.at_mode)):
                score, merit = _beside(table, project, trial, own, guide, point), point.value
        elif own:
            best = own.best(criterion.mode) if criterion.mode and criterion.at == "best" else None
            score = merit = best.value if best else own.last
        readings.append(Reading(trial, score, merit, _ended_badly(own) or _ended_badly(guide)))
    return readings


def _ended_badly(summary: Summary | None) -> bool:
    return summary is not None and summary.last is not None and not math.isfinite(summary.last)


def _beside(
    table: TrialTable,
    project: Path,
    trial: TrialEntry,
    own: Summary,
    guide: Summary,
    point: Extreme,
) -> float | None:
    """Return the value of `own` at the iteration of a point of `guide`."""
    # The two usually share a row, which one query settles.
    reader = table.reader
    values = reader.values_in(own.id, [point.row]) or reader.values_in(
        own.id, list(reader.rows_at(trial.id, point.iteration))
    )
    value = next(iter(values.values()), None)
    if len(values) > 1:
        source = Attribution(reader, project / TRIALS / trial.id, guide.name)
        value = source.row_of(point).get(own.name)
    return None if isinstance(value, str) else value


def held_out_metric(table: TrialTable, at: str) -> str | None:
    """Return the test metric most like `at`: `test_acc` for `val_acc`."""
    words = metric_names.words(at)
    tests = [n for n in table.metric_names if n != at and "test" in metric_names.words(n)]
    return min(tests, key=lambda name: len(metric_names.words(name) ^ words), default=None)


def rank_at(
    table: TrialTable,
    project: Path,
    ranking: Ranking,
    criterion: Criterion,
    readings: list[Reading],
    where: str | None,
) -> Ranking:
    """Order the trials by `criterion.at`, each with its score there, which so picks nothing."""
    guided = rank_in(table, project, criterion.at, criterion.at_mode, where)
    scores = {reading.trial.id: reading.score for reading in readings}
    entries = [
        Ranked(entry.trial, entry.best._replace(value=score), score)
        if entry.best and score is not None and not math.isnan(score)
        else Ranked(entry.trial, None, score)
        for entry in guided.entries
        for score in [scores[entry.trial.id]]
    ]
    best = None
    if guided.best and (point := entries[0].best):
        best = replace(guided.best, metric=ranking.metric, mode=ranking.mode, value=point.value)
    return replace(ranking, entries=entries, best=best)
