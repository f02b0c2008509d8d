"""Create the index."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


class Untyped(sa.types.UserDefinedType[Any]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return ""


def upgrade() -> None:
    op.create_table(
        "trials",
        sa.Column("trial_id", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("tags", sa.Text, nullable=False),
        sa.Column("started_at", sa.Text, nullable=False),
        sa.Column("ended_at", sa.Text),
        sa.Column("duration_s", sa.Float, nullable=False),
        sa.Column("row_count", sa.Integer, nullable=False),
        sa.Column("_key", sa.Integer, primary_key=True),
    )
    op.create_index("_trials_by_id", "trials", ["trial_id"], unique=True)
    op.create_table(
        "params",
        sa.Column("trial_id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", Untyped),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "_progress",
        sa.Column("trial", sa.Integer, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("damage", sa.Text),
        sa.Column("header", sa.Text, nullable=False),
        sa.Column("cursor", sa.Text, nullable=False),
    )
    op.create_table(
        "_rows",
        sa.Column("trial", sa.Integer, primary_key=True),
        sa.Column("row", sa.Integer, primary_key=True),
        sa.Column("iteration", sa.Integer, nullable=False),
        sa.Column("logged_at", sa.Float, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
    )
    op.create_index("_series_by_trial", "_series", ["trial"])
    op.create_index("_series_by_name", "_series", ["name"])
    op.create_table(
        "_values",
        sa.Column("series", sa.Integer, primary_key=True),
        sa.Column("row", sa.Integer, primary_key=True),
        sa.Column("value", Untyped),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "_blocks",
        sa.Column("series", sa.Integer, primary_key=True),
        sa.Column("first_row", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("row_numbers", sa.LargeBinary, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.execute(
        """CREATE VIEW metrics AS
SELECT t.trial_id, v.row, r.iteration, s.name, v.value, r.logged_at
FROM _series AS s
JOIN trials AS t ON t._key = s.trial
CROSS JOIN _values AS v ON v.series = s.id
CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = v.row"""
    )
