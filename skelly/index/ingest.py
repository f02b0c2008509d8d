"""Copying one trial's files into the database. Doing it twice, or halfway, is harmless."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import Any

import orjson

from skelly.base.values import INT64, RESERVED_NAMES, decode
from skelly.folder.circumstances import Circumstances
from skelly.folder.history import RowHistory
from skelly.folder.journal import Row
from skelly.folder.record import Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.index import database, rewinding
from skelly.index.cursor import Cursor
from skelly.index.database import MAX_VARIABLES, insert_many
from skelly.index.series import Block, Summary, columns_of
from skelly.index.stamps import stamp_of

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


def ingest_into(path: Path, trial: TrialDir) -> bool:
    """Index one batch of a trial in a transaction of its own; return whether more remains."""
    with database.transaction(path, write=True) as connection:
        return ingest(connection, trial)


def ingest(connection: sqlite3.Connection, trial: TrialDir) -> bool:
    """Index one batch of a trial inside the caller's transaction; return whether more remains.

    Files are read before anything is written, so a file error leaves the transaction usable.
    """
    stamp = stamp_of(trial)
    record, status = trial.read_with_status()
    history = RowHistory.of(trial, record)
    closed = status != "running"
    key, row_count, saved_header, saved_cursor = connection.execute(
        "SELECT _key, row_count, header, cursor FROM trials JOIN _progress ON trial = _key "
        "WHERE trial_id = ?",
        [trial.id],
    ).fetchone() or (None, 0, None, None)
    cursor = Cursor.from_json(saved_cursor) if saved_cursor else Cursor()
    restart = True
    if closed and cursor.disordered:
        cursor, row_count = Cursor(), 0
    elif not cursor.still_holds(trial, history):
        cursor, row_count = rewinding.last_good_mark(cursor, trial, history)
    else:
        restart = False
    (names,) = connection.execute("SELECT count(*) FROM _series WHERE trial = ?", [key]).fetchone()
    rows, more = cursor.read(trial, history, closed=closed, names=names)
    more = more or (closed and cursor.disordered)

    if restart and key is not None:
        rewinding.rewind(connection, key, cursor)
    key = _write_trial(connection, trial, record, status, key, row_count + len(rows))
    header = orjson.dumps([record.params, record.monitors, record.tags]).decode()
    if header != saved_header:
        _write_params(connection, trial.id, record)
    if rows:
        _write_rows(connection, key, row_count, rows)
        rewinding.leave_mark(connection, key, row_count + len(rows), cursor)
    damage = _damage(cursor, record, history)
    progress = [key, "" if more else stamp, damage, header, cursor.to_json()]
    connection.execute(
        "REPLACE INTO _progress VALUES (?, ?, ?, ?, ?, ?)",
        [*progress, Circumstances.of(record).to_json()],
    )
    return more


def forget(connection: sqlite3.Connection, *trial_ids: str) -> None:
    """Remove trials from the index."""
    for trial_id in trial_ids:
        found = connection.execute("SELECT _key FROM trials WHERE trial_id = ?", [trial_id])
        for (key,) in found.fetchall():
            rewinding.rewind(connection, key, Cursor())
            connection.execute("DELETE FROM _progress WHERE trial = ?", [key])
            connection.execute("DELETE FROM params WHERE trial_id = ?", [trial_id])
            connection.execute("DELETE FROM trials WHERE _key = ?", [key])


def forget_all(connection: sqlite3.Connection) -> None:
    """Empty the index, leaving any tables of the user's own."""
    for table in ("_values", "_blocks", "_series", "_rows", "_progress", "params", "trials"):
        connection.execute(f"DELETE FROM {table}")


def _damage(cursor: Cursor, record: Record, history: RowHistory) -> str | None:
    notes = [
        f"{name} has {position.damaged:,} torn or damaged line(s), which are left out"
        for name, position in cursor.positions.items()
        if position.damaged
    ]
    for path in history.corrections.damaged if history.corrections else ():
        notes.append(f"{path.name} is damaged, so the values that it replaced count again")
    if lost := sum(attempt.lost_rows for attempt in record.attempts):
        notes.append(f"{lost:,} row(s) were logged but could not be written")
    return "; ".join(notes) or None


def _write_trial(
    connection: sqlite3.Connection,
    trial: TrialDir,
    record: Record,
    status: Status,
    key: int | None,
    row_count: int,
) -> int:
    labels = [trial.id, status, record.name, orjson.dumps(record.tags).decode()]
    times = [record.started_at, record.ended_at, trial.duration_s(record)]
    written = connection.execute(
        "REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [*labels, *times, row_count, key]
    )
    return written.lastrowid or 0


def _write_params(connection: sqlite3.Connection, trial_id: str, record: Record) -> None:
    flat: list[Any] = []
    for name, value in record.params.items():
        plain = decode(value)
        is_scalar = not isinstance(plain, list | dict)
        flat += trial_id, name, _sql_value(plain) if is_scalar else orjson.dumps(value).decode()
    connection.execute("DELETE FROM params WHERE trial_id = ?", [trial_id])
    insert_many(connection, "INSERT INTO params VALUES {}", 3, flat)


def _sql_value(value: Any) -> Any:
    return str(value) if type(value) is int and value not in INT64 else value


def _interleave(key: int, *columns: Any) -> list[Any]:
    width = len(columns) + 1
    flat = [key] * (len(columns[0]) * width)
    for index, column in enumerate(columns, start=1):
        flat[index::width] = column
    return flat


def _summaries(connection: sqlite3.Connection, key: int, names: list[str]) -> dict[str, Summary]:
    """Load only what a batch needs, since a trial may have thousands of other names."""
    found = []
    for start in range(0, len(names), MAX_VARIABLES - 3):
        some = names[start : start + MAX_VARIABLES - 3]
        query = _SOME_SUMMARIES.format(",".join("?" * len(some)))
        (saved,) = connection.execute(query, [*some, key, key, key]).fetchone()
        found += Summary.from_json(saved or "")
    return {summary.name: summary for summary in found}


def _write_rows(connection: sqlite3.Connection, key: int, first_row: int, rows: list[Row]) -> None:
    columns = columns_of(rows, first_row)
    summaries = _summaries(connection, key, list(columns)) if first_row else {}
    (last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM _series").fetchone()
    iterations, times = columns["iteration"], columns["logged_at"]
    series: list[Any] = []
    blocks: list[Any] = []
    values: list[Any] = []
    for name, column in columns.items():
        summary = summaries.get(name)
        if summary is None:
            last_id += 1
            summary = Summary(last_id, name)
        summary.add(column, iterations)
        block = Block.pack(column)
        blocks += summary.id, summary.place(block, column), *block
        series += summary.id, key, name, summary.to_json()
        if name not in RESERVED_NAMES:
            plain = map(_sql_value, column.values) if column.has_wide_integers else column.values
            values += _interleave(summary.id, column.rows, plain)
    timed_rows = _interleave(key, iterations.rows, iterations.values, times.values)
    insert_many(connection, "INSERT INTO _rows VALUES {}", 4, timed_rows)
    insert_many(connection, "INSERT INTO _values VALUES {}", 3, values)
    insert_many(connection, _EXTEND_BLOCKS, 5, blocks)
    insert_many(connection, _UPDATE_SERIES, 4, series)
