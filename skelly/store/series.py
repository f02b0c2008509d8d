"""One metric of one trial as the index holds it: packed blocks and a running summary."""

from __future__ import annotations

import functools
import operator
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from skelly.store.journal import Row
from skelly.store.trial_file import Mode
from skelly.values import INT64, RESERVED_NAMES, Value, decode, encode

# A block is extended until it has this many values, so that slow logging still reads fast.
_FULL_BLOCK = 256
_NUMBERS = frozenset({float, int, bool})
_PLAIN = _NUMBERS | {str}

FLOATS, INTEGERS, JSON = "d", "q", "j"


class Block(NamedTuple):
    """Values with their row numbers. Two blocks of a kind join by joining their bytes."""

    kind: str
    row_numbers: bytes
    data: bytes

    @classmethod
    def pack(cls, column: Column) -> Block:
        """Pack a column as tightly as its types allow."""
        row_numbers = array("I", column.rows).tobytes()
        if column.types == {float}:
            return cls(FLOATS, row_numbers, array("d", column.values).tobytes())
        if column.types == {int} and not column.has_wide_integers:
            return cls(INTEGERS, row_numbers, array("q", column.values).tobytes())
        return cls(JSON, row_numbers, orjson.dumps(encode(column.values))[1:-1] + b",")

    def rows(self) -> Sequence[int]:
        """Return the row numbers."""
        return array("I", self.row_numbers)

    def values(self) -> Sequence[Value]:
        """Return the values, each with its own type."""
        if self.kind == JSON:
            return list(map(decode, orjson.loads(b"[" + self.data[:-1] + b"]")))
        return array(self.kind, self.data)


@dataclass
class Column:
    """The decoded values of one name in a batch of rows."""

    rows: Sequence[int]
    values: list[Any]
    types: set[type] = field(init=False)

    def __post_init__(self) -> None:
        self.types = set(map(type, self.values))
        if not self.types <= _PLAIN:
            decoded = zip(self.rows, map(decode, self.values), strict=True)
            known = [(row, value) for row, value in decoded if type(value) in _PLAIN]
            self.rows, self.values = [row for row, _ in known], [value for _, value in known]
            self.types = set(map(type, self.values))

    @property
    def has_wide_integers(self) -> bool:
        """Whether SQLite's 64 bits are too few for some value."""
        if self.types == {int}:
            return min(self.values) not in INT64 or max(self.values) not in INT64
        return int in self.types and any(type(v) is int and v not in INT64 for v in self.values)


def columns_of(rows: list[Row], first_row: int) -> dict[str, Column]:
    """Transpose rows, in the order that names first appear, after `iteration` and `logged_at`."""
    numbers = range(first_row, first_row + len(rows))
    columns = {
        "iteration": Column(numbers, [row["iteration"] for row in rows]),
        "logged_at": Column(numbers, [float(row["logged_at"]) for row in rows]),
    }
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for number, row in zip(numbers, rows, strict=True):
        for name, value in row["values"].items():
            found[name] += number, value
    for name, pairs in found.items():
        column = Column(pairs[::2], pairs[1::2])
        if column.values and name not in RESERVED_NAMES:
            columns[name] = column
    return columns


class Extreme(NamedTuple):
    """The lowest or highest value of a series, where it first occurred."""

    value: float
    row: int
    iteration: int


@dataclass
class Summary:
    """What listings and rankings need, updated batch by batch. NaN counts only as `last`."""

    id: int
    name: str
    numbers: int = 0
    total: float = 0.0
    last: float | None = None
    low: Extreme | None = None
    high: Extreme | None = None
    ascending: bool = True
    tail_row: int = 0
    tail_kind: str = ""
    tail_size: int = 0

    @classmethod
    def from_json(cls, text: str) -> list[Summary]:
        """Undo `to_json` for any number of summaries joined by commas."""
        saved = orjson.loads(f"[{text}]")
        summaries = [cls(*fields) for fields in (decode(saved) if '{"$' in text else saved)]
        for summary in summaries:
            if summary.low and summary.high:
                summary.low, summary.high = Extreme(*summary.low), Extreme(*summary.high)
        return summaries

    def to_json(self) -> str:
        """Return the text to store."""
        fields = [list(item) if type(item) is Extreme else item for item in vars(self).values()]
        return orjson.dumps(encode(fields)).decode()

    @property
    def mean(self) -> float | None:
        """The mean of the numbers."""
        return self.total / self.numbers if self.numbers else None

    def best(self, mode: Mode) -> Extreme | None:
        """Return the best value, or None if there is only NaN or text."""
        return self.low if mode == "min" else self.high

    def add(self, column: Column, iterations: Column) -> None:
        """Take in a batch. The result does not depend on where batches were cut."""
        rows, values = column.rows, column.values
        if not column.types <= _NUMBERS:
            rows = [r for r, value in zip(rows, values, strict=True) if type(value) is not str]
            values = [value for value in values if type(value) is not str]
        if not values:
            return
        if self.name == "iteration" and self.ascending:
            follows = self.last is None or self.last <= values[0]
            self.ascending = follows and values == sorted(values)
        self.last = values[-1]
        # From Python 3.12 sum() compensates for rounding, which would depend on the cuts.
        total = functools.reduce(operator.add, values, self.total)
        if total != total:
            rows = [row for row, value in zip(rows, values, strict=True) if value == value]
            values = [value for value in values if value == value]
            total = functools.reduce(operator.add, values, self.total)
        self.total, self.numbers = total, self.numbers + len(values)

        def extreme(value: float) -> Extreme:
            row = rows[values.index(value)]
            return Extreme(value, row, iterations.values[row - iterations.rows[0]])

        if values and (self.low is None or min(values) < self.low.value):
            self.low = extreme(min(values))
        if values and (self.high is None or max(values) > self.high.value):
            self.high = extreme(max(values))

    def place(self, block: Block, column: Column) -> int:
        """Return the first row of the stored block that this one starts or extends."""
        if block.kind != self.tail_kind or self.tail_size >= _FULL_BLOCK:
            self.tail_row, self.tail_kind, self.tail_size = column.rows[0], block.kind, 0
        self.tail_size += len(column.rows)
        return self.tail_row
