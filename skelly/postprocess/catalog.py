"""The columns that `Project.trials` has and a filter may name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from skelly.index.queries import TrialEntry
from skelly.index.series import Summary

Getter = Callable[[TrialEntry], object]

BUILT_IN: dict[str, Getter] = {
    "trial_id": lambda trial: trial.id,
    "name": lambda trial: trial.name,
    "status": lambda trial: trial.status,
    "started_at": lambda trial: trial.started_at,
    "duration_s": lambda trial: trial.duration_s,
}
STATISTICS: dict[str, Callable[[Summary], object]] = {
    "last": lambda summary: summary.last,
    "min": lambda summary: summary.low and summary.low.value,
    "max": lambda summary: summary.high and summary.high.value,
    "mean": lambda summary: summary.mean,
}


def column_names(names: list[str], taken: Iterable[str], prefix: str) -> dict[str, str]:
    """Give each name a column: itself, or prefixed as often as it takes to clash with nothing."""
    taken = set(taken)
    used = taken | set(names)
    columns = {}
    for name in names:
        column = name
        if name in taken:
            while column in used:
                column = prefix + column
            used.add(column)
        columns[name] = column
    return columns


def trial_columns(
    params: list[str], metrics: Iterable[str], summaries: Callable[[str], dict[str, Summary]]
) -> dict[str, Getter]:
    """Return every column by name. A metric is read only once one of its columns is."""

    def statistic(metric: str, pick: Callable[[Summary], object], trial: TrialEntry) -> object:
        summary = summaries(metric).get(trial.id)
        return summary and pick(summary)

    statistics: dict[str, Getter] = {
        f"{metric}.{title}": functools.partial(statistic, metric, pick)
        for metric in metrics
        for title, pick in STATISTICS.items()
    }
    own: dict[str, Getter] = {
        column: functools.partial(_param, name)
        for name, column in column_names(params, [*BUILT_IN, *statistics], "param.").items()
    }
    return BUILT_IN | own | statistics | {tags_column(params): lambda trial: trial.tags}


def _param(name: str, trial: TrialEntry) -> object:
    return trial.params.get(name)


def tags_column(params: list[str]) -> str:
    """Return `tags`, unless a parameter has that name."""
    return column_names(["tags"], params, "trial.")["tags"]


def statistics_of(summaries: dict[str, Summary]) -> dict[str, dict[str, Any]]:
    """Return each metric's statistics by their titles."""
    return {
        name: {title: pick(summary) for title, pick in STATISTICS.items()}
        for name, summary in summaries.items()
    }
