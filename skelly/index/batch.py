"""Turning rows into columns, a few rows at a time, so that parsed lines need not be kept.

Most of the cost of many values is in memory: an object for each, which every later pass and the
garbage collector must fetch again. So the floats of wide rows are packed as they come.
"""

from __future__ import annotations

import itertools
import operator
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from skelly.base.values import INT64, RESERVED_NAMES, decode
from skelly.folder.journal import Row

AXES = ("iteration", "logged_at")
NUMBERS = frozenset({float, int, bool})
ONLY_FLOATS, ONLY_INTEGERS = frozenset({float}), frozenset({int})

_PLAIN = NUMBERS | {str}
_ITERATION, _TIME, _VALUES = map(operator.itemgetter, (*AXES, "values"))
# Indexing costs something for each name in a batch, which this many values of each dwarf.
_ENOUGH_PER_NAME = 256
_PLACES_PER_NAME = 4
_WIDE = 32


class LoggedValues:
    """The decoded values of one name in a batch of rows.

    Attributes:
        rows: Their ascending row numbers, as a range if none is skipped.
        values: A list, or an array of floats.
        has_wide_integers: Whether SQLite's 64 bits are too few for some value.
    """

    __slots__ = ("has_wide_integers", "rows", "types", "values")

    def __init__(self, rows: Sequence[int], values: Sequence[Any]) -> None:
        types = ONLY_FLOATS if type(values) is array else set(map(type, values))
        if not types <= _PLAIN:
            decoded = zip(rows, map(decode, values), strict=True)
            known = [(row, value) for row, value in decoded if type(value) in _PLAIN]
            rows = _compact(array("I", [row for row, _ in known]))
            values = [value for _, value in known]
            types = set(map(type, values))
        self.rows, self.values, self.types = rows, values, types
        self.has_wide_integers = False
        if int in types:
            whole = values if types == ONLY_INTEGERS else [v for v in values if type(v) is int]
            self.has_wide_integers = min(whole) not in INT64 or max(whole) not in INT64

    def first_text_row(self) -> int:
        """Return the first row with text, of which there must be some."""
        return next(
            r for r, value in zip(self.rows, self.values, strict=True) if type(value) is str
        )


def _compact(rows: Sequence[int]) -> Sequence[int]:
    return range(rows[0], rows[-1] + 1) if rows and rows[-1] - rows[0] < len(rows) else rows


class _Narrow(list[Any]):
    """The values of the rows that have one list of names, end to end."""

    __slots__ = ("rows", "width")

    def __init__(self, width: int) -> None:
        self.rows, self.width = array("I"), width

    def column(self, at: int) -> Sequence[Any]:
        return self[at :: self.width] if self.width > 1 else self


class _Wide:
    """The same for many names: floats in an array, and other values by their place in it."""

    def __init__(self, width: int) -> None:
        self.rows, self.width = array("I"), width
        self._floats = array("d")
        self._others: defaultdict[int, dict[int, Any]] = defaultdict(dict)

    def extend(self, values: Iterable[Any]) -> None:
        cells = list(values)
        if operator.countOf(map(type, cells), float) < self.width:
            row = len(self._floats) // self.width
            is_other = map(operator.is_not, map(type, cells), itertools.repeat(float))
            for at in itertools.compress(range(self.width), is_other):
                self._others[at][row], cells[at] = cells[at], 0.0
        self._floats.frombytes(struct.pack(f"{self.width}d", *cells))

    def column(self, at: int) -> Sequence[Any]:
        floats = self._floats[at :: self.width]
        if others := self._others.get(at):
            return list(map(others.get, range(len(floats)), floats))
        return floats


class MediaRow(NamedTuple):
    """The media of a row, not yet checked. `is_alone` if its line gives no row of values."""

    journal: str
    line: int
    iteration: int
    logged_at: float
    media: Any
    is_alone: bool = False


class RowBatch:
    """The rows that are indexed together.

    Attributes:
        end: The number of the row after the last.
        media: What was read of media, which has no row numbers.
    """

    def __init__(self, first_row: int) -> None:
        self.first_row = self.end = first_row
        self.media: list[MediaRow] = []
        self._iterations: list[int] = []
        self._times = array("d")
        self._value_count = self._place_count = 0
        # Loops log the same few lists of names again and again.
        self._shapes: dict[tuple[str, ...], _Narrow | _Wide] = {}
        self._places: defaultdict[str, list[tuple[_Narrow | _Wide, int]]] = defaultdict(list)

    def add(self, rows: list[Row]) -> None:
        """Take in the next rows."""
        self._iterations += map(_ITERATION, rows)
        self._times.frombytes(struct.pack(f"{len(rows)}d", *map(_TIME, rows)))
        logged, shapes = list(map(_VALUES, rows)), self._shapes
        for number, values in enumerate(logged, self.end):
            if (shape := shapes.get(tuple(values))) is None:
                if self._place_count > _PLACES_PER_NAME * len(self._places):
                    self._add_by_name(number, values)
                    continue
                shape = self._new_shape(tuple(values))
            shape.rows.append(number)
            shape.extend(values.values())
        self._value_count += sum(map(len, logged))
        self.end += len(rows)

    def _add_by_name(self, number: int, values: dict[str, Any]) -> None:
        """Where each row has a list of names of its own, keeping those lists would gain nothing."""
        shapes = self._shapes
        for name, value in values.items():
            if (shape := shapes.get((name,))) is None:
                shape = self._new_shape((name,))
            shape.rows.append(number)
            shape.extend((value,))

    def _new_shape(self, names: tuple[str, ...]) -> _Narrow | _Wide:
        shape = self._shapes[names] = (_Narrow if len(names) < _WIDE else _Wide)(len(names))
        for at, name in enumerate(names):
            self._places[name].append((shape, at))
        self._place_count += len(names)
        return shape

    def is_enough(self) -> bool:
        """Say whether more rows would not make indexing them cheaper."""
        return self._value_count >= _ENOUGH_PER_NAME * len(self._places)

    @property
    def names(self) -> list[str]:
        """Those of the columns, and perhaps some that have no value that can be read."""
        return [*AXES, *(name for name in self._places if name not in RESERVED_NAMES)]

    def axes(self) -> tuple[LoggedValues, LoggedValues]:
        """Return each row's iteration and time."""
        numbers = range(self.first_row, self.end)
        return LoggedValues(numbers, self._iterations), LoggedValues(numbers, self._times)

    def columns(self) -> Iterator[tuple[str, LoggedValues]]:
        """Yield the metrics in the order that they first appear."""
        for name, places in self._places.items():
            if len(places) == 1:
                ((shape, at),) = places
                column = LoggedValues(_compact(shape.rows), shape.column(at))
            else:
                by_row: dict[int, Any] = {}
                for shape, at in places:
                    by_row.update(zip(shape.rows, shape.column(at), strict=True))
                rows = array("I", sorted(by_row))
                column = LoggedValues(_compact(rows), [by_row[row] for row in rows])
            if column.values and name not in RESERVED_NAMES:
                yield name, column
