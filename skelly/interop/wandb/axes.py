"""Which iteration each value of a W&B row gets, and which way a metric is better.

The stand-in and the importer both ask here, so that they hold the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from skelly.base import metric_names
from skelly.base.metric_names import Mode
from skelly.base.values import INT64

_V = TypeVar("_V")

_GOALS: dict[str, Mode] = {"minimize": "min", "min": "min", "maximize": "max", "max": "max"}
# People ask for the largest of these to see the worst case.
_WATCHED = frozenset({"norm", "grad", "gradient", "gradients", "epoch", "step", "steps"})


class Definition(NamedTuple):
    """What `define_metric` has said of a name, or of all that begin alike."""

    step_metric: str | None = None
    summaries: tuple[str, ...] = ()
    goal: Mode | None = None


class Axes:
    """One run's `define_metric` calls, and the value that each step metric last had.

    Attributes:
        definitions: By name, or by a pattern that ends in `*`.
        reached: Each step metric's latest iteration.
    """

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self.reached: dict[str, int] = {}
        self._step_metrics: set[str] = set()
        self._resolved: dict[str, Definition] = {}

    def define(
        self,
        name: str,
        step_metric: str | None = None,
        summary: str | Iterable[str] | None = None,
        goal: str | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Take in a call of `define_metric`. What it leaves out stays, unless it overwrites."""
        before = Definition() if overwrite else self.definitions.get(name, Definition())
        words = summary.split(",") if isinstance(summary, str) else summary or ()
        self.definitions[name] = Definition(
            step_metric or before.step_metric,
            tuple(word.strip().lower() for word in words) or before.summaries,
            _GOALS.get(str(goal).lower(), before.goal),
        )
        named = {each.step_metric for each in self.definitions.values()}
        self._step_metrics = {each for each in named if each and _is_logged(each)}
        self._resolved.clear()

    def definition(self, name: str) -> Definition:
        """Return what holds for a metric. Its own name wins, and then the longest pattern."""
        if (found := self._resolved.get(name)) is None:
            patterns = [p for p in self.definitions if p[-1:] == "*" and name.startswith(p[:-1])]
            fitting = [name] * (name in self.definitions) + sorted(patterns, key=len, reverse=True)
            said = [self.definitions[each] for each in fitting]
            step = next((each.step_metric for each in said if each.step_metric), None)
            found = self._resolved[name] = Definition(
                step if step in self._step_metrics else None,
                next((each.summaries for each in said if each.summaries), ()),
                next((each.goal for each in said if each.goal), None),
            )
        return found

    def rows(self, step: int, values: Mapping[str, _V]) -> list[tuple[int, dict[str, _V]]]:
        """Split a finished W&B row, whose names are flat, into rows with an iteration each."""
        rows = self.placed(step, values)
        self.note_steps(values)
        return rows

    def note_steps(self, values: Mapping[str, Any]) -> None:
        """Remember where a finished row leaves the step metrics."""
        self.reached |= self._iterations_in(values)

    def placed(self, step: int, values: Mapping[str, _V]) -> list[tuple[int, dict[str, _V]]]:
        """Do as `rows` does, for a row that may yet change. Nothing is remembered.

        A step metric that the row lacks counts as it last stood, or as 0 until it is logged.
        """
        if not self._step_metrics:
            return [(step, dict(values))] if values else []
        reached = self.reached | self._iterations_in(values)
        rows: dict[int, dict[str, _V]] = {}
        for name, step_metric in self.step_metrics_of(values).items():
            iteration = step if step_metric is None else reached.get(step_metric, 0)
            rows.setdefault(iteration, {})[name] = values[name]
        return list(rows.items())

    def step_metrics_of(self, names: Iterable[str]) -> dict[str, str | None]:
        """Return what numbers each name of one row; None is W&B's own step.

        A step metric goes with the values that it numbers. If there are none, it goes with the
        others, so that they can be drawn against it.
        """
        found = {name: self.definition(name).step_metric for name in names}
        used = [step for name, step in found.items() if name not in self._step_metrics]
        for name in self._step_metrics.intersection(found):
            if name in used or not used:
                found[name] = name if name in used else found[name] or name
            elif found[name] in (None, name):
                found[name] = used[0]
        return found

    def is_step_metric(self, name: str) -> bool:
        """Say whether a name numbers other metrics."""
        return name in self._step_metrics

    def _iterations_in(self, values: Mapping[str, Any]) -> dict[str, int]:
        found = ((name, iteration_of(values.get(name))) for name in self._step_metrics)
        return {name: iteration for name, iteration in found if iteration is not None}

    def direction(self, name: str) -> Mode | None:
        """Return which way the script has said that a metric is better, if it has."""
        _, summaries, goal = self.definition(name)
        if goal or self.is_step_metric(name):
            return goal
        if ("min" in summaries) == ("max" in summaries):
            return "min" if "best" in summaries and "min" not in summaries else None
        mode: Mode = "min" if "min" in summaries else "max"
        is_watched = metric_names.words(name) & _WATCHED or metric_names.may_be_timing(name)
        is_no_score = not metric_names.is_score(name) and (
            is_watched or metric_names.is_setting(name)
        )
        return None if is_no_score or metric_names.contradicts_name(name, mode) else mode

    def monitors(self, names: Iterable[str]) -> dict[str, Mode]:
        """Return a trial's monitors, given the metrics that it has logged.

        Reports rank by the first. Saying which way the training loss is better does not ask for
        that, so a validation score comes before it.
        """
        names = list(names)
        said = {name: mode for name in names if (mode := self.direction(name))}
        if not said:
            return {}
        likeliest = [name for name, _ in metric_names.ranking_candidates(names)]
        ordered = [*(name for name in likeliest if name in said), *said]
        validating = (n for n in [*ordered, *likeliest] if metric_names.split_of(n) == "validation")
        first = dict.fromkeys(name for name in [next(validating, ordered[0]), *ordered])
        return {name: said.get(name) or metric_names.guess_mode(name) or "min" for name in first}


def iteration_of(value: object) -> int | None:
    """Return the iteration that a step metric's value stands for, if it is a number.

    A fraction is rounded up: epoch 0.5 is on the way to 1, and must not pass for the score at 0.
    """
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if isinstance(value, float):
        # Adding up tenths gives 3.0000000000000004.
        value = math.ceil(round(value, 9)) if math.isfinite(value) else INT64.stop
    return value if value in INT64 else None


def _is_logged(step_metric: str) -> bool:
    """W&B's own step and clocks may be named too."""
    return step_metric not in ("_step", "_runtime", "_timestamp")
