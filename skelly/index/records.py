"""The tables behind the `metrics` view, which any SQLite client reads.

SQLite's time and space go by the record more than by the value. So names that start out in the
same rows form a group for good, whose values in a row share one record of `_values`. Each name has
a slot there, and a bit in `present`, since NULL is NaN. The group goes by its first series' id.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from skelly.base.values import INT64
from skelly.index.batch import LoggedValues
from skelly.index.database import insert_parts
from skelly.index.series import Summary

SLOTS = ("value", *(f"value_{slot}" for slot in range(1, 8)))
_ROWS_PER_PART = 2_000
_EMPTY = [0] * len(SLOTS)
# Joins `_values AS v` to `_series AS s`.
OF_SERIES = "v.series = s.id - s.slot AND v.present & (1 << s.slot)"


def sql_value(value: Any) -> Any:
    """Return a value as SQL holds it."""
    return str(value) if type(value) is int and value not in INT64 else value


def write_rows(
    connection: sqlite3.Connection, key: int, iterations: LoggedValues, times: LoggedValues
) -> None:
    """Store each row's iteration and time."""

    def part(start: int) -> list[Any]:
        some = slice(start, start + _ROWS_PER_PART)
        rows = times.rows[some]
        flat: list[Any] = [key] * (4 * len(rows))
        flat[1::4], flat[2::4], flat[3::4] = rows, iterations.values[some], times.values[some]
        return flat

    parts = map(part, range(0, len(times.rows), _ROWS_PER_PART))
    insert_parts(connection, "INSERT INTO _rows VALUES {}", 4, parts, len(times.rows))


def write_values(
    connection: sqlite3.Connection, metrics: Iterable[tuple[Summary, LoggedValues]]
) -> None:
    """Store the values of a batch."""
    groups: defaultdict[int, dict[int, LoggedValues]] = defaultdict(dict)
    for summary, column in metrics:
        groups[summary.id - summary.slot][summary.slot] = column
    by_width: defaultdict[int, dict[int, dict[int, LoggedValues]]] = defaultdict(dict)
    for group, members in groups.items():
        by_width[max(members) + 1][group] = members
    for width, some in by_width.items():
        columns = ", ".join(("series", "present", "row", *SLOTS[:width]))
        statement = f"INSERT INTO _values ({columns}) VALUES {{}}"
        parts = (_records(group, members, width) for group, members in some.items())
        count = sum(len(members[width - 1].rows) for members in some.values())
        insert_parts(connection, statement, 3 + width, parts, count)


def _records(group: int, members: dict[int, LoggedValues], width: int) -> list[Any]:
    """An empty slot holds 0, which takes no more room than NULL and is quicker to pass."""
    rows, stride, present = members[width - 1].rows, 3 + width, 0
    for slot, column in members.items():
        if column.rows is not rows and column.rows != rows:
            return _uneven_records(group, members, width)
        present |= 1 << slot
    flat: list[Any] = [group, present, 0, *_EMPTY[:width]] * len(rows)
    flat[2::stride] = rows
    for slot, column in members.items():
        flat[3 + slot :: stride] = _sql_values(column)
    return flat


def _uneven_records(group: int, members: dict[int, LoggedValues], width: int) -> list[Any]:
    records: dict[int, list[Any]] = {}
    empty = _EMPTY[:width]
    for slot, column in members.items():
        for row, value in zip(column.rows, _sql_values(column), strict=True):
            record = records.get(row) or records.setdefault(row, [group, 0, row, *empty])
            record[1] |= 1 << slot
            record[3 + slot] = value
    return [field for row in sorted(records) for field in records[row]]


def _sql_values(column: LoggedValues) -> Any:
    return list(map(sql_value, column.values)) if column.has_wide_integers else column.values
