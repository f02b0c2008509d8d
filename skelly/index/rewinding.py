"""Taking back the rows that a resume abandons, without indexing the whole trial again.

Now and then the index marks how a trial's cursor and summaries stood. Going back to such a mark
only deletes rows.
"""

from __future__ import annotations

import sqlite3
from typing import Any, NamedTuple

from skelly.folder.history import RowHistory
from skelly.folder.trial_dir import TrialDir
from skelly.index import media
from skelly.index.cursor import Cursor
from skelly.index.database import insert_many
from skelly.index.series import JSON, SIZES, Block, Summary, packed_json, save_summaries

# Of journals. A mark holds every name's summary, and so is rarer where those are many.
_BYTES_PER_MARK = 2**22
_BYTES_PER_NAME = 2**11
# An upsert changes many blocks in one statement. Its "values" are the lengths to keep.
_SHORTEN_BLOCKS = """
INSERT INTO _blocks VALUES {} ON CONFLICT (series, first_row) DO UPDATE SET
    row_numbers = coalesce(substr(row_numbers, 1, excluded.row_numbers), x''),
    data = substr(data, 1, excluded.data)"""


class Mark(NamedTuple):
    """A state to which a trial's index can go back. Number 0 is the start."""

    number: int
    row_count: int
    cursor: Cursor
    media_rows: int = 0  # As the cursor stood, before reading moved it on.

    @classmethod
    def start(cls) -> Mark:
        """Return the state in which nothing has been read."""
        return cls(0, 0, Cursor())


def leave_mark(connection: sqlite3.Connection, key: int, row_count: int, cursor: Cursor) -> None:
    """Add a mark if one is due, keeping fewer and fewer of the older ones."""
    if cursor.bytes_read < _BYTES_PER_MARK:
        return
    number, marked_bytes, names = connection.execute(
        "SELECT coalesce(max(number), 0) + 1, coalesce(max(bytes_read), 0), "
        "(SELECT count(*) FROM _series WHERE trial = :key) FROM _marks WHERE trial = :key",
        {"key": key},
    ).fetchone()
    if cursor.bytes_read - marked_bytes >= max(_BYTES_PER_MARK, names * _BYTES_PER_NAME):
        # A mark lasts for twice the largest power of two that divides its number.
        connection.execute(
            "DELETE FROM _marks WHERE trial = ? AND ? - number >= 2 * (number & -number)",
            [key, number],
        )
        connection.execute(
            "INSERT INTO _marks SELECT ?, ?, ?, ?, ?, coalesce(group_concat(summary), '') "
            "FROM _series WHERE trial = ?",
            [key, number, row_count, cursor.bytes_read, cursor.to_json(), key],
        )


def last_good_mark(
    connection: sqlite3.Connection, key: int, cursor: Cursor, trial: TrialDir, history: RowHistory
) -> Mark:
    """Return the latest mark whose rows all count."""
    marks = connection.execute(
        "SELECT number, row_count, cursor FROM _marks WHERE trial = ? ORDER BY number DESC", [key]
    ).fetchall()
    if marks and cursor.is_on_disk(trial):
        for number, row_count, saved in marks:
            earlier = Cursor.from_json(saved)
            if earlier.still_holds(trial, history):
                return Mark(number, row_count, earlier, earlier.media_rows)
    return Mark.start()


def rewind(connection: sqlite3.Connection, key: int, to: Mark) -> None:
    """Put a trial's rows back as they were at a mark."""
    found = connection.execute(
        "SELECT summaries FROM _marks WHERE trial = ? AND number = ?", [key, to.number]
    ).fetchone()
    summaries = Summary.from_json(found[0]) if found else []
    last_id = max((summary.id for summary in summaries), default=0)
    of_trial = "series IN (SELECT id FROM _series WHERE trial = ?)"
    for statement, limit in (
        (f"DELETE FROM _values WHERE {of_trial} AND row >= ?", to.row_count),
        (f"DELETE FROM _blocks WHERE {of_trial} AND first_row >= ?", to.row_count),
        ("DELETE FROM _rows WHERE trial = ? AND row >= ?", to.row_count),
        ("DELETE FROM _series WHERE trial = ? AND id > ?", last_id),
        ("DELETE FROM _marks WHERE trial = ? AND number > ?", to.number),
    ):
        connection.execute(statement, [key, limit])
    media.rewind(connection, key, to.row_count, to.media_rows)
    save_summaries(connection, key, summaries)
    lengths: list[Any] = []
    for summary in summaries:
        lengths += summary.id, summary.tail_row, summary.tail_kind
        lengths += 0 if summary.tail_is_run else 4 * summary.tail_size, _size(connection, summary)
    insert_many(connection, _SHORTEN_BLOCKS, 5, lengths)


def _size(connection: sqlite3.Connection, summary: Summary) -> int:
    """Return how many bytes of data a series' last block had."""
    if summary.tail_kind != JSON:
        return SIZES[summary.tail_kind] * summary.tail_size
    found = connection.execute(
        "SELECT first_row, kind, row_numbers, data FROM _blocks WHERE series = ? AND first_row = ?",
        [summary.id, summary.tail_row],
    )
    return len(packed_json(Block._make(found.fetchone()).values()[: summary.tail_size]))
