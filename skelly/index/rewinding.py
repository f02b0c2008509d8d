"""Taking back the rows that a resume abandons, without indexing the whole trial again.

Now and then the index notes how a trial's cursor and summaries stood. Going back to such a mark
only deletes rows. A mark is the row count, then the cursor and the summaries as they are stored.
"""

from __future__ import annotations

import dataclasses
import sqlite3

from skelly.folder.history import RowHistory
from skelly.folder.trial_dir import TrialDir
from skelly.index.cursor import Cursor
from skelly.index.series import Block, Summary

_ROWS_PER_MARK = 2**16
_MAX_SERIES = 250  # Marks are written with every batch, so they must stay small.


def leave_mark(connection: sqlite3.Connection, key: int, row_count: int, cursor: Cursor) -> None:
    """Add a mark to the cursor if one is due, keeping fewer and fewer of the older ones."""
    number = row_count // _ROWS_PER_MARK
    if number <= (cursor.marks[-1][0] // _ROWS_PER_MARK if cursor.marks else 0):
        return
    count, summaries = connection.execute(
        "SELECT count(*), group_concat(summary) FROM "
        "(SELECT summary FROM _series WHERE trial = ? LIMIT ?)",
        [key, _MAX_SERIES + 1],
    ).fetchone()
    if count <= _MAX_SERIES:
        kept = [mark for mark in cursor.marks if _is_kept(mark[0] // _ROWS_PER_MARK, number)]
        bare = dataclasses.replace(cursor, marks=[])
        cursor.marks = [*kept, (row_count, bare.to_json(), summaries)]


def _is_kept(number: int, latest: int) -> bool:
    """A mark lasts for twice the largest power of two that divides its number."""
    return latest - number < 2 * (number & -number)


def last_good_mark(cursor: Cursor, trial: TrialDir, history: RowHistory) -> tuple[Cursor, int]:
    """Return the cursor and row count of the latest mark whose rows all count, or of the start."""
    if cursor.marks and cursor.is_on_disk(trial):
        for place, (row_count, saved, _) in reversed(list(enumerate(cursor.marks))):
            earlier = Cursor.from_json(saved)
            if earlier.still_holds(trial, history):
                earlier.marks = cursor.marks[: place + 1]
                return earlier, row_count
    return Cursor(), 0


def rewind(connection: sqlite3.Connection, key: int, to: Cursor) -> None:
    """Put a trial's rows back as they were at a cursor's last mark. With no mark, none stay."""
    row_count, _, saved = to.marks[-1] if to.marks else (0, "", "")
    summaries = Summary.from_json(saved)
    of_trial = "series IN (SELECT id FROM _series WHERE trial = ?)"
    for statement in (
        f"DELETE FROM _values WHERE {of_trial} AND row >= ?",
        f"DELETE FROM _blocks WHERE {of_trial} AND first_row >= ?",
        "DELETE FROM _rows WHERE trial = ? AND row >= ?",
    ):
        connection.execute(statement, [key, row_count])
    last_id = max((summary.id for summary in summaries), default=0)
    connection.execute("DELETE FROM _series WHERE trial = ? AND id > ?", [key, last_id])
    for summary in summaries:
        connection.execute(
            "UPDATE _series SET summary = ? WHERE id = ?", [summary.to_json(), summary.id]
        )
        tail, place = "WHERE series = ? AND first_row = ?", [summary.id, summary.tail_row]
        found = connection.execute(f"SELECT kind, row_numbers, data FROM _blocks {tail}", place)
        block = Block(*found.fetchone()).head(summary.tail_size)
        connection.execute(
            f"UPDATE _blocks SET kind = ?, row_numbers = ?, data = ? {tail}", [*block, *place]
        )
