"""Let names share the records of `_values`, and give marks a table.

No value is rewritten: each series that exists is a group of one, in the first slot.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


class Untyped(sa.types.UserDefinedType[Any]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return ""


def upgrade() -> None:
    op.add_column(
        "_series", sa.Column("slot", sa.Integer, nullable=False, server_default=sa.text("0"))
    )
    op.add_column(
        "_values", sa.Column("present", sa.Integer, nullable=False, server_default=sa.text("1"))
    )
    for slot in range(1, 8):
        op.add_column("_values", sa.Column(f"value_{slot}", Untyped))
    op.execute("DROP VIEW IF EXISTS metrics")
    op.execute(
        """CREATE VIEW metrics AS
SELECT t.trial_id, v.row, r.iteration, s.name,
    CASE s.slot WHEN 0 THEN v.value WHEN 1 THEN v.value_1 WHEN 2 THEN v.value_2
        WHEN 3 THEN v.value_3 WHEN 4 THEN v.value_4 WHEN 5 THEN v.value_5
        WHEN 6 THEN v.value_6 ELSE v.value_7 END AS value,
    r.logged_at
FROM _series AS s
JOIN trials AS t ON t._key = s.trial
CROSS JOIN _values AS v ON v.series = s.id - s.slot AND v.present & (1 << s.slot)
CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = v.row"""
    )
    _move_marks(
        op.create_table(
            "_marks",
            sa.Column("trial", sa.Integer, primary_key=True),
            sa.Column("number", sa.Integer, primary_key=True),
            sa.Column("row_count", sa.Integer, nullable=False),
            sa.Column("bytes_read", sa.Integer, nullable=False),
            sa.Column("cursor", sa.Text, nullable=False),
            sa.Column("summaries", sa.Text, nullable=False),
        )
    )


def _move_marks(marks: sa.Table) -> None:
    """They were a key of each trial's cursor."""
    connection = op.get_bind()
    marked = """SELECT trial, cursor FROM _progress WHERE cursor GLOB '*"marks":[[][[]*'"""
    for trial, text in connection.exec_driver_sql(marked).fetchall():
        for number, (row_count, cursor, summaries) in enumerate(json.loads(text)["marks"], 1):
            size = sum(position["offset"] for position in json.loads(cursor)["positions"].values())
            op.execute(marks.insert().values((trial, number, row_count, size, cursor, summaries)))
