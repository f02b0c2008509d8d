"""Looking at `skelly.db` as it stands, without creating, updating or rolling it back."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from skelly.base import mounts
from skelly.errors import SkellyError
from skelly.index import database
from skelly.index.queries import Reader
from skelly.index.user_sql import PUBLIC_TABLES


def glance(path: Path, query: Callable[[Reader], list[str]]) -> list[str]:
    """Return what `query` finds there at once, which may be out of date; on any trouble, none."""
    with contextlib.suppress(sqlite3.Error, SkellyError):
        if not mounts.is_shared(path.parent):
            with _read_only(path, timeout_s=0.2) as connection:
                return query(Reader(connection))
    return []


def examine(path: Path) -> None:
    """Raise `DatabaseError` if the file is corrupt, cannot be read, or is a newer release's."""
    with _on_local_disk(path) as local, _read_only(local, timeout_s=2.0) as connection:
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        revision = database.revision_of(connection)
        if revision == database.REVISION:
            for table in PUBLIC_TABLES:
                connection.execute(f"SELECT * FROM {table} LIMIT 0")
        elif revision and not database.is_older(revision):
            raise database.OtherRevision(revision)


def _read_only(path: Path, timeout_s: float) -> contextlib.closing[sqlite3.Connection]:
    address = f"{path.as_uri()}?mode=ro"
    return contextlib.closing(sqlite3.connect(address, uri=True, timeout=timeout_s))


@contextlib.contextmanager
def _on_local_disk(path: Path) -> Iterator[Path]:
    """SQLite never opens a file on a shared filesystem."""
    if mounts.is_shared(path.parent):
        with tempfile.TemporaryDirectory() as folder:
            with contextlib.suppress(FileNotFoundError):  # Without it, half a write looks corrupt.
                shutil.copyfile(f"{path}-journal", Path(folder, f"{path.name}-journal"))
            yield shutil.copyfile(path, Path(folder, path.name))
    else:
        yield path
