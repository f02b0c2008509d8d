"""A run's history: W&B's step, and the row that stays open until that moves on.

A finished W&B row is one row of the journal for each iteration that its values have. Until then it
is held, so that it survives a kill and can still change.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from skelly.base.messages import only_warning, warn
from skelly.base.metric_names import Mode, split_of
from skelly.base.values import metric_value
from skelly.errors import SkellyError
from skelly.folder.checkpoints.records import read_records
from skelly.folder.journal import rows_after
from skelly.interop.wandb.axes import Axes, iteration_of
from skelly.interop.wandb.recording.entries import as_held, entries, stored
from skelly.interop.wandb.recording.resuming import EarlierRows
from skelly.tracking.recorder import Recorder

_MAX_SHAPES = 10_000
_FLOATS = frozenset([float])

# What numbers a row, and the step metrics that it has.
_Shape = tuple[str | None, tuple[str, ...]]


class History:
    """Writes one process's calls of `log`.

    Args:
        prefix: Put before each name, where another rank's values have the plain ones.
        earlier: What a resumed run has inherited.

    Attributes:
        step: W&B's step: that of the row which is open, or else of the next.
        counts_on: Whether its first call takes the step from the trial, which may have restored a
            checkpoint by then.
        on_names: Hears of a call's names, unless it has heard of these since `forget_shapes`.
    """

    def __init__(
        self, recorder: Recorder, axes: Axes, prefix: str = "", earlier: EarlierRows | None = None
    ) -> None:
        self.recorder, self.axes, self.prefix, self._earlier = recorder, axes, prefix, earlier
        self.step = self._first_step = earlier.step if earlier else 0
        self.counts_on = self._is_back = False
        self.on_names: Callable[[Collection[str]], None] = lambda names: None
        # Re-entrant, because a signal handler may log while the main thread is logging.
        self.lock = threading.RLock()
        self._open: dict[str, Any] = {}
        self._places: dict[str | None, int] = {}  # The held row of each step metric's values.
        self._shapes: dict[tuple[Any, ...], _Shape | None] = {}
        self._steps_since_resume: set[str] = set()
        self._numeric: dict[str, None] = {}
        self._scores: list[str] = []
        self._monitors: dict[str, Mode] = {}
        self._own_monitors: set[str] = set()

    def log(self, data: Mapping[Any, Any], step: int | None, commit: bool | None) -> None:
        """Add values to the row of a step, and end the row unless it is to stay open."""
        with self.lock:
            if self.counts_on:
                self.counts_on, self.step = False, self._trials_step() if step is None else step
            if self._is_back and step is None and not self._open:
                self._return()
            ends = step is None if commit is None else commit
            if step is not None and step < self.step and not self._rewinds(data, step):
                self._log_late(data, step)
            elif step is not None and step > self.step:
                if ends:
                    self._end_row()
                    self.step = step
                    self._log_whole(data)
                else:
                    self._add(data, step)
            elif ends and not self._open:
                self._log_whole(data)
            else:
                self._add(data, self.step)
                if ends:
                    self._end_row()
                    self.step += 1

    def log_at(self, data: Mapping[Any, Any], iteration: int) -> None:
        """Write a row that has an iteration of its own, and is none of W&B's."""
        with self.lock:
            if row := entries(data):
                self._note(row)
                if self._earlier is not None:
                    self._earlier.hear(row, iteration)
                self._write(iteration, row)

    def finish(self) -> None:
        """End the open row, and move on from its step."""
        with self.lock:
            was_open = self.is_open
            self._end_row()
            self.step += was_open
            self._return()

    def _return(self) -> None:
        """Count on from the earlier rows, unless a step that went back has superseded them."""
        if self._is_back and self._earlier is not None:
            self.step, self._is_back = max(self.step, self._earlier.step), False

    def _end_row(self) -> None:
        if self._open:
            self._close()
            self.recorder.rows.release()

    @property
    def is_open(self) -> bool:
        """Whether the present step has values."""
        return bool(self._open)

    def redefine(self) -> None:
        """Hear that `define_metric` was called, which holds for the open row too."""
        self.forget_shapes()
        self._monitor(self._numeric)
        if self._open:
            self._add({}, self.step)

    def forget_shapes(self) -> None:
        """Look at every name of the next calls again."""
        self._shapes.clear()

    def _trials_step(self) -> int:
        rows = self.recorder.rows
        first = next(rows_after(rows.path, 0), None) if rows.path.exists() else None
        return first["iteration"] if first else rows.next_iteration

    def _log_whole(self, data: Mapping[Any, Any]) -> None:
        """Write a row that is finished by the call that begins it, as most are."""
        step, reached = self.step, self.axes.reached
        self.step += 1
        if (shape := self._shapes.get(tuple(data))) is not None:
            for name in shape[1]:
                if (iteration := iteration_of(data[name])) is None or iteration != data[name]:
                    break
                reached[name] = iteration
            else:
                try:
                    self.recorder.log_row(data, reached[shape[0]] if shape[0] else step, {})
                    return
                except SkellyError:  # Nothing was written, and some value needs converting.
                    pass
        row = self._entries(data, may_wait=True)
        self._rewind(row, step, is_final=True)
        for iteration, values in self.axes.rows(step, row):
            self._write(iteration, values)
        self._check_steps(row)
        self._remember(data, row)

    def _add(self, data: Mapping[Any, Any], step: int) -> None:
        """Hold the row of a step with these values in it, after ending that of an earlier one."""
        rows = self.recorder.rows
        # With none held, a save has taken the values so far.
        if self._open and (step != self.step or not rows.held.rows):
            self._close()
        self.step, is_familiar = step, tuple(data) in self._shapes
        if is_familiar and _FLOATS.issuperset(map(type, data.values())):
            row = dict(data)
        else:
            row = stored(entries(data) if is_familiar else self._entries(data), rows)
        if self._open and row and self._extend(row):
            self._rewind(row, step, is_final=False)
        else:
            self._hold(self._open | row)
        if not is_familiar:
            self._remember(data, row)
        self.recorder.stop_if_pruned()

    def _extend(self, row: dict[str, Any]) -> bool:
        """Add values to the held rows, if that moves none of those that they have."""
        additions: dict[tuple[int, bool], dict[str, Any]] = {}
        for name, value in row.items():
            before, is_media = self._open.get(name), type(value) is list
            if self.axes.is_step_metric(name):
                if type(before) is not type(value) or before != value:
                    return False
                continue
            index = self._places.get(self.axes.definition(name).step_metric)
            if index is None or (before is not None and is_media != (type(before) is list)):
                return False
            additions.setdefault((index, is_media), {})[self.prefix + name] = value
        if is_extended := self.recorder.rows.extend_held(additions):
            self._open |= row
        return is_extended

    def _hold(self, row: dict[str, Any]) -> None:
        self._rewind(row, self.step, is_final=False)
        places: dict[str | None, int] = {None: 0}
        if self.axes.definitions or self.prefix or not row:
            placed = self.axes.placed(self.step, row)
            held = [as_held(iteration, self._prefixed(values)) for iteration, values in placed]
            places = {
                self.axes.definition(name).step_metric: index
                for index, (_, values) in enumerate(placed if self._open else ())
                for name in values
                if not self.axes.is_step_metric(name)
            }
        else:
            held = [as_held(self.step, row)]
        try:
            self.recorder.rows.hold(held, release=not self._open)
            self._open, self._places = row, places
        except SkellyError as error:
            warn(f"Training goes on, but this is not recorded: {error}", key="row too large")

    def _close(self) -> None:
        row, self._open = self._open, {}
        self._rewind(row, self.step, is_final=True)
        if self.axes.definitions:
            self.axes.note_steps(row)
            self._check_steps(row)

    def _log_late(self, data: Mapping[Any, Any], step: int) -> None:
        if step >= self._first_step or self.step > self._first_step:
            warn(
                f"wandb.log was given step {step} after step {self.step}. W&B would drop such "
                "values, and skelly keeps them at the step that they name.",
                key="step went back",
            )
        row = self._entries(data)
        self._rewind(row, step, is_final=True)
        for iteration, values in self.axes.rows(step, row):
            self._write(iteration, values)

    def _write(self, iteration: int, values: dict[str, Any]) -> None:
        with only_warning():
            self.recorder.log_row(self._prefixed(values), iteration, {})

    def _prefixed(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.prefix + n: v for n, v in values.items()} if self.prefix else values

    def _entries(self, data: Mapping[Any, Any], *, may_wait: bool = False) -> dict[str, Any]:
        row = entries(data, may_wait=may_wait)
        for name in filter(self.axes.is_step_metric, row) if may_wait else ():
            if type(row[name]) is not list:
                row[name] = metric_value(name, row[name])
        self._note(row)
        return row

    def _remember(self, data: Mapping[Any, Any], row: dict[str, Any]) -> None:
        """Let later calls with these keys skip the checks, and if they can, go straight through."""
        if self._is_unsettled:
            return
        if len(self._shapes) > _MAX_SHAPES:
            self.forget_shapes()
        numbering, *others = {*self.axes.step_metrics_of(row).values()} or {None}
        is_plain = list(data) == list(row) and list not in map(type, row.values())
        is_known = numbering is None or numbering in self.axes.reached
        steps = tuple(filter(self.axes.is_step_metric, row))
        is_direct = row and is_plain and is_known and not others and not self.prefix
        if list(data) == list(row):
            self._shapes[tuple(data)] = (numbering, steps) if is_direct else None

    @property
    def _is_unsettled(self) -> bool:
        return self._earlier is not None and not self._earlier.curves.is_settled

    def _rewinds(self, data: Mapping[Any, Any], step: int) -> bool:
        """Say whether a resumed run may go on from this earlier step, and if so move back to it."""
        if self._earlier is None or step >= self._earlier.step or not self._is_unsettled:
            return False
        placed = self.axes.placed(step, entries(data))
        if not any(self._earlier.curves.may_go_back(values, at) for at, values in placed):
            return False
        self._end_row()
        self.step, self._first_step, self._is_back = step, step, True
        return True

    def _rewind(self, row: dict[str, Any], step: int, *, is_final: bool) -> None:
        if self._earlier is None or not self._is_unsettled:
            return
        numbering = self.axes.step_metrics_of(row)
        self._steps_since_resume.update(filter(self.axes.is_step_metric, row))
        # A step metric that is not in the row may come yet, or be left from before the resume.
        known = {None, *(self._steps_since_resume if is_final else row)}
        for iteration, values in self.axes.placed(step, row):
            self._earlier.hear([name for name in values if numbering[name] in known], iteration)

    def _check_steps(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            step_metric = self.axes.definition(name).step_metric
            if type(value) is float and self.axes.is_step_metric(name) and value % 1 > 0:
                warn(
                    f"The step metric {name!r} is {value}, and an iteration is a whole number, so "
                    "it is rounded up. Rows keep its exact value.",
                    key=f"fractional step {name}",
                )
            elif step_metric not in (None, name) and step_metric not in self.axes.reached:
                warn(
                    f"define_metric counts {name!r} by {step_metric!r}, which has not been logged "
                    "as a number. Until it is, such values are at iteration 0.",
                    key=f"no step {step_metric}",
                )

    def _note(self, row: Mapping[str, Any]) -> None:
        self.on_names(row)
        new = [n for n in row if n not in self._numeric and type(row[n]) not in (str, list)]
        if new:
            self._numeric |= dict.fromkeys(new)
            self._monitor(new)

    def _monitor(self, names: Iterable[str]) -> None:
        """Record which way the metrics are better. What a checkpoint monitors stays first."""
        if self.prefix or not any(
            said.summaries or said.goal for said in self.axes.definitions.values()
        ):
            return
        told = [n for n in names if self.axes.direction(n) or split_of(n) == "validation"]
        self._scores = list(dict.fromkeys([*self._scores, *told]))
        if told and (monitors := self.axes.monitors(self._scores)) != self._monitors:
            self._monitors = monitors
            with only_warning(), self.recorder.trial.updating() as record:
                own = set() if read_records(self.recorder.trial) else self._own_monitors
                kept = {name: mode for name, mode in record.monitors.items() if name not in own}
                self._own_monitors = own | (monitors.keys() - kept.keys())
                record.monitors = kept | monitors | kept
