"""Copying one trial's files into the database. Doing it twice, or halfway, is harmless."""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from skelly.base.values import decode
from skelly.folder.circumstances import Circumstances
from skelly.folder.history import RowHistory
from skelly.folder.journal import may_hold_media
from skelly.folder.record import Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.index import database, media, records, rewinding
from skelly.index.batch import AXES, LoggedValues, RowBatch
from skelly.index.cursor import Cursor
from skelly.index.database import insert_many
from skelly.index.rewinding import Mark
from skelly.index.series import Summary, extend_blocks, load_summaries, save_summaries
from skelly.index.stamps import stamp_of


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
    alerts = _alerts(trial, record) if "alert." in stamp else []
    monitors = _monitors(trial, record) if ".reopen-" in stamp else record.monitors
    closed = status != "running"
    key, row_count, saved_header, saved_cursor = connection.execute(
        "SELECT _key, row_count, header, cursor FROM trials JOIN _progress ON trial = _key "
        "WHERE trial_id = ?",
        [trial.id],
    ).fetchone() or (None, 0, None, None)
    cursor = Cursor.from_json(saved_cursor) if saved_cursor else Cursor()
    mark = None
    if (closed and cursor.disordered) or (saved_cursor and _missed_media(saved_cursor, trial)):
        mark = Mark.start()
    elif key is not None and not cursor.still_holds(trial, history):
        mark = rewinding.last_good_mark(connection, key, cursor, trial, history)
    if mark:
        cursor, row_count = mark.cursor, mark.row_count
    batch = RowBatch(row_count)
    more = cursor.fill(batch, trial, history, closed=closed) or (closed and cursor.disordered)

    if mark and key is not None:
        rewinding.rewind(connection, key, mark)
    key = _write_trial(connection, trial, record, status, key, batch.end)
    header = orjson.dumps([record.params, monitors, record.tags, *alerts]).decode()
    if header != saved_header:
        _write_params(connection, trial.id, record)
    if batch.end > row_count:
        _write_batch(connection, key, batch)
    if batch.media:
        cursor.unsound_media += media.write(connection, key, batch.media, cursor.media_rows)
    if batch.end > row_count or batch.media:
        rewinding.leave_mark(connection, key, batch.end, cursor)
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
            rewinding.rewind(connection, key, Mark.start())
            connection.execute("DELETE FROM _progress WHERE trial = ?", [key])
            connection.execute("DELETE FROM params WHERE trial_id = ?", [trial_id])
            connection.execute("DELETE FROM trials WHERE _key = ?", [key])


def forget_all(connection: sqlite3.Connection) -> None:
    """Empty the index, leaving any tables of the user's own."""
    private = ("_values", "_blocks", "_series", "_rows", "_marks", "_progress")
    for table in (*private, "_media", "_media_series", "_media_lines", "params", "trials"):
        connection.execute(f"DELETE FROM {table}")


def _missed_media(saved_cursor: str, trial: TrialDir) -> bool:
    """Say whether a release that knew no media indexed a trial that may have some."""
    if '"media_rows"' in saved_cursor:
        return False
    return any(map(may_hold_media, [*map(trial.journal, trial.journals()), *trial.corrections()]))


def _monitors(trial: TrialDir, record: Record) -> Mapping[str, str]:
    from skelly.folder.checkpoints.wishes import monitors_of

    return monitors_of(trial, record)


def _alerts(trial: TrialDir, record: Record) -> list[Any]:
    """Return the end of a header. Releases that know no alerts stamp the trial otherwise."""
    from skelly.folder.alerts import headline, read_alerts

    found = headline(read_alerts(trial), record.latest.number)
    return [list(found)] if found else []


def _damage(cursor: Cursor, record: Record, history: RowHistory) -> str | None:
    notes = [
        f"{name} has {position.damaged:,} torn or damaged line(s), which are left out"
        for name, position in cursor.positions.items()
        if position.damaged
    ]
    if cursor.unsound_media:
        notes.append(f"{cursor.unsound_media:,} damaged or unknown item(s) of media are left out")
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
        stored = records.sql_value(plain) if is_scalar else orjson.dumps(value).decode()
        flat += trial_id, name, stored
    connection.execute("DELETE FROM params WHERE trial_id = ?", [trial_id])
    insert_many(connection, "INSERT INTO params VALUES {}", 3, flat)


def _write_batch(connection: sqlite3.Connection, key: int, batch: RowBatch) -> None:
    known = load_summaries(connection, key, batch.names) if batch.first_row else {}
    (last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM _series").fetchone()
    axes = iterations, times = batch.axes()
    series: list[tuple[Summary, LoggedValues]] = []
    blocks: list[Any] = []
    slot, rows_of_group = 0, None
    for name, column in itertools.chain(zip(AXES, axes, strict=True), batch.columns()):
        if (summary := known.get(name)) is None:
            slot = (slot + 1) % len(records.SLOTS) if column.rows == rows_of_group else 0
            last_id, rows_of_group = last_id + 1, None if name in AXES else column.rows
            summary = Summary(last_id, name, slot=slot)
        summary.add(column, iterations)
        blocks += summary.id, *summary.append(column)
        series.append((summary, column))
    records.write_rows(connection, key, iterations, times)
    records.write_values(connection, series[len(axes) :])
    extend_blocks(connection, blocks)
    save_summaries(connection, key, (summary for summary, _ in series))
    texts = ((summary.name, column) for summary, column in series if str in column.types)
    media.note_texts(connection, key, ((name, column.first_text_row()) for name, column in texts))
