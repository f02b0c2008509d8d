"""The database's schema. `trials`, `params` and `metrics` are public; the rest may change.

Change it together with a new revision in `alembic/versions/`, `database.REVISION` and
`schema.sql` (`make schema`).
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import Column, Float, Index, Integer, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.types import UserDefinedType


class Untyped(UserDefinedType[Any]):
    """A column with no declared type: REAL would round large integers, and TEXT numbers."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return ""


metadata = MetaData()

trials = Table(
    "trials",
    metadata,
    Column("trial_id", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("name", Text),
    Column("tags", Text, nullable=False),
    Column("started_at", Text, nullable=False),
    Column("ended_at", Text),
    Column("duration_s", Float, nullable=False),
    Column("row_count", Integer, nullable=False),
    # A small integer, so that the large tables do not repeat the id.
    Column("_key", Integer, primary_key=True),
    Index("_trials_by_id", "trial_id", unique=True),
)

params = Table(
    "params",
    metadata,
    Column("trial_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Untyped),
    sqlite_with_rowid=False,
)

# How far each trial's files have been read, and its parameters with their exact types.
progress = Table(
    "_progress",
    metadata,
    Column("trial", Integer, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("damage", Text),
    Column("header", Text, nullable=False),
    Column("cursor", Text, nullable=False),
    Column("circumstances", Text),
)

rows = Table(
    "_rows",
    metadata,
    Column("trial", Integer, primary_key=True),
    Column("row", Integer, primary_key=True),
    Column("iteration", Integer, nullable=False),
    Column("logged_at", Float, nullable=False),
    sqlite_with_rowid=False,
)

# One metric of one trial, with the running summary that rankings and listings read.
series = Table(
    "_series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("trial", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("slot", Integer, nullable=False, server_default=text("0")),
    Index("_series_by_trial", "trial"),
    Index("_series_by_name", "name"),
)

# The values for SQL, those of up to eight series in a record; see `records`.
values = Table(
    "_values",
    metadata,
    Column("series", Integer, primary_key=True),
    Column("row", Integer, primary_key=True),
    Column("value", Untyped),
    Column("present", Integer, nullable=False, server_default=text("1")),
    *(Column(f"value_{slot}", Untyped) for slot in range(1, 8)),
    sqlite_with_rowid=False,
)

# The same values as packed arrays, which load into a frame a hundred times faster.
blocks = Table(
    "_blocks",
    metadata,
    Column("series", Integer, primary_key=True),
    Column("first_row", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("row_numbers", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# Earlier states of a trial's index, to which a resume can go back; see `rewinding`.
marks = Table(
    "_marks",
    metadata,
    Column("trial", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("row_count", Integer, nullable=False),
    Column("bytes_read", Integer, nullable=False),
    Column("cursor", Text, nullable=False),
    Column("summaries", Text, nullable=False),
)

# One name and kind of a trial's media. A metric that holds text has one too, with no entries.
media_series = Table(
    "_media_series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("trial", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    # The `number` of its first entry, or the first row with text.
    Column("first", Integer, nullable=False),
    Index("_media_series_by_trial", "trial", "name", "kind", unique=True),
)

# One row's items of such a series. `number` counts the trial's rows that have media.
media = Table(
    "_media",
    metadata,
    Column("series", Integer, nullable=False),
    Column("iteration", Integer, nullable=False),
    Column("number", Integer, nullable=False),
    Column("logged_at", Float, nullable=False),
    Column("count", Integer, nullable=False),
    Column("items", LargeBinary, nullable=False),
    Index("_media_by_series", "series", "iteration", "number", "count"),
)

# The lines with nothing but media. A checkpoint's record counts them, and `_rows` does not.
media_lines = Table(
    "_media_lines",
    metadata,
    Column("trial", Integer, primary_key=True),
    Column("journal", Text, primary_key=True),
    Column("line", Integer, primary_key=True),
    Column("number", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# It keeps to what SQLite 3.9 can do, and `row` is a key, so that joins on it are quick.
METRICS_VIEW = """CREATE VIEW metrics AS
SELECT t.trial_id, v.row, r.iteration, s.name,
    CASE s.slot WHEN 0 THEN v.value WHEN 1 THEN v.value_1 WHEN 2 THEN v.value_2
        WHEN 3 THEN v.value_3 WHEN 4 THEN v.value_4 WHEN 5 THEN v.value_5
        WHEN 6 THEN v.value_6 ELSE v.value_7 END AS value,
    r.logged_at
FROM _series AS s
JOIN trials AS t ON t._key = s.trial
CROSS JOIN _values AS v ON v.series = s.id - s.slot AND v.present & (1 << s.slot)
CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = v.row"""
