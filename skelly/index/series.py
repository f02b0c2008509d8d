"""One metric of one trial as the index holds it: packed blocks and a running summary."""

from __future__ import annotations

import functools
import operator
import sqlite3
import struct
import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from skelly.base.metric_names import Mode
from skelly.base.values import Value, decode
from skelly.folder.journal import exact_json
from skelly.index.batch import NUMBERS, ONLY_FLOATS, ONLY_INTEGERS, LoggedValues
from skelly.index.database import MAX_VARIABLES, insert_many

# The kinds of block. Those of numbers are `array`'s codes, here with the bytes that each takes.
FLOATS, JSON = "d", "j"
INTEGERS = {"h": 2, "i": 4, "q": 8}
SIZES = {FLOATS: 8, **INTEGERS}

# A block is extended until it has this many values, so that slow logging still reads fast.
_FULL_BLOCK = 256
_FEW_OBJECTS = 4_096
_EXTEND_BLOCKS = """
INSERT INTO _blocks VALUES {} ON CONFLICT (series, first_row) DO UPDATE SET
    row_numbers = CAST(row_numbers || excluded.row_numbers AS BLOB),
    data = CAST(data || excluded.data AS BLOB)"""
_UPDATE_SERIES = """
INSERT INTO _series VALUES {} ON CONFLICT (id) DO UPDATE SET summary = excluded.summary"""
# The range of the trial's ids spares a look at each other trial that has these names.
_SOME_SUMMARIES = """
SELECT group_concat(summary) FROM _series INDEXED BY _series_by_name
WHERE name IN ({}) AND trial = ?
    AND id >= (SELECT min(id) FROM _series WHERE trial = ?)
    AND id <= (SELECT max(id) FROM _series WHERE trial = ?)"""

# From Python 3.12 sum() compensates for rounding, which would depend on where batches are cut.
_plain_sum: Callable[[Sequence[Any], float], float] = (
    sum if sys.version_info < (3, 12) else functools.partial(functools.reduce, operator.add)
)


class Block(NamedTuple):
    """Values with their row numbers. Two blocks of a kind join by joining their bytes.

    Attributes:
        row_numbers: Empty for a run: numbers in consecutive rows, from `first_row` on.
    """

    first_row: int
    kind: str
    row_numbers: bytes
    data: bytes

    def rows(self) -> Sequence[int]:
        """Return the row numbers."""
        if self.row_numbers:
            return array("I", self.row_numbers)
        return range(self.first_row, self.first_row + len(self.data) // SIZES[self.kind])

    def values(self) -> Sequence[Value]:
        """Return the values, each with its own type."""
        if self.kind == JSON:
            plain: list[Value] = orjson.loads(b"[" + self.data[:-1] + b"]")
            return list(map(decode, plain)) if b'{"$' in self.data else plain
        return array(self.kind, self.data)


def packed_json(values: Sequence[Value]) -> bytes:
    """Return the data of a block of any types."""
    return exact_json(list(values))[1:-1] + b","


def _as_bytes(kind: str, numbers: Sequence[Any]) -> bytes:
    if type(numbers) is array:
        return numbers.tobytes()
    return struct.pack(f"{len(numbers)}{kind}", *numbers)  # Twice as quick as an array.


def _packed(column: LoggedValues, last_kind: str) -> tuple[str, bytes]:
    if column.types == ONLY_FLOATS:
        return FLOATS, _as_bytes(FLOATS, column.values)
    if column.types == ONLY_INTEGERS and not column.has_wide_integers:
        # Never narrower than the last block, which would keep ending it early.
        bits = max(max(column.values), ~min(column.values)).bit_length() + 1
        bits = max(bits, 8 * INTEGERS.get(last_kind, 0))
        kind = next(kind for kind, size in INTEGERS.items() if 8 * size >= bits)
        return kind, _as_bytes(kind, column.values)
    return JSON, packed_json(column.values)


class Extreme(NamedTuple):
    """The lowest or highest value of a series, where it first occurred."""

    value: float
    row: int
    iteration: int


def _extreme(value: float, row: int, iterations: LoggedValues) -> Extreme:
    return Extreme(value, row, iterations.values[row - iterations.rows[0]])


@dataclass
class Summary:
    """What listings and rankings need, updated batch by batch. NaN counts only as `last`.

    Attributes:
        tail_row: The first row of the series' last block, which the other `tail_` fields describe.
        slot: The series' place in its group; see `records`.
    """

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
    tail_is_run: bool = False
    slot: int = 0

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
        measured = [self.id, self.name, self.numbers, self.total, self.last]
        measured += self.low and [*self.low], self.high and [*self.high], self.ascending
        stored = self.tail_row, self.tail_kind, self.tail_size, self.tail_is_run, self.slot
        return exact_json([*measured, *stored]).decode()

    @property
    def mean(self) -> float | None:
        """The mean of the numbers."""
        return self.total / self.numbers if self.numbers else None

    def best(self, mode: Mode) -> Extreme | None:
        """Return the best value, or None if there is only NaN or text."""
        return self.low if mode == "min" else self.high

    def add(self, column: LoggedValues, iterations: LoggedValues) -> None:
        """Take in a batch. The result does not depend on where batches were cut."""
        rows, values = column.rows, column.values
        if type(values) is array and len(values) <= _FEW_OBJECTS:  # Several passes follow.
            values = values.tolist()
        if not column.types <= NUMBERS:
            rows = [r for r, value in zip(rows, values, strict=True) if type(value) is not str]
            values = [value for value in values if type(value) is not str]
        if not values:
            return
        if self.name == "iteration" and self.ascending:
            follows = self.last is None or self.last <= values[0]
            self.ascending = follows and values == sorted(values)
        self.last = values[-1]
        total = _plain_sum(values, self.total)
        if total != total:
            rows = [row for row, value in zip(rows, values, strict=True) if value == value]
            values = [value for value in values if value == value]
            total = _plain_sum(values, self.total)
        self.total, self.numbers = total, self.numbers + len(values)
        if not values:
            return
        low, high = min(values), max(values)
        if self.low is None or low < self.low.value:
            self.low = _extreme(low, rows[values.index(low)], iterations)
        if self.high is None or high > self.high.value:
            self.high = _extreme(high, rows[values.index(high)], iterations)

    def append(self, column: LoggedValues) -> Block:
        """Return a column as a new block, or as the bytes to add to the last one."""
        rows = column.rows
        kind, data = _packed(column, self.tail_kind)
        if kind != self.tail_kind or self.tail_size >= _FULL_BLOCK:
            self.tail_row, self.tail_kind, self.tail_size = rows[0], kind, 0
            self.tail_is_run = kind != JSON
        end = self.tail_row + self.tail_size
        if not self.tail_is_run:
            row_numbers = _as_bytes("I", rows)
        elif rows[-1] < end + len(rows):
            row_numbers = b""
        else:
            self.tail_is_run = False
            row_numbers = _as_bytes("I", range(self.tail_row, end)) + _as_bytes("I", rows)
        self.tail_size += len(rows)
        return Block(self.tail_row, kind, row_numbers, data)


def load_summaries(
    connection: sqlite3.Connection, key: int, names: list[str]
) -> dict[str, Summary]:
    """Load only what a batch needs, since a trial may have thousands of other names."""
    found = []
    for start in range(0, len(names), MAX_VARIABLES - 3):
        some = names[start : start + MAX_VARIABLES - 3]
        query = _SOME_SUMMARIES.format(",".join("?" * len(some)))
        (saved,) = connection.execute(query, [*some, key, key, key]).fetchone()
        found += Summary.from_json(saved or "")
    return {summary.name: summary for summary in found}


def save_summaries(connection: sqlite3.Connection, key: int, summaries: Iterable[Summary]) -> None:
    """Store a trial's new and changed summaries."""
    flat: list[Any] = []
    for summary in summaries:
        flat += summary.id, key, summary.name, summary.to_json(), summary.slot
    insert_many(connection, _UPDATE_SERIES, 5, flat)


def extend_blocks(connection: sqlite3.Connection, flat: list[Any]) -> None:
    """Store what `Summary.append` returned, each after its series' id, end to end."""
    insert_many(connection, _EXTEND_BLOCKS, 5, flat)
