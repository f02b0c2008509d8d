"""Applying a filter to a project's trials."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Protocol

from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.errors import BadFile, SkellyError
from skelly.folder.identity import ParamTable
from skelly.index.queries import TrialEntry
from skelly.postprocess import catalog
from skelly.postprocess.where import FilterNote, evaluate
from skelly.postprocess.where_syntax import FilterError


class WholeView(Protocol):
    """What a filter asks of a `View` that is not narrowed."""

    @property
    def trials(self) -> Sequence[TrialEntry]:
        """The trials, by start time."""

    @property
    def params(self) -> ParamTable:
        """Their parameters."""

    @property
    def metric_names(self) -> list[str]:
        """The name of every metric."""

    def columns(self, metrics: Iterable[str]) -> dict[str, catalog.Getter]:
        """Return every column by name."""

    def choose_metric(self, metric: str | None) -> tuple[str, str | None]:
        """Return the metric to rank by, and why."""

    def direction(self, metric: str, mode: str | None = None) -> str | None:
        """Return which end of a metric is best."""


class TrialTable:
    """The `where.Filterable` of a whole project.

    Args:
        metric: The one that is ranked by, if not the default. Its bare name is its best value.
        mode: Its direction, if that was given.
    """

    def __init__(self, view: WholeView, metric: str | None = None, mode: str | None = None) -> None:
        self._view, self._metric, self._mode = view, metric, mode
        rows: dict[str, catalog.Getter] = {"rows": lambda trial: trial.row_count}
        self.names = rows | self._view.columns(self._view.metric_names)
        self.params = set(self._view.params.names)
        self._values: dict[str, list[object]] = {}

    def values(self, column: str) -> Sequence[object]:
        """Return each trial's value, which is None where it has none."""
        if column not in self._values:
            self._values[column] = list(map(self.names[column], self._view.trials))
        return self._values[column]

    @functools.cached_property
    def texts(self) -> list[list[str]]:
        """Each trial's id, name, status, tags and values of the parameters that vary."""
        varying = self._view.params.differing
        found = (
            [each.id, each.name, each.status, *each.tags, *map(each.params.get, varying)]
            for each in self._view.trials
        )
        return [[_spelt(value).lower() for value in own if value is not None] for own in found]

    def statistic(self, metric: str) -> str:
        """Return `min` or `max` for the metric that is ranked by, and `last` for any other."""
        return (metric == self.ranked and self._view.direction(metric, self._mode)) or "last"

    @functools.cached_property
    def ranked(self) -> str | None:
        """The metric that is ranked by, if there is one."""
        try:
            return self._metric or self._view.choose_metric(None)[0]
        except BadFile:
            raise
        except SkellyError:
            return None


def matching(
    view: WholeView,
    condition: str,
    metric: str | None = None,
    mode: str | None = None,
    *,
    may_search: bool = True,
) -> tuple[set[str], list[FilterNote]]:
    """Return the ids of the project's trials that pass, and what should be said beside them."""
    if not view.trials:  # Until there is one, no column is known.
        return set(), []
    passes, notes = evaluate(condition, TrialTable(view, metric, mode), may_search=may_search)
    return {trial.id for trial, kept in zip(view.trials, passes, strict=True) if kept}, notes


def heed(condition: str, notes: Sequence[FilterNote]) -> None:
    """Raise for a doubt, since a command may delete what passes. Warn of any other note."""
    for note in notes:
        if note.is_doubt:
            raise FilterError(condition, note.text, note.start, note.end, "unknown_name")
    for note in notes:
        warn(f"In the filter {brief(condition)}, {note.text}")


def _spelt(value: object) -> str:
    """Write a value as a browser does, since links hold words that were searched for there."""
    if isinstance(value, list):
        return ",".join("" if item is None else _spelt(item) for item in value)
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value)
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return re.sub(r"e-0", "e-", repr(value))
