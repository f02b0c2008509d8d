"""Reading one score from each trial: its last, its best, or where another metric was best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from skelly.base.metric_names import Mode
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Extreme, Summary
from skelly.postprocess.attribution import Attribution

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


def read_scores(
    reader: Reader,
    project: ProjectDir,
    trials: Iterable[TrialEntry],
    criterion: Criterion,
    summaries: Callable[[str], dict[str, Summary]],
) -> list[Reading]:
    """Read each trial's score."""
    scores = summaries(criterion.metric)
    guides = summaries(criterion.at) if criterion.at_mode else {}
    readings = []
    for trial in trials:
        own, guide = scores.get(trial.id), guides.get(trial.id)
        score = merit = None
        if own and criterion.at_mode:
            if guide and (point := guide.best(criterion.at_mode)):
                score = _beside(reader, project.trial(trial.id), own, guide, point)
                merit = point.value
        elif own:
            best = own.best(criterion.mode) if criterion.mode and criterion.at == "best" else None
            score = merit = best.value if best else own.last
        readings.append(Reading(trial, score, merit, _ended_badly(own) or _ended_badly(guide)))
    return readings


def _ended_badly(summary: Summary | None) -> bool:
    return summary is not None and summary.last is not None and not math.isfinite(summary.last)


def _beside(
    reader: Reader, trial: TrialDir, own: Summary, guide: Summary, point: Extreme
) -> float | None:
    """Return the value of `own` at the iteration of a point of `guide`."""
    # The two usually share a row, which one query settles.
    values = reader.values_in(own.id, [point.row]) or reader.values_in(
        own.id, list(reader.rows_at(trial.id, point.iteration))
    )
    value = next(iter(values.values()), None)
    if len(values) > 1:
        value = Attribution(reader, trial, guide.name).row_of(point).get(own.name)
    return None if isinstance(value, str) else value
