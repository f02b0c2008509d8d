"""Everything that a report says of a metric: the trials in order, and the verdict."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.readings import (
    OWN_VALUES,
    criterion_for,
    held_out_metric,
    rank_at,
    read_scores,
)
from skelly.postprocess.selection import Ranking, rank_in
from skelly.postprocess.statistics.summary import summarize
from skelly.postprocess.statistics.verdict import Verdict


@dataclass(frozen=True)
class Question:
    """What was asked, as `Project.summary` takes it. None is a default that the trials decide."""

    metric: str | None = None
    mode: str | None = None
    where: str | None = None
    by: list[str] | None = None
    at: str = "last"
    at_mode: str | None = None


class Findings(NamedTuple):
    """The answer."""

    ranking: Ranking
    verdict: Verdict


def find(table: TrialTable, project: Path, question: Question) -> Findings:
    """Rank the trials, and judge their configurations."""
    metric, at = question.metric, question.at
    if metric is None and at not in OWN_VALUES:
        metric = held_out_metric(table, at)
    ranking = rank_in(table, project, metric, question.mode, question.where)
    criterion = criterion_for(table, ranking.metric, ranking.mode, at, question.at_mode)
    readings = read_scores(table, project, table.select(question.where), criterion)
    if criterion.at_mode:
        ranking = rank_at(table, project, ranking, criterion, readings, question.where)
    return Findings(ranking, Verdict(summarize(readings, criterion, question.by)))
