"""The columns of the trials table, and choosing trials by them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import chain

from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Summary
from skelly.postprocess.where import compile_where

Column = Callable[[TrialEntry], object]

BUILT_IN: dict[str, Column] = {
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


def param_names(trials: Iterable[TrialEntry]) -> list[str]:
    """Return every parameter's name, in the order first seen."""
    return list(dict.fromkeys(chain.from_iterable(trial.params for trial in trials)))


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


class TrialTable:
    """The trials of a project with their columns. A metric is read only if a column needs it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.trials = reader.trials()
        self.summaries = functools.cache(reader.summaries)
        self._selected: dict[str, list[TrialEntry]] = {}

    @functools.cached_property
    def metric_names(self) -> list[str]:
        """Every metric's name."""
        return self.reader.metric_names()

    @property
    def numeric_metric_names(self) -> list[str]:
        """The metrics that have a number in some trial."""
        return [
            name
            for name in self.metric_names
            if any(summary.last is not None for summary in self.summaries(name).values())
        ]

    def columns(self, metrics: Iterable[str]) -> dict[str, Column]:
        """Return the built-in columns, the parameters, the statistics of `metrics`, and tags."""
        statistics: dict[str, Column] = {
            f"{metric}.{statistic}": functools.partial(self._statistic, metric, pick)
            for metric in metrics
            for statistic, pick in STATISTICS.items()
        }
        named = column_names(param_names(self.trials), [*BUILT_IN, *statistics], "param.")
        params: dict[str, Column] = {
            column: functools.partial(_param, name) for name, column in named.items()
        }
        return BUILT_IN | params | statistics | {self.tags_column: lambda trial: trial.tags}

    @functools.cached_property
    def tags_column(self) -> str:
        """`tags`, unless a parameter has that name."""
        return column_names(["tags"], param_names(self.trials), "trial.")["tags"]

    def _statistic(
        self, metric: str, pick: Callable[[Summary], object], trial: TrialEntry
    ) -> object:
        summary = self.summaries(metric).get(trial.id)
        return summary and pick(summary)

    def select(self, where: str | None) -> list[TrialEntry]:
        """Return the trials that match an expression, by start time."""
        if where is None or not self.trials:
            return self.trials
        if not isinstance(where, str) or where not in self._selected:
            columns = self.columns(self.metric_names)
            matches = compile_where(where, columns)
            found = [t for t in self.trials if matches(functools.partial(_cell, columns, t))]
            self._selected[where] = found
        return self._selected[where]


def _param(name: str, trial: TrialEntry) -> object:
    return trial.params.get(name)


def _cell(columns: dict[str, Column], trial: TrialEntry, column: str) -> object:
    return columns[column](trial)


def list_trials(index: Index, where: str | None = None) -> list[TrialEntry]:
    """Return the trials that match `where`, by start time."""
    return index.read(lambda reader: TrialTable(reader).select(where))
