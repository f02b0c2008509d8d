"""The columns that `Project.trials` has and a filter may name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Summary
from skelly.postprocess.where import compile_where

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


# Superseded by `View`, and kept until the last caller has moved.


def param_names(trials: Iterable[TrialEntry]) -> list[str]:
    """Return every parameter's name, in the order first seen."""
    return list(dict.fromkeys(chain.from_iterable(trial.params for trial in trials)))


class TrialTable:
    """The trials of a project with their columns."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.trials = reader.trials()
        self.summaries = functools.cache(reader.summaries)
        self.metric_names = reader.metric_names()
        self.tags_column = tags_column(param_names(self.trials))

    @property
    def numeric_metric_names(self) -> list[str]:
        """The metrics that have a number in some trial."""
        return [
            name
            for name in self.metric_names
            if any(summary.last is not None for summary in self.summaries(name).values())
        ]

    def columns(self, metrics: Iterable[str]) -> dict[str, Getter]:
        """Return the columns."""
        return trial_columns(param_names(self.trials), metrics, self.summaries)

    def select(self, where: str | None) -> list[TrialEntry]:
        """Return the trials that match an expression, by start time."""
        if where is None or not self.trials:
            return self.trials
        columns = self.columns(self.metric_names)
        matches = compile_where(where, columns)
        return [t for t in self.trials if matches(functools.partial(_cell, columns, t))]


def _cell(columns: dict[str, Getter], trial: TrialEntry, column: str) -> object:
    return columns[column](trial)


def list_trials(index: Index, where: str | None = None) -> list[TrialEntry]:
    """Return the trials that match `where`, by start time."""
    return index.read(lambda reader: TrialTable(reader).select(where))
