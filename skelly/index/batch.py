"""Turning rows into columns, a few rows at a time, so that parsed lines need not be kept."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from skelly.base.values import INT64, RESERVED_NAMES, decode
from skelly.folder.journal import Row

NUMBERS = frozenset({float, int, bool})
ONLY_FLOATS, ONLY_INTEGERS = frozenset({float}), frozenset({int})

_PLAIN = NUMBERS | {str}
# Indexing costs something for each name in a batch, which this many values of each dwarf.
_ENOUGH_PER_NAME = 256


class LoggedValues:
    """The decoded values of one name in a batch of rows.

    Attributes:
        rows: Their ascending row numbers, as a range if none is skipped.
        has_wide_integers: Whether SQLite's 64 bits are too few for some value.
    """

    __slots__ = ("has_wide_integers", "rows", "types", "values")

    def __init__(self, rows: Sequence[int], values: Sequence[Any]) -> None:
        types = set(map(type, values))
        if not types <= _PLAIN:
            decoded = zip(rows, map(decode, values), strict=True)
            known = [(row, value) for row, value in decoded if type(value) in _PLAIN]
            rows, values = _compact([row for row, _ in known]), [value for _, value in known]
            types = set(map(type, values))
        self.rows, self.values, self.types = rows, values, types
        self.has_wide_integers = False
        if int in types:
            whole = values if types == ONLY_INTEGERS else [v for v in values if type(v) is int]
            self.has_wide_integers = min(whole) not in INT64 or max(whole) not in INT64


def _compact(rows: list[int]) -> Sequence[int]:
    return range(rows[0], rows[-1] + 1) if rows and rows[-1] - rows[0] < len(rows) else rows


class Batch:
    """The rows that are indexed together.

    Attributes:
        end: The number of the row after the last.
    """

    def __init__(self, first_row: int) -> None:
        self.first_row = self.end = first_row
        self._iterations: list[int] = []
        self._times: list[float] = []
        # Loops log the same few lists of names. Each has its rows, and their values end to end.
        self._by_names: dict[tuple[str, ...], tuple[list[int], list[Any]]] = {}

    def add(self, rows: list[Row]) -> None:
        """Take in the next rows."""
        self._iterations += [row["iteration"] for row in rows]
        self._times += [float(row["logged_at"]) for row in rows]
        by_names = self._by_names
        for number, row in enumerate(rows, self.end):
            values = row["values"]
            if found := by_names.get(names := tuple(values)):
                found[0].append(number)
                found[1].extend(values.values())
            else:
                by_names[names] = [number], [*values.values()]
        self.end += len(rows)

    def is_enough(self) -> bool:
        """Say whether more rows would not make indexing them cheaper."""
        values = sum(len(flat) for _, flat in self._by_names.values())
        return values >= _ENOUGH_PER_NAME * len(set().union(*self._by_names))

    def columns(self) -> dict[str, LoggedValues]:
        """Return `iteration` and `logged_at`, then the names in the order they first appear."""
        numbers = range(self.first_row, self.end)
        columns = {
            "iteration": LoggedValues(numbers, self._iterations),
            "logged_at": LoggedValues(numbers, self._times),
        }
        for name, column in self._transposed():
            if column.values and name not in RESERVED_NAMES:
                columns[name] = column
        return columns

    def _transposed(self) -> Iterator[tuple[str, LoggedValues]]:
        pieces: defaultdict[str, list[tuple[Sequence[int], list[Any]]]] = defaultdict(list)
        for names, (numbers, flat) in self._by_names.items():
            rows, width = _compact(numbers), len(names)
            for at, name in enumerate(names):
                pieces[name].append((rows, flat[at::width]))
        for name, found in pieces.items():
            if len(found) == 1:
                yield name, LoggedValues(*found[0])
            else:
                by_row = dict(itertools.chain.from_iterable(itertools.starmap(zip, found)))
                numbers = sorted(by_row)
                yield name, LoggedValues(_compact(numbers), [by_row[row] for row in numbers])
