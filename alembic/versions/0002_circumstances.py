"""Index each trial's circumstances: its source, its packages and what a resume changed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("_progress", sa.Column("circumstances", sa.Text))
    # The next read looks at each record again. The cursors stay, so no row is read twice.
    op.execute("UPDATE _progress SET stamp = ''")
