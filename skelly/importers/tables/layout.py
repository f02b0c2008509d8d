"""Telling which of a table's columns mean what, and reading its rows by that."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from skelly.base.messages import warn
from skelly.base.metric_names import is_split
from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile, suggest
from skelly.importers.runs import SourceRow
from skelly.importers.tables.cells import is_whole
from skelly.importers.tables.column_names import (
    INDEX,
    METRIC_NAMES,
    PHASES,
    PLURAL_STEPS,
    STEPS,
    TIMES,
    named,
    plain,
)
from skelly.importers.tables.survey import Columns, SourceTable
from skelly.importers.text_file import NotAHistory

# What --step takes to number the rows, unless a column has this name.
ROW_ORDER = "row"
_LONG_PHASES = ("evaluation", "testing")

Numbered = Iterator[tuple[int, Mapping[str, Value]]]


class TableLayout:
    """A table's step and time columns. The rest are metrics.

    Attributes:
        step: None if rows are numbered in order.
        apart: The columns that are not metrics.
    """

    def __init__(self, table: SourceTable, columns: Columns, step: str | None) -> None:
        self._table, self._columns = table, columns
        self.step = self._given_step(step) if step else self._found_step()
        times = (
            x
            for x in named(columns, TIMES)
            if x != self.step and columns[x].holds_times(table.path)
        )
        self.time = next(times, None)
        # Records that were joined from several logs may spell the step differently.
        spellings = named(columns, [plain(self.step)]) if self.step and not table.separator else []
        self._steps = list(dict.fromkeys([self.step, *spellings])) if self.step else []
        self.apart = {name for name in (*self._steps, self.time) if name}
        if INDEX in columns and columns[INDEX].is_whole:
            self.apart.add(INDEX)
        labels = (x for x in named(columns, METRIC_NAMES) if not columns[x].is_numeric)
        self.value = next(iter(named(columns, ["value"])), None)
        # A long table has a row for each value, and its metric's name in another column.
        self.label = next(labels, None) if self.value else None
        self._phase: str | None = None
        self._counts: list[str] = []

    def find_phase(self) -> None:
        """Look for a column of `train` and `val`, whose rows must not share one curve."""
        for name in named(self._columns, PHASES):
            words = self._columns[name].words
            if words and all(is_split(x) or x.lower() in _LONG_PHASES for x in words):
                self._phase, self._counts = name, named(self._columns, STEPS)
                self.apart.add(name)
                return

    def rows(self, records: Numbered, left_out: dict[str, int]) -> Iterator[SourceRow]:
        """Read one run's records. One that has no step is at that of the record before it."""
        columns, iteration = self._columns, 0
        strays = 0
        if self.step and self._table.separator:
            records = self._without_totals(records, left_out)
        for count, (_, record) in enumerate(records):
            steps = columns.values_in(record, self._steps).values()
            step = next(iter(steps), None) if self.step else count
            if step is not None and not is_whole(step):
                strays += 1
                continue
            iteration = iteration if step is None else int(step)
            values = columns.values_in(record, [x for x in record if x not in self.apart])
            if self.label in values and self.label and self.value:
                label, value = str(values.pop(self.label)), values.pop(self.value, None)
                values |= {} if value is None else {label: value}
            if self._phase and (phase := columns[self._phase].value(record.get(self._phase, ""))):
                values = {self._in_phase(x, str(phase).lower()): v for x, v in values.items()}
            time = columns[self.time].time(record.get(self.time, "")) if self.time else None
            if values:
                yield iteration, time, values
        if strays:
            what = f"rows of {self._table.path.name} whose {self.step!r} is not a number"
            left_out[what] = strays

    def _in_phase(self, name: str, phase: str) -> str:
        return name if name in self._counts or name.lower().startswith(phase) else f"{phase}/{name}"

    def _without_totals(self, records: Numbered, left_out: dict[str, int]) -> Numbered:
        """Leave out a last row that alone has no step, and is under the figures of the rest."""
        above: Mapping[str, Value] = {}
        for count, (line, record) in enumerate(records):
            if self.step not in record:
                following = next(records, None)
                if following is None and count > 1 and record.keys() <= above.keys():
                    left_out[f"last rows with no {self.step!r}, taken for totals"] = 1
                    return
                yield from itertools.chain([(line, record)], filter(None, [following]), records)
                return
            above = record
            yield line, record

    def warn_of_words(self) -> None:
        """Point at text among numbers, which may be a number that was not understood."""
        for name, column in self._columns.items():
            if (
                column.is_numeric
                and column.first_word
                and (name == self.step or name not in self.apart)
            ):
                line, text = column.first_word
                fate = "its row is left out" if name == self.step else "it is kept as text"
                where = f"{self._table.path}: line {line}"
                warn(f"{where}: {brief(text)} under {name!r} is not a number, so {fate}.")

    def _found_step(self) -> str | None:
        columns = self._columns
        counts = [columns[x] for x in named(columns, STEPS)]
        counts += [
            columns[x]
            for x in named(columns, PLURAL_STEPS)
            if columns[x].rises and not columns[x].goes_back
        ]
        counts = [column for column in counts if column.is_whole and column.is_numeric]
        # A batch's number starts again in each epoch, and so is no step beside one that only rises.
        steady = [column for column in counts if column.rises and not column.goes_back]
        if not counts and INDEX in columns and columns[INDEX].is_whole:
            return INDEX
        return next((column.name for column in steady + counts), None)

    def _given_step(self, step: str) -> str | None:
        name = (
            step if step in self._columns else next(iter(named(self._columns, [plain(step)])), None)
        )
        if name is None and step == ROW_ORDER:
            return None
        if name is None:
            why = f"it has no column {step!r} for --step. {suggest(step, self._columns)}"
            raise NotAHistory.at(self._table.path, why)
        column = self._columns[name]
        if column.is_filled and not (column.is_whole and column.is_numeric):
            raise BadFile.at(
                self._table.path,
                f"{name!r} is not all whole numbers, so it cannot be the step. Choose another "
                f"column, or number the rows with --step {ROW_ORDER}, which keeps it as a metric.",
            )
        return name
