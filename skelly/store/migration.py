"""Upgrading a database with Alembic, which is loaded only when one is out of date.

`python -m skelly.store.migration` prints `schema.sql`: what the revisions build from nothing.
"""

from __future__ import annotations

import contextlib
import re
import sqlite3
import tempfile
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config

from skelly import paths
from skelly.store import database


def revisions_dir() -> Path:
    """Find the revisions: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_migrations"
    return installed if (installed / "env.py").exists() else package.parent / "alembic"


def upgrade(path: Path) -> None:
    """Back a database up, then migrate it in one transaction, so that a kill undoes it whole."""
    with database.connect_unchecked(path) as connection:
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: connection, poolclass=sqlalchemy.StaticPool
        )
        with engine.begin() as transaction:
            database.patiently(path, lambda: connection.execute("BEGIN IMMEDIATE"))
            revision = database.revision_of(connection)
            if not database.is_older(revision):  # Another process got there first.
                return
            if revision is not None:
                copy_database(path, path.with_name(f"{path.name}.{revision or 'base'}.backup"))
            config = Config(attributes={"connection": transaction})
            config.set_main_option("script_location", str(revisions_dir()).replace("%", "%%"))
            command.upgrade(config, database.REVISION)


def copy_database(source: Path, target: Path) -> None:
    """Copy through SQLite: closing a plain handle on the file would drop this process's locks."""
    with paths.replacing(target) as draft:
        draft.touch(source.stat().st_mode & 0o666)  # As shared, or as private, as the original.
        with (
            contextlib.closing(sqlite3.connect(source)) as reader,
            contextlib.closing(sqlite3.connect(draft)) as writer,
        ):
            reader.backup(writer)


def migrated_ddl() -> str:
    """Return the statements that create what the revisions create, version stamp included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, paths.DATABASE)
        upgrade(path)
        with database.connect_unchecked(path) as connection:
            found = connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
            statements = [re.sub(r" +(?=[,\n])", "", sql.strip()) for (sql,) in found]
    statements.append(f"INSERT INTO alembic_version VALUES ('{database.REVISION}')")
    return "".join(f"{statement};\n" for statement in statements)


if __name__ == "__main__":
    print(migrated_ddl(), end="")
