"""One metric of one trial as the index holds it: packed blocks and a running summary."""

from __future__ import annotations

import functools
import itertools
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from skelly.base.metric_names import Mode
from skelly.base.values import INT64, RESERVED_NAMES, Value, decode
from skelly.folder.journal import Row, exact_json

# A block is extended until it has this many values, so that slow logging still reads fast.
_FULL_BLOCK = 256
_NUMBERS = frozenset({float, int, bool})
_PLAIN = _NUMBERS | {str}
_ONLY_FLOATS, _ONLY_INTEGERS = {float}, {int}

FLOATS, INTEGERS, JSON = "d", "q", "j"


class Block(NamedTuple):
    """Values with their row numbers. Two blocks of a kind join by joining their bytes."""

    kind: str
    row_numbers: bytes
    data: bytes

    @classmethod
    def pack(cls, column: LoggedValues) -> Block:
        """Pack a column as tightly as its types allow."""
        rows, values = column.rows, column.values
        row_numbers = _packed_run(rows) if type(rows) is range else array("I", rows).tobytes()
        if column.types == _ONLY_FLOATS:
            return cls(FLOATS, row_numbers, array(FLOATS, values).tobytes())
        if column.types == _ONLY_INTEGERS and not column.has_wide_integers:
            return cls(INTEGERS, row_numbers, array(INTEGERS, values).tobytes())
        return cls(JSON, row_numbers, _packed_json(values))

    def head(self, count: int) -> Block:
        """Return a block of the first `count` values."""
        data = _packed_json(self.values()[:count]) if self.kind == JSON else self.data[: 8 * count]
        return Block(self.kind, self.row_numbers[: 4 * count], data)

    def rows(self) -> Sequence[int]:
        """Return the row numbers."""
        return array("I", self.row_numbers)

    def values(self) -> Sequence[Value]:
        """Return the values, each with its own type."""
        if self.kind == JSON:
            plain: list[Value] = orjson.loads(b"[" + self.data[:-1] + b"]")
            return list(map(decode, plain)) if b'{"$' in self.data else plain
        return array(self.kind, self.data)


@functools.lru_cache(maxsize=1)
def _packed_run(rows: range) -> bytes:
    """Most columns of a batch have the same rows."""
    return array("I", rows).tobytes()


def _packed_json(values: Sequence[Value]) -> bytes:
    return exact_json(list(values))[1:-1] + b","


class LoggedValues:
    """The decoded values of one name in a batch of rows.

    Attributes:
        has_wide_integers: Whether SQLite's 64 bits are too few for some value.
    """

    def __init__(self, rows: Sequence[int], values: Sequence[Any]) -> None:
        types = set(map(type, values))
        if not types <= _PLAIN:
            decoded = zip(rows, map(decode, values), strict=True)
            known = [(row, value) for row, value in decoded if type(value) in _PLAIN]
            rows, values = [row for row, _ in known], [value for _, value in known]
            types = set(map(type, values))
        self.rows, self.values, self.types = rows, values, types
        self.has_wide_integers = False
        if int in types:
            whole = values if types == _ONLY_INTEGERS else [v for v in values if type(v) is int]
            self.has_wide_integers = min(whole) not in INT64 or max(whole) not in INT64


def columns_of(rows: list[Row], first_row: int) -> dict[str, LoggedValues]:
    """Transpose rows, in the order that names first appear, after `iteration` and `logged_at`."""
    numbers = range(first_row, first_row + len(rows))
    columns = {
        "iteration": LoggedValues(numbers, [row["iteration"] for row in rows]),
        "logged_at": LoggedValues(numbers, [float(row["logged_at"]) for row in rows]),
    }
    for name, column in _transposed([row["values"] for row in rows], numbers):
        if column.values and name not in RESERVED_NAMES:
            columns[name] = column
    return columns


def _transposed(rows: list[dict[str, Any]], numbers: range) -> Iterator[tuple[str, LoggedValues]]:
    names = list(rows[0])
    if all(list(row) == names for row in rows):  # As most loops log.
        flat = list(itertools.chain.from_iterable(map(dict.values, rows)))
        return (
            (name, LoggedValues(numbers, flat[at :: len(names)])) for at, name in enumerate(names)
        )
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for number, row in zip(numbers, rows, strict=True):
        for name, value in row.items():
            found[name] += number, value
    return ((name, LoggedValues(pairs[::2], pairs[1::2])) for name, pairs in found.items())


class Extreme(NamedTuple):
    """The lowest or highest value of a series, where it first occurred."""

    value: float
    row: int
    iteration: int


def _extreme(value: float, row: int, iterations: LoggedValues) -> Extreme:
    return Extreme(value, row, iterations.values[row - iterations.rows[0]])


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
        extremes = {"low": self.low and [*self.low], "high": self.high and [*self.high]}
        return exact_json([*(vars(self) | extremes).values()]).decode()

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
        if not values:
            return
        low, high = min(values), max(values)
        if self.low is None or low < self.low.value:
            self.low = _extreme(low, rows[values.index(low)], iterations)
        if self.high is None or high > self.high.value:
            self.high = _extreme(high, rows[values.index(high)], iterations)

    def place(self, block: Block, column: LoggedValues) -> int:
        """Return the first row of the stored block that this one starts or extends."""
        if block.kind != self.tail_kind or self.tail_size >= _FULL_BLOCK:
            self.tail_row, self.tail_kind, self.tail_size = column.rows[0], block.kind, 0
        self.tail_size += len(column.rows)
        return self.tail_row
