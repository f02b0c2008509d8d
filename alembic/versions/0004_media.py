"""Index media, and which metrics hold text."""

import json
from array import array

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "_media_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("first", sa.Integer, nullable=False),
    )
    op.create_index(
        "_media_series_by_trial", "_media_series", ["trial", "name", "kind"], unique=True
    )
    op.create_table(
        "_media",
        sa.Column("series", sa.Integer, nullable=False),
        sa.Column("iteration", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("logged_at", sa.Float, nullable=False),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("items", sa.LargeBinary, nullable=False),
    )
    op.create_index("_media_by_series", "_media", ["series", "iteration", "number", "count"])
    op.create_table(
        "_media_lines",
        sa.Column("trial", sa.Integer, primary_key=True),
        sa.Column("journal", sa.Text, primary_key=True),
        sa.Column("line", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    _find_texts()
    # The next read looks at each trial again, and starts afresh on those that have media.
    op.execute("UPDATE _progress SET stamp = ''")


def _find_texts() -> None:
    connection, first_rows = op.get_bind(), {}
    for trial, name, row_numbers, data in connection.exec_driver_sql(
        "SELECT trial, name, row_numbers, data FROM _blocks JOIN _series ON id = series "
        "WHERE kind = 'j' ORDER BY series, first_row"
    ):
        if (trial, name) not in first_rows and b'"' in data:
            values = zip(array("I", row_numbers), json.loads(b"[%s]" % data[:-1]), strict=True)
            if rows := [row for row, value in values if isinstance(value, str)]:
                first_rows[trial, name] = rows[0]
    for (trial, name), row in first_rows.items():
        connection.exec_driver_sql(
            "INSERT INTO _media_series VALUES (NULL, ?, ?, 'text', ?)", (trial, name, row)
        )
