"""Checking `skelly.db` without creating, upgrading or rolling it back."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skelly import paths
from skelly.postprocess.sql import PUBLIC_TABLES
from skelly.store import database, mounts
from skelly.upkeep.findings import Finding

_BUSY_TIMEOUT_S = 2.0


def check_database(project: Path) -> Iterator[Finding]:
    """Report a corrupt database. One that is missing, older or behind is mended by any reader."""
    path = project / paths.DATABASE
    if not path.exists():
        return
    try:
        with _on_local_disk(path) as local:
            _examine(local)
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and database.is_damage(error):
            fix = "`skelly index` makes a new one from the trial folders; no result is lost."
            yield Finding("damaged_database", path, f"It is damaged ({error}).", fix)
            return
        cause, fix = str(error), "Check again once it is readable and no program holds it."
        if isinstance(error, database.OtherRevision):
            fix = "Upgrade skelly."
        elif "readonly" in cause:
            cause, fix = "a killed write has yet to be undone", "`skelly index` undoes it."
        problem = f"It was not checked: {cause}."
        yield Finding("unchecked_database", path, problem, fix, is_damage=False)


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


def _examine(path: Path) -> None:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=_BUSY_TIMEOUT_S)
    with contextlib.closing(connection):
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        revision = database.revision_of(connection)
        if revision == database.REVISION:
            for table in PUBLIC_TABLES:
                connection.execute(f"SELECT * FROM {table} LIMIT 0")
        elif revision and not database.is_older(revision):
            raise database.OtherRevision(revision)
