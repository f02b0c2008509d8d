"""Running a user's own SQL on the index, without letting it write."""

from __future__ import annotations

import contextlib
import marshal
import sqlite3
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from skelly.errors import SkellyError, suggest
from skelly.index.index import Index

PUBLIC_TABLES = ("trials", "params", "metrics")
_ROWS_PER_BATCH = 5_000
_IN_MEMORY_BYTES = 2**23
_STEPS_BETWEEN_SIGNALS = 20_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ}
_READING |= {sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info"}
_REFUSALS = ("authoriz", "readonly", "within a transaction", "may not be", "cannot modify")


class Result:
    """A query's whole answer, set aside so that the database is free while it is printed."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.columns: list[str] = []
        self._spool = spool
        self._sizes: list[int] = []

    def fill(self, cursor: sqlite3.Cursor) -> None:
        """Take in every row, in place of any earlier ones."""
        self.columns, self._sizes = [column[0] for column in cursor.description], []
        self._spool.seek(0)
        while rows := cursor.fetchmany(_ROWS_PER_BATCH):
            self._sizes.append(self._spool.write(marshal.dumps(rows)))

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        """Yield the rows from the start, with a blob as its hexadecimal digits."""
        self._spool.seek(0)
        for size in self._sizes:
            rows = marshal.loads(self._spool.read(size))
            yield [tuple(v.hex() if type(v) is bytes else v for v in row) for row in rows]


@contextlib.contextmanager
def querying(index: Index, query: str) -> Iterator[Result]:
    """Run one statement that only reads, on an up-to-date index, and yield its answer."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        result = Result(spool)
        index.read(lambda reader: _run(reader.connection, query, result))
        yield result


def _run(connection: sqlite3.Connection, query: str, result: Result) -> None:
    # The index takes an escaping sqlite3 error for damage, so a user's mistake must not be one.
    try:
        with _read_only(connection), contextlib.closing(connection.execute(query)) as cursor:
            if cursor.description is None:
                raise SkellyError(f"The query asks for nothing.\n{_schema_text(connection)}")
            result.fill(cursor)
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        if str(error) == "interrupted":
            raise KeyboardInterrupt from None
        if type(error) is sqlite3.DatabaseError and "malformed" in str(error):
            raise
        raise SkellyError(_explain(connection, str(error))) from None
    except OSError as error:
        raise SkellyError(
            f"Cannot set the answer aside: {error.strerror}. Add a LIMIT, or set $TMPDIR to a "
            "folder with more room.",
            kind="io",
        ) from None


@contextlib.contextmanager
def _read_only(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    # Python sees Ctrl-C only while it runs. Raised in this handler, it aborts the statement.
    connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
    try:
        yield
    finally:
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(lambda *_: sqlite3.SQLITE_OK)  # None needs Python 3.11.
        connection.execute("PRAGMA query_only = OFF")


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _READING_PRAGMAS)
        # Asked when json_each and its like are first used. SQLite itself refuses a real update.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _explain(connection: sqlite3.Connection, problem: str) -> str:
    kind, _, name = problem.partition(": ")
    if any(words in kind for words in _REFUSALS):
        return "The query may only read. Change trials with `skelly tag` and `skelly rm`."
    if "one statement at a time" in kind:
        return "The query has several statements. Give one at a time."
    hint = ""
    if kind == "no such table":
        hint = suggest(name, PUBLIC_TABLES)
    elif kind == "no such column":
        name = name.rpartition(".")[2]
        hint = suggest(name, (c for table in PUBLIC_TABLES for c in _columns(connection, table)))
        for table, source in (("params", "params"), ("metrics", "_series")):
            if connection.execute(f"SELECT 1 FROM {source} WHERE name = ?", [name]).fetchone():
                literal = name.replace("'", "''")
                hint = f"Its values are rows: SELECT value FROM {table} WHERE name = '{literal}'"
    sentence = f"The query failed: {problem.rstrip('.')}. {hint}".rstrip()
    return f"{sentence}\n{_schema_text(connection)}"


def _schema_text(connection: sqlite3.Connection) -> str:
    tables = (f"  {table}({', '.join(_columns(connection, table))})" for table in PUBLIC_TABLES)
    return "\n".join(["The tables are:", *tables])


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    described = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
    return [name for name, *_ in described if not name.startswith("_")]
