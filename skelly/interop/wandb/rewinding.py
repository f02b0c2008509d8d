"""Whether a resumed W&B run has gone back, although nothing restores a checkpoint.

It has once it logs two successive points of a training curve from an iteration that the curve had
reached, or logs the run's very last point again. One row further back may be an evaluation or a
note. The stand-in and the importer both ask here, so that they hold the same rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from skelly.base.metric_names import is_score, is_setting, is_timing, split_of, words
from skelly.interop.wandb.axes import Axes

_MAX_REMEMBERED = 64


class Rewind(NamedTuple):
    """Where a run goes on from, as one of its curves counts.

    Attributes:
        again: The names that it has logged again at that iteration.
    """

    name: str
    iteration: int
    again: frozenset[str]

    def spared(self, names: Iterable[str]) -> list[str]:
        """Of what the earlier rows had at this iteration, in order, return what still counts.

        A validation from before the work that is redone scored the weights that this starts from.
        """
        return list(filter(_is_held_out, itertools.takewhile(lambda n: n not in self.again, names)))


class _Span(NamedTuple):
    first: int
    last: int
    stride: int


class Curves:
    """A run's earlier rows, given to `see`, against those of one later session, given to `hear`."""

    def __init__(self, axes: Axes) -> None:
        self._axes, self._end = axes, 0
        self._spans: dict[str, _Span] = {}
        self._open: set[str] | None = None
        self._points: dict[str, list[int]] = {}
        self._heard: dict[int, set[str]] = {}
        self._evaluated_at: int | None = None

    def see(self, iteration: int, names: Iterable[str]) -> None:
        """Take in an earlier row. What was heard before it is forgotten."""
        for name in names:
            first, last, stride = self._spans.get(name) or (iteration, iteration, 1)
            self._spans[name] = _Span(first, max(last, iteration), max(stride, iteration - last))
        self._end, self._open, self._points, self._heard = iteration, None, {}, {}
        self._evaluated_at = None

    @property
    def _telling(self) -> set[str]:
        """The curves that could yet show it. What was logged once, as training began, is none."""
        if self._open is None:
            curves = {
                name
                for name, (first, last, _) in self._spans.items()
                if last > first or last >= self._end
                if not (self._axes.is_step_metric(name) or is_setting(name))
            }
            self._open = set(filter(_is_of_training, curves)) or set(filter(_is_held_out, curves))
        return self._open

    @property
    def is_settled(self) -> bool:
        """Whether no further row can make a difference."""
        return not self._telling

    def may_go_back(self, names: Iterable[str], iteration: int) -> bool:
        """Say whether a row could be the first of a run that has gone back."""
        return any(n in self._telling and iteration <= self._spans[n].last for n in names)

    def hear(self, names: Collection[str], iteration: int) -> Rewind | None:
        """Take in a new row, or more of it. The one answer, if any, is often for an earlier row."""
        if self.is_settled:
            return None
        if len(self._heard) < _MAX_REMEMBERED:
            self._heard.setdefault(iteration, set()).update(names)
        # An evaluation may log a `loss` too, at any number of steps, but does not train on.
        if any(name not in self._spans and _is_held_out(name) for name in names):
            self._evaluated_at = iteration
        for name in filter(self._telling.__contains__, names):
            start, last = self._start(name, iteration), self._spans[name].last
            may_evaluate = self._evaluated_at in self._points[name][-2:]
            if start is not None and (iteration > last or not may_evaluate):
                self._open = set()
                again = frozenset({name, *self._heard.get(start, ())})
                return Rewind(name, start, again) if start <= last else None
        return None

    def _start(self, name: str, iteration: int) -> int | None:
        """Add a point to a curve, and return the first of those that follow one another."""
        _, last, stride = self._spans[name]
        points = [at for at in self._points.get(name, ()) if at < iteration]
        if len(points) > 1 and points[1] - points[0] <= stride < iteration - points[-1]:
            points = []
        points = self._points[name] = [*points[:2], *points[2:][-1:], iteration]
        if len(points) > 1 and points[1] - points[0] <= stride:
            return points[0]
        if len(points) > 2:  # The first stood apart, or the script now logs less often.
            return points[1]
        return iteration if iteration == last == self._end else None


def _is_held_out(name: str) -> bool:
    return split_of(name) in ("validation", "test")


def _is_of_training(name: str) -> bool:
    """A job that only evaluates logs counters and timings as well, often from 0."""
    is_counter = not is_score(name) and words(name) & {"epoch", "step", "steps", "iteration"}
    return not (_is_held_out(name) or is_counter or is_timing(name))
