"""The columns of a table of trials, which a filter may name, and of a table of rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from skelly.base.values import RESERVED_NAMES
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
_OF_FORKS: dict[str, Getter] = {
    "parent.trial_id": lambda trial: trial.parent and trial.parent.trial_id,
    "parent.iteration": lambda trial: trial.parent and trial.parent.iteration,
}
STATISTICS: dict[str, Callable[[Summary], object]] = {
    "last": lambda summary: summary.last,
    "min": lambda summary: summary.low and summary.low.value,
    "max": lambda summary: summary.high and summary.high.value,
    "mean": lambda summary: summary.mean,
}
ROW_AXES = ("iteration", "logged_at")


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
    params: list[str],
    metrics: Iterable[str],
    summaries: Callable[[str], dict[str, Summary]],
    code: Getter,
    *,
    has_forks: bool = False,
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
    labels = Labels.beside(params)
    found = BUILT_IN | own | statistics | {labels.code: code, labels.tags: lambda trial: trial.tags}
    names = column_names(list(_OF_FORKS), found, "trial.") if has_forks else {}
    return found | {column: _OF_FORKS[name] for name, column in names.items()}


def _param(name: str, trial: TrialEntry) -> object:
    return trial.params.get(name)


class Labels(NamedTuple):
    """What the columns are called that group trials and are no parameters."""

    code: str
    name: str
    tags: str
    trial_id: str
    fork: str

    @classmethod
    def beside(cls, params: Iterable[str]) -> Labels:
        """Return names that clash with none of these parameters, which keep their own."""
        return cls(*column_names(list(cls._fields), params, "trial.").values())


def statistics_of(summaries: dict[str, Summary]) -> dict[str, dict[str, Any]]:
    """Return each metric's statistics by their titles."""
    return {
        name: {title: pick(summary) for title, pick in STATISTICS.items()}
        for name, summary in summaries.items()
    }


class RowLayout:
    """The trial's id, the axes, the metrics and the parameters, with no two columns named alike.

    Attributes:
        series: The column of each axis and metric, by its name.
        params: The same for parameters.
        columns: Every column, in order.
    """

    def __init__(self, logged: Iterable[str], params: list[str]) -> None:
        self.metrics = [name for name in dict.fromkeys(logged) if name not in RESERVED_NAMES]
        self.params = column_names(params, RESERVED_NAMES, "param.")
        self.series = {name: name for name in ROW_AXES}
        self.series |= column_names(self.metrics, self.params.values(), "metric.")
        self.columns = ["trial_id", *self.series.values(), *self.params.values()]
