"""Opening `skelly.db` safely beside other processes, forks and other releases."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from skelly.folder.names import DATABASE

REVISION = "0004"
MAX_VARIABLES = 999  # The limit of SQLite before 3.32.

_MOST_VARIABLES = 30_000 if sqlite3.sqlite_version_info >= (3, 32) else MAX_VARIABLES
_FEW_VARIABLES = 250
_FEW_STATEMENTS = 6
_SPILL_PAGES = 1_500
_BUSY_TIMEOUT_S = 0.2
_STUCK_AFTER_S = 2.0
_MAX_WAIT_S = 60.0

_T = TypeVar("_T")

# What callers outside this package catch when the database itself fails.
DatabaseError = sqlite3.Error


class _Turn(NamedTuple):
    thread: int
    database: str
    only_reads: bool

    def excludes(self, other: _Turn) -> bool:
        are_rivals = self.database == other.database and self.thread != other.thread
        return are_rivals and not (self.only_reads and other.only_reads)


class _Turns:
    """Lets a process's threads take turns at each database, and keeps forks out meanwhile.

    A child that inherits an open connection can roll back its parent's transaction and corrupt the
    file. So connections are short, and a fork waits until other threads have closed theirs.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a child must: its parent's other threads do not exist in it."""
        self._changed = threading.Condition()
        self._taken: list[_Turn] = []
        self._waiting_forks = 0

    @contextlib.contextmanager
    def taking(self, path: Path | str, *, only_reads: bool = False) -> Iterator[None]:
        """Hold this thread's turn at one database. Those that only read share theirs."""
        mine = _Turn(threading.get_ident(), str(path), only_reads)
        changed, taken = self._changed, self._taken

        def is_free() -> bool:
            is_connected = any(turn.thread == mine.thread for turn in taken)
            return (is_connected or not self._waiting_forks) and not any(map(mine.excludes, taken))

        try:
            with changed:
                changed.wait_for(is_free)
                taken.append(mine)
            yield
        finally:
            with changed, contextlib.suppress(ValueError):  # Ctrl-C can end the wait.
                changed.notify_all()
                taken.remove(mine)

    def hold_for_fork(self) -> None:
        """Wait until no other thread is connected, and let none connect."""
        self._changed.acquire()
        self._waiting_forks += 1
        me = threading.get_ident()
        self._changed.wait_for(lambda: all(turn.thread == me for turn in self._taken))

    def release_after_fork(self) -> None:
        """Let the parent's threads connect again."""
        self._waiting_forks -= 1
        self._changed.notify_all()
        self._changed.release()


_turns = _Turns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_turns.hold_for_fork,
        after_in_parent=_turns.release_after_fork,
        after_in_child=_turns.forget,
    )


class OtherRevision(sqlite3.Error):
    """A database that this release must not touch as it is."""

    def __init__(self, revision: str) -> None:
        self.revision = revision
        writer = "an older" if is_older(revision) else "a newer"
        super().__init__(
            f"it was written by {writer} skelly (schema {revision or 'base'}; this one has "
            f"{REVISION})"
        )


def is_older(revision: str | None) -> bool:
    """Say whether migrations lead from a revision to this release's."""
    return not revision or (revision.isdigit() and revision < REVISION)


def is_busy(error: Exception) -> bool:
    """Say whether an error only means that someone else holds the lock."""
    return isinstance(error, sqlite3.OperationalError) and "locked" in str(error)


def is_damage(error: Exception) -> bool:
    """Say whether an error means that the file is corrupt, or is not skelly's."""
    return type(error) is sqlite3.DatabaseError or str(error).startswith("no such")


def revision_of(connection: sqlite3.Connection) -> str | None:
    """Return the schema's revision: None for an empty file, "" for one before the first."""
    (names,) = connection.execute("SELECT group_concat(name) FROM sqlite_master").fetchone()
    if names is None:
        return None
    (revision,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    return str(revision or "")


def _create(path: Path) -> None:
    """SQLite would keep the group from writing, whatever the umask. A journal takes this mode."""
    is_private = path.name != DATABASE
    # It never opens a file that exists, whose closing would drop this process's locks.
    with contextlib.suppress(OSError):
        path.touch(0o600 if is_private else 0o666, exist_ok=False)


@contextlib.contextmanager
def connect_unchecked(
    path: Path | str, *, only_reads: bool = False
) -> Iterator[sqlite3.Connection]:
    """Open a database whatever its schema. An unfinished transaction is rolled back."""
    with _turns.taking(path, only_reads=only_reads):
        if path != ":memory:":
            _create(Path(path))
        connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
        with contextlib.closing(connection):
            # The default rollback journal stays: WAL needs shared memory and a writable folder.
            connection.execute("PRAGMA synchronous = NORMAL")
            yield connection


@contextlib.contextmanager
def transaction(path: Path | str, *, write: bool) -> Iterator[sqlite3.Connection]:
    """Run a block in one transaction on this release's schema, which is created if missing."""
    with connect_unchecked(path, only_reads=not write) as connection:
        if write:  # Readers are locked out from the first page that leaves the cache.
            connection.execute(f"PRAGMA cache_spill = {_SPILL_PAGES}")
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        revision = revision_of(connection)
        if revision is None:
            # The shipped statements spare a training process the import of Alembic.
            ddl = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
            for statement in ddl.split(";")[:-1]:
                connection.execute(statement)
        elif revision != REVISION:
            raise OtherRevision(revision)
        yield connection
        connection.execute("COMMIT")


def patiently(path: Path | str, work: Callable[[], _T]) -> _T:
    """Retry `work` while the database is busy with other writers, but not if it is just held."""
    started = changed = time.monotonic()
    seen = None
    while True:
        try:
            return work()
        except sqlite3.Error as error:
            if not is_busy(error):
                raise
            now = time.monotonic()
            if (modified := os.stat(path).st_mtime_ns) != seen:
                seen, changed = modified, now
            if now - changed > _STUCK_AFTER_S or now - started > _MAX_WAIT_S:
                raise
            time.sleep(0.01)


def insert_many(
    connection: sqlite3.Connection, statement: str, width: int, flat: list[Any]
) -> None:
    """Insert rows of `width` values, given end to end, at the `{}` in `statement`."""
    insert_parts(connection, statement, width, [flat], len(flat) // width)


def insert_parts(
    connection: sqlite3.Connection,
    statement: str,
    width: int,
    parts: Iterable[list[Any]],
    about_rows: int,
) -> None:
    """Do `insert_many` with rows that are made as they are needed.

    `executemany` gives up the GIL for every row, and beside a busy training loop each return of
    it takes milliseconds. Many rows in a statement are also about twice as cheap. But a long
    statement is slow to compile, so they grow only as far as keeps them few.
    """
    count = max(_FEW_VARIABLES // width, about_rows // _FEW_STATEMENTS)
    step = min(count, _MOST_VARIABLES // width) * width
    row = f"({','.join('?' * width)})"
    full = statement.format(",".join([row] * (step // width)))
    waiting: list[Any] = []
    for part in parts:
        waiting += part
        whole = len(waiting) // step * step
        for start in range(0, whole, step):
            connection.execute(full, waiting[start : start + step])
        del waiting[:whole]
    if waiting:
        connection.execute(statement.format(",".join([row] * (len(waiting) // width))), waiting)
