"""Upgrading a database with Alembic, which is loaded only when one is out of date.

`python -m skelly.index.migration` prints `schema.sql`: what the revisions build from nothing. It
fails if that is not what `schema.py` declares.
"""

from __future__ import annotations

import contextlib
import io
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config

from skelly.base import files
from skelly.folder.names import DATABASE
from skelly.index import database, schema


def revisions_dir() -> Path:
    """Find the revisions: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_migrations"
    return installed if (installed / "env.py").exists() else package.parent / "alembic"


def upgrade(path: Path) -> None:
    """Back a database up, then migrate it in one transaction, so that a kill undoes it whole."""
    with database.connect_unchecked(path) as connection, _alembic_on(connection) as config:
        database.patiently(path, lambda: connection.execute("BEGIN IMMEDIATE"))
        revision = database.revision_of(connection)
        if not database.is_older(revision):  # Another process got there first.
            return
        if revision is not None:
            copy_database(path, path.with_name(f"{path.name}.{revision or 'base'}.backup"))
        command.upgrade(config, database.REVISION)


def check_against_schema(path: Path) -> None:
    """Have Alembic compare a database with `schema.metadata`, and raise on any difference."""
    with database.connect_unchecked(path) as connection, _alembic_on(connection) as config:
        command.check(config)


@contextlib.contextmanager
def _alembic_on(connection: sqlite3.Connection) -> Iterator[Config]:
    engine = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: connection, poolclass=sqlalchemy.StaticPool
    )
    with engine.begin() as transaction:
        config = Config(
            stdout=io.StringIO(),
            attributes={"connection": transaction, "metadata": schema.metadata},
        )
        config.set_main_option("script_location", str(revisions_dir()).replace("%", "%%"))
        yield config


def copy_database(source: Path, target: Path) -> None:
    """Copy through SQLite: closing a plain handle on the file would drop this process's locks."""
    with files.replacing(target) as draft:
        draft.touch(source.stat().st_mode & 0o666)  # As shared, or as private, as the original.
        with (
            contextlib.closing(sqlite3.connect(source)) as reader,
            contextlib.closing(sqlite3.connect(draft)) as writer,
        ):
            reader.backup(writer)


def migrated_ddl() -> str:
    """Return the statements that create what the revisions create, version stamp included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, DATABASE)
        upgrade(path)
        check_against_schema(path)
        with database.connect_unchecked(path) as connection:
            found = connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
            statements = [re.sub(r" +(?=[,\n])", "", sql.strip()) for (sql,) in found]
    statements.append(f"INSERT INTO alembic_version VALUES ('{database.REVISION}')")
    return "".join(f"{statement};\n" for statement in statements)


if __name__ == "__main__":
    print(migrated_ddl(), end="")
