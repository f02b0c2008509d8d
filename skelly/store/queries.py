"""Every question that readers ask of the index."""

from __future__ import annotations

import bisect
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from skelly.store.series import Block, Summary
from skelly.store.trial_file import Mode, Status
from skelly.values import RESERVED_NAMES, Value, decode

_OF_TRIAL = "trial = (SELECT _key FROM trials WHERE trial_id = ?)"
_LAST_ROW = 2**62
_LAST_BLOCK_UP_TO = (
    "SELECT kind, row_numbers, data FROM _blocks "
    "WHERE series = ? AND first_row <= ? ORDER BY first_row DESC LIMIT 1"
)
_ROWS_PER_QUERY = 500  # SQLite before 3.32 takes 999 variables.


class TrialEntry(NamedTuple):
    """What the index knows of a trial. `started_at` and `ended_at` are ISO 8601, in UTC."""

    id: str
    name: str | None
    status: Status
    started_at: str
    ended_at: str | None
    duration_s: float
    row_count: int
    params: dict[str, Any]
    monitors: dict[str, Mode]
    tags: list[str]


class Reader:
    """A consistent view of the index, valid inside `Index.read`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def trials(self) -> list[TrialEntry]:
        """Return every trial, by start time."""
        entries = []
        for *columns, header in self.connection.execute(
            "SELECT trial_id, name, status, started_at, ended_at, duration_s, row_count, header "
            "FROM trials JOIN _progress ON trial = _key ORDER BY started_at, trial_id"
        ):
            details = orjson.loads(header)
            entries.append(TrialEntry(*columns, *(decode(details) if '{"$' in header else details)))
        return entries

    def has_param(self, name: str) -> bool:
        """Say whether any trial has a parameter of this name."""
        found = self.connection.execute("SELECT 1 FROM params WHERE name = ? LIMIT 1", [name])
        return found.fetchone() is not None

    def version(self) -> str:
        """Return text that changes whenever anything in the index does."""
        (stamps,) = self.connection.execute(
            "SELECT group_concat(trial_id || status || row_count || stamp) "
            "FROM trials JOIN _progress ON trial = _key"
        ).fetchone()
        return f"{zlib.crc32((stamps or '').encode()):08x}"

    def metric_names(self) -> list[str]:
        """Return every metric's name, sorted."""
        names = self.connection.execute("SELECT DISTINCT name FROM _series ORDER BY name")
        return [name for (name,) in names if name not in RESERVED_NAMES]

    def summaries(self, name: str) -> dict[str, Summary]:
        """Return one metric's summary for each trial that logged it."""
        found = self.connection.execute(
            "SELECT trial_id, summary FROM _series JOIN trials ON _key = trial "
            "WHERE _series.name = ?",
            [name],
        ).fetchall()
        summaries = Summary.from_json(",".join(summary for _, summary in found))
        return dict(zip((trial_id for trial_id, _ in found), summaries, strict=True))

    def trial_summaries(self, trial_id: str) -> dict[str, Summary]:
        """Return the summary of each of a trial's metrics, in the order first logged."""
        found = self.connection.execute(
            f"SELECT summary FROM _series WHERE {_OF_TRIAL} ORDER BY id", [trial_id]
        )
        summaries = Summary.from_json(",".join(summary for (summary,) in found))
        return {s.name: s for s in summaries if s.name not in RESERVED_NAMES}

    def series_ids(self, trial_id: str) -> dict[str, int]:
        """Return a trial's series, `iteration` and `logged_at` too, in the order first logged."""
        query = f"SELECT name, id FROM _series WHERE {_OF_TRIAL} ORDER BY id"
        return dict(self.connection.execute(query, [trial_id]))

    def series_id(self, trial_id: str, name: str) -> int | None:
        """Return one series of a trial, however many names and trials there are."""
        # The bounds let the index by name go straight to this trial's entry.
        found = self.connection.execute(
            "SELECT id FROM trials CROSS JOIN _series INDEXED BY _series_by_name "
            "WHERE trial_id = ? AND _series.name = ? AND trial = _key "
            "AND id >= (SELECT min(id) FROM _series WHERE trial = _key) "
            "AND id <= (SELECT max(id) FROM _series WHERE trial = _key)",
            [trial_id, name],
        ).fetchone()
        return found[0] if found else None

    def expect_one_pass(self) -> None:
        """Shrink SQLite's cache, which only slows the reading of pages that are wanted once."""
        self.connection.execute("PRAGMA cache_size = 64")

    def length(self, series_id: int) -> int:
        """Return how many values a series has, without reading them."""
        query = "SELECT total(length(row_numbers)) FROM _blocks WHERE series = ?"
        return int(self.connection.execute(query, [series_id]).fetchone()[0]) // 4

    def blocks(self, series_id: int, first: int = 0, last: int = _LAST_ROW) -> Iterator[Block]:
        """Yield, in order, the blocks of a series that may hold rows `first` to `last`."""
        if first:
            (first,) = self.connection.execute(
                "SELECT coalesce(max(first_row), 0) FROM _blocks "
                "WHERE series = ? AND first_row <= ?",
                [series_id, first],
            ).fetchone()
        found = self.connection.execute(
            "SELECT kind, row_numbers, data FROM _blocks "
            "WHERE series = ? AND first_row BETWEEN ? AND ? ORDER BY first_row",
            [series_id, first, last],
        )
        return map(Block._make, found)

    def stretches(self, trial_id: str, name: str) -> Iterator[Sequence[Value]]:
        """Yield the values of one metric in one trial, as logged, a block at a time."""
        series_id = self.series_id(trial_id, name)
        return map(Block.values, () if series_id is None else self.blocks(series_id))

    def last_value(self, series_id: int) -> Value:
        """Return the value that a series ends with, be it text."""
        return next(self.blocks(series_id, _LAST_ROW)).values()[-1]

    def value_at(self, series_id: int, row: int) -> Value | None:
        """Return a series' value in one row, or None if it has none there."""
        for block in map(Block._make, self.connection.execute(_LAST_BLOCK_UP_TO, [series_id, row])):
            rows = block.rows()
            if rows[position := bisect.bisect(rows, row) - 1] == row:
                return block.values()[position]
        return None

    def values_in(self, series_id: int, rows: Sequence[int]) -> dict[int, Value]:
        """Return a series' values, by row, in those of the ascending `rows` that have one."""
        found: dict[int, Value] = {}
        for block in self.blocks(series_id, rows[0], rows[-1]):
            held = block.rows()
            low, high = bisect.bisect_left(rows, held[0]), bisect.bisect(rows, held[-1])
            if low == high:
                continue
            start, end = bisect.bisect_left(held, rows[low]), bisect.bisect(held, rows[high - 1])
            pairs = zip(held[start:end], block.values()[start:end], strict=True)
            if rows[high - 1] - rows[low] < high - low:  # No row between them is left out.
                found.update(pairs)
            else:
                found.update((r, v) for r, v in pairs if rows[bisect.bisect_left(rows, r)] == r)
        return found

    def look_up(self, trial_id: str, name: str, rows: Sequence[int]) -> Iterator[float]:
        """Yield the `iteration` or the `logged_at` of each of the ascending `rows`."""
        column = "iteration" if name == "iteration" else "logged_at"
        for start in range(0, len(rows), _ROWS_PER_QUERY):
            some = rows[start : start + _ROWS_PER_QUERY]
            found = self.connection.execute(
                f"SELECT {column} FROM _rows WHERE {_OF_TRIAL} "
                f"AND row IN ({','.join('?' * len(some))}) ORDER BY row",
                [trial_id, *some],
            )
            yield from (value for (value,) in found)

    def rows_at(self, trial_id: str, iteration: int) -> dict[int, float]:
        """Return the time of each row logged at an iteration, by row number."""
        found = self.connection.execute(
            "SELECT _key, row_count, summary FROM trials JOIN _series ON trial = _key "
            "WHERE trial_id = ? AND _series.name = 'iteration'",
            [trial_id],
        ).fetchone()
        if found is None:
            return {}
        key, end, summary = found
        start = 0
        if Summary.from_json(summary)[0].ascending:

            def iteration_of(row: int) -> Any:
                query = "SELECT iteration FROM _rows WHERE trial = ? AND row = ?"
                return self.connection.execute(query, [key, row]).fetchone()[0]

            start = bisect.bisect_left(range(end), iteration, key=iteration_of)
            end = bisect.bisect_right(range(end), iteration, lo=start, key=iteration_of)
        return dict(
            self.connection.execute(
                "SELECT row, logged_at FROM _rows "
                "WHERE trial = ? AND row >= ? AND row < ? AND iteration = ? ORDER BY row",
                [key, start, end, iteration],
            )
        )
