"""Every question that readers ask of the index."""

from __future__ import annotations

import bisect
import contextlib
import sqlite3
import zlib
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import orjson

from skelly.base.metric_names import Mode
from skelly.base.values import RESERVED_NAMES, Value, decode
from skelly.folder.alerts import Headline
from skelly.folder.circumstances import Circumstances
from skelly.folder.forks import Parent
from skelly.folder.record import Status
from skelly.index.cursor import Cursor
from skelly.index.database import MAX_VARIABLES
from skelly.index.records import OF_SERIES
from skelly.index.series import SIZES, Block, Summary

_OF_TRIAL = "trial = (SELECT _key FROM trials WHERE trial_id = ?)"
_SIZE = " ".join(f"WHEN '{kind}' THEN {size}" for kind, size in SIZES.items())
_LENGTH = f"coalesce(length(data) / CASE kind {_SIZE} END, length(row_numbers) / 4)"
_LAST_ROW = 2**62
_FEW_ROWS = 1000  # Scanning these is quicker than searching them.
_ROWS_PER_QUERY = MAX_VARIABLES - 1  # One is the trial's id.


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
    circumstances: Circumstances = Circumstances()
    alerts: Headline | None = None

    @property
    def parent(self) -> Parent | None:
        """Where a fork went on from."""
        return next((each.place for each in self.circumstances.lineage[-1:]), None)


class Reader:
    """A consistent view of the index, valid inside `Index.read`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def trials(self) -> list[TrialEntry]:
        """Return every trial, by start time."""
        entries = []
        for *columns, header, circumstances in self.connection.execute(
            "SELECT trial_id, name, status, started_at, ended_at, duration_s, row_count, header, "
            "circumstances FROM trials JOIN _progress ON trial = _key ORDER BY started_at, trial_id"
        ):
            details = orjson.loads(header)
            alerts = Headline(*details.pop()) if len(details) > 3 else None
            columns += decode(details) if '{"$' in header else details
            if circumstances:  # Another process may have only just upgraded the database.
                columns.append(Circumstances.from_json(circumstances))
            entry = TrialEntry(*columns)
            entries.append(entry._replace(alerts=alerts) if alerts else entry)
        return entries

    def cursor(self, trial_id: str) -> Cursor:
        """Return how far a trial's journals have been read."""
        found = self.connection.execute(
            f"SELECT cursor FROM _progress WHERE {_OF_TRIAL}", [trial_id]
        )
        return next((Cursor.from_json(text) for (text,) in found), Cursor())

    def corrected(self) -> dict[str, int]:
        """Return, for each trial with corrections, a number that changes when they do."""
        found = self.connection.execute(
            "SELECT trial_id, cursor FROM trials JOIN _progress ON trial = _key "
            """WHERE cursor GLOB '*"corrected_as":"[0-9]*'"""
        )
        return {
            trial_id: zlib.crc32(Cursor.from_json(text).corrected_as.encode())
            for trial_id, text in found
        }

    def monitors(self, trial_id: str) -> dict[str, Mode]:
        """Return the direction of each metric that a trial's checkpoints monitor."""
        query = f"SELECT header FROM _progress WHERE {_OF_TRIAL}"
        _, monitors, *_ = orjson.loads(self.connection.execute(query, [trial_id]).fetchone()[0])
        return dict(monitors)

    def version(self) -> str:
        """Return text that changes whenever anything in the index does."""
        (stamps,) = self.connection.execute(
            "SELECT group_concat(trial_id || status || row_count || stamp) "
            "FROM trials JOIN _progress ON trial = _key"
        ).fetchone()
        return f"{zlib.crc32((stamps or '').encode()):08x}"

    def metric_names(self) -> list[str]:
        """Return every metric's name, sorted."""
        # DISTINCT would visit each trial's entry for each name. This leaps from name to name.
        names = self.connection.execute(
            "WITH RECURSIVE found(name) AS (SELECT min(name) FROM _series UNION ALL "
            "SELECT (SELECT min(name) FROM _series WHERE name > found.name) "
            "FROM found WHERE name IS NOT NULL) SELECT name FROM found WHERE name IS NOT NULL"
        )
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

    def trials_with_number(self, name: str) -> Iterator[str]:
        """Yield the trials that logged a number under a name, reading no further than is asked."""
        found = self.connection.execute(
            "SELECT trial_id, summary FROM _series JOIN trials ON _key = trial "
            "WHERE _series.name = ?",
            [name],
        )
        with contextlib.closing(found):
            yield from (key for key, text in found if Summary.from_json(text)[0].last is not None)

    def lengths(self) -> dict[str, int]:
        """Return the highest iteration of each trial that has rows."""
        iterations = self.summaries("iteration").items()
        return {key: summary.high.iteration for key, summary in iterations if summary.high}

    def iterations_from_end(self, name: str, back: int = 0) -> dict[str, int]:
        """Return each trial's iteration of a metric's last value, or of one `back` before that."""
        found = self.connection.execute(
            "SELECT trial_id, iteration FROM _series AS s CROSS JOIN trials ON _key = s.trial "
            "CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = "
            f"(SELECT row FROM _values AS v WHERE {OF_SERIES} ORDER BY row DESC LIMIT 1 OFFSET ?) "
            "WHERE s.name = ?",
            [back, name],
        )
        return dict(found)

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
        query = f"SELECT total({_LENGTH}) FROM _blocks WHERE series = ?"
        return int(self.connection.execute(query, [series_id]).fetchone()[0])

    def blocks(self, series_id: int, first: int = 0, last: int = _LAST_ROW) -> Iterator[Block]:
        """Yield, in order, the blocks of a series that may hold rows `first` to `last`."""
        if first:
            (first,) = self.connection.execute(
                "SELECT coalesce(max(first_row), 0) FROM _blocks "
                "WHERE series = ? AND first_row <= ?",
                [series_id, first],
            ).fetchone()
        found = self.connection.execute(
            "SELECT first_row, kind, row_numbers, data FROM _blocks "
            "WHERE series = ? AND first_row BETWEEN ? AND ? ORDER BY first_row",
            [series_id, first, last],
        )
        return map(Block._make, found)

    def stretches(self, trial_id: str, name: str) -> Iterator[Sequence[Value]]:
        """Yield the values of one metric in one trial, as logged, a block at a time."""
        series_id = self.series_id(trial_id, name)
        return map(Block.values, () if series_id is None else self.blocks(series_id))

    def numbered(
        self, series_id: int, first: int = 0, last: int = _LAST_ROW
    ) -> Iterator[tuple[int, Value]]:
        """Yield a series' values with their rows, from about `first` to about `last`."""
        blocks = self.blocks(series_id, first, last)
        return chain.from_iterable(zip(b.rows(), b.values(), strict=True) for b in blocks)

    def last_value(self, series_id: int) -> Value:
        """Return the value that a series ends with, be it text."""
        return next(self.blocks(series_id, _LAST_ROW)).values()[-1]

    def last_values(self, series_id: int, count: int) -> list[Value]:
        """Return the last `count` values of a series, or all of a shorter one, in order."""
        found: list[Value] = []
        row = _LAST_ROW
        while len(found) < count and (block := self._block_up_to(series_id, row)):
            found[:0] = block.values()[len(found) - count :]
            row = block.rows()[0] - 1
        return found

    def value_by(self, series_id: int, iteration: int) -> tuple[int, Value] | None:
        """Return a series' latest iteration up to this one, and its last value there."""
        found = self.connection.execute(
            "SELECT r.iteration, v.row FROM _series AS s "
            f"CROSS JOIN _values AS v ON {OF_SERIES} "
            "CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = v.row "
            "WHERE s.id = ? AND r.iteration <= ? ORDER BY r.iteration DESC, v.row DESC LIMIT 1",
            [series_id, iteration],
        ).fetchone()
        # From the block, since SQL has no NaN.
        return (found[0], self.values_in(series_id, found[1:])[found[1]]) if found else None

    def last_row(self, series_id: int, before: int | None = None) -> int:
        """Return the last row, or the last before another, that has a value of a series; or -1."""
        limit = _LAST_ROW if before is None else before - 1
        block = self._block_up_to(series_id, limit)
        return (rows := block.rows())[bisect.bisect(rows, limit) - 1] if block else -1

    def values_in(self, series_id: int, rows: Sequence[int]) -> dict[int, Value]:
        """Return a series' values, by row, in those of the ascending `rows` that have one."""
        found: list[tuple[int, Value]] = []
        left = len(rows)
        # From the last row back, so that no block between two distant rows is read.
        while left and (block := self._block_up_to(series_id, rows[left - 1])):
            held, values = block.rows(), block.values()
            while left and (row := rows[left - 1]) >= held[0]:
                if held[at := bisect.bisect(held, row) - 1] == row:
                    found.append((row, values[at]))
                    left -= 1
                else:  # Past all the rows that a sparse series has no value in.
                    left = bisect.bisect(rows, held[at], hi=left)
        return dict(reversed(found))

    def _block_up_to(self, series_id: int, row: int) -> Block | None:
        found = self.connection.execute(
            "SELECT first_row, kind, row_numbers, data FROM _blocks "
            "WHERE series = ? AND first_row <= ? ORDER BY first_row DESC LIMIT 1",
            [series_id, row],
        ).fetchone()
        return Block._make(found) if found else None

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
        query = "SELECT _key, row_count FROM trials WHERE trial_id = ?"
        key, count = self.connection.execute(query, [trial_id]).fetchone() or (None, 0)
        if count <= _FEW_ROWS:
            query = "SELECT row, logged_at FROM _rows WHERE trial = ? AND iteration = ?"
            return dict(sorted(self.connection.execute(query, [key, iteration])))
        # A trial's first series is `iteration`.
        query = "SELECT summary FROM _series WHERE trial = ? ORDER BY id LIMIT 1"
        (summary,) = Summary.from_json(self.connection.execute(query, [key]).fetchone()[0])

        def iteration_of(row: int) -> Any:
            query = "SELECT iteration FROM _rows WHERE trial = ? AND row = ?"
            return self.connection.execute(query, [key, row]).fetchone()[0]

        rows: Sequence[int]
        if summary.ascending:
            start = bisect.bisect_left(range(count), iteration, key=iteration_of)
            rows = range(start, bisect.bisect(range(count), iteration, start, key=iteration_of))
        else:
            rows = [row for block in self.blocks(summary.id) for row in _rows_of(block, iteration)]
        return dict(zip(rows, self.look_up(trial_id, "logged_at", rows), strict=True))


def _rows_of(block: Block, iteration: int) -> Iterator[int]:
    """Search a block of iterations as bytes, which is several times as quick as a scan in SQL."""
    try:
        packed = array(block.kind, [iteration]).tobytes()
    except OverflowError:  # The block holds only smaller numbers.
        return
    # Zero bytes are everywhere, and would slow the search.
    start = packed.rstrip(b"\0") or packed
    rows, at = block.rows(), -1
    while (at := block.data.find(start, at + 1)) >= 0:
        if at % len(packed) == 0 and block.data.startswith(packed, at):
            yield rows[at // len(packed)]
