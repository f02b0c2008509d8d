"""What is asked of a `View`, and its answers as plain values, which are all that renderers get."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.index.queries import TrialEntry as TrialEntry  # For renderers, which see no index.
from skelly.postprocess.selection import Best, Ranking
from skelly.postprocess.stored_trial import StoredTrial

if TYPE_CHECKING:
    from skelly.postprocess.statistics.verdict import Verdict
    from skelly.postprocess.versions import Versions

_OUTLINE_POINTS = 10


@dataclass(frozen=True)
class Question:
    """How to score and group trials, as `Project.summary` takes it.

    None is a default that `skelly.toml` or the trials decide. Every reader passes this one
    object to the view, so a new option of a comparison starts here.
    """

    metric: str | None = None
    mode: str | None = None
    by: list[str] | None = None
    at: str | None = None
    at_mode: str | None = None
    ignore: list[str] | None = None
    per: str | None = None
    also: Sequence[str] = ()

    @property
    def is_about_configurations(self) -> bool:
        """Whether it says anything of how to score or group them."""
        return bool(self.at is not None or self.by or self.ignore or self.per or self.also)


class Listing(NamedTuple):
    """A view's trials by start time, with the filter that chose them."""

    project: Path
    condition: str | None
    trials: Sequence[TrialEntry]
    short_ids: dict[str, str]
    versions: Versions


class Findings(NamedTuple):
    """The trials in order, and what their configurations show.

    Attributes:
        question: As it was asked, with the project's defaults.
        also: The verdict on each further metric.
    """

    question: Question
    ranking: Ranking
    verdict: Verdict
    also: list[Verdict]

    def further_scores(self) -> dict[str, dict[str, float | None]]:
        """Return each trial's own score in each further metric, by the metric and the trial."""
        return {
            each.study.criterion.metric: {
                reading.trial.id: reading.score
                for _, task in each.parts
                for reading in task.study.readings
            }
            for each in self.also
        }


class Report(NamedTuple):
    """Everything that `skelly report` lays out.

    Attributes:
        top: How many rows each table shows, or None for all.
        outlines: One for each trial that is shown.
        unsaved: The best trial, if its best value has no checkpoint.
        saved: In that case, the best value that has one.
    """

    findings: Findings
    top: int | None
    listing: Listing
    outlines: list[list[float]]
    unsaved: StoredTrial | None
    saved: Best | None


class Details(NamedTuple):
    """Everything that `skelly show` lays out. There is an outline for each metric."""

    trial: StoredTrial
    statistics: dict[str, dict[str, Any]]
    outlines: list[list[float]]
    machine_use: dict[str, list[Any]]


def outline(batches: Iterable[Sequence[object]], points: int = _OUTLINE_POINTS) -> list[float]:
    """Return a curve's shape: half the mean of each of up to `points` equal stretches.

    Halved, so that the difference of two does not overflow near the largest float. Text is skipped.
    """
    numbers = array("d")
    for values in batches:
        if isinstance(values, array):
            numbers += values if values.typecode == "d" else array("d", values)
        else:
            numbers.extend(_as_float(value) for value in values if isinstance(value, int | float))
    if not numbers:
        return []
    count = min(points, len(numbers))
    edges = [len(numbers) * index // count for index in range(count + 1)]
    return [_half_mean(numbers[start:end]) for start, end in pairwise(edges)]


def _half_mean(numbers: Sequence[float]) -> float:
    divisor = 2 * len(numbers)
    total = sum(numbers)
    return sum(number / divisor for number in numbers) if math.isinf(total) else total / divisor


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf
