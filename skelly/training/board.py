"""A pass's values on their way to a TensorBoard writer."""

from __future__ import annotations

import time
import weakref
from collections.abc import Mapping
from typing import Any

from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.training.scores import BatchValues

_MAX_HELD_STEPS = 1000

# Where each writer's x axis stands, for callers who do not count steps themselves.
_steps_trained: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


class Board:
    """Holds steps back, since a writer reads each value at once and would wait for the device."""

    def __init__(self, writer: Any, name: str, first_iteration: int | None) -> None:
        if not hasattr(writer, "add_scalar"):
            raise SkellyError(f"writer must be a TensorBoard SummaryWriter, not {brief(writer)}.")
        self._writer = writer
        self._name = name
        self._first = _steps_trained.get(writer, 0) if first_iteration is None else first_iteration
        self._held: list[tuple[int, float, BatchValues]] = []

    def add_step(self, index: int, values: BatchValues) -> None:
        """Keep the values of the pass's training batch `index`."""
        self._held.append((self._first + index, time.time(), values))
        if len(self._held) >= _MAX_HELD_STEPS:
            self._write_held()

    def finish(self, steps_trained: int, means: Mapping[str, float]) -> None:
        """Write the steps, and the means at the number of steps trained so far."""
        self._write_held()
        step = _steps_trained[self._writer] = self._first + steps_trained
        for key, mean in means.items():
            self._writer.add_scalar(f"{self._name}/{key}", mean, step)

    def _write_held(self) -> None:
        for step, when, values in self._held:
            for key, value in values.items():
                tag = f"{self._name}_batch/{key}"
                self._writer.add_scalar(tag, float(value), step, walltime=when)
        self._held.clear()
