"""MLflow's SQLite store."""

from __future__ import annotations

import contextlib
import math
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelly.errors import BadFile
from skelly.importers.runs import Skipped, SourceRun, file_stamps
from skelly.importers.tools.mlflow.stored_run import NAME_TAG, PARENT_TAG, StoredPoint, StoredRun

ARTIFACT_FOLDERS = ("mlruns", "mlartifacts")

_MAGIC = b"SQLite format 3\0"
_PER_RUN_TABLES = ("metrics", "params", "tags")
_TABLES = {"experiments", "runs", *_PER_RUN_TABLES}
_INDEXES = {f"index_{table}_run_uuid": table for table in _PER_RUN_TABLES}
_INFINITIES = {sys.float_info.max: math.inf, -sys.float_info.max: -math.inf}
# A reader holds off MLflow's writers, so no query may run for long.
_POINTS_PER_QUERY = 10_000
_LOCK_TIMEOUT_S = 30
_COPY_ATTEMPTS = 5


def is_sqlite(path: Path) -> bool:
    """Recognise any SQLite file by its first bytes."""
    try:
        return path.is_file() and _header(path).startswith(_MAGIC)
    except OSError:
        return False


def companions(path: Path) -> list[Path]:
    """Name the files that SQLite may keep beside a database."""
    return [Path(f"{path}{suffix}") for suffix in ("-wal", "-journal", "-shm")]


def read_database(path: Path, *, is_expected: bool) -> Iterator[SourceRun | Skipped]:
    """Yield a store's runs. Another program's database is a failure only if `is_expected`."""
    foreign = Skipped(str(path), "it is a SQLite database, but not MLflow's", is_expected)
    try:
        with _reporting(path):
            _check_is_whole(path)
            if _is_plainly_foreign(path):
                yield foreign
                return
            with _opened(path) as connection:
                if _schema_names(connection) >= _TABLES:
                    yield from _Database(path, connection).runs()
                else:
                    yield foreign
    except BadFile as error:
        yield Skipped.failure(path, error)


class _Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self._connection = connection
        connection.text_factory = lambda text: text.decode(errors="replace")
        self._runs = self._records("runs", "run_uuid")
        self._experiments = self._records("experiments", "experiment_id")
        columns = {row[1] for row in connection.execute("PRAGMA table_info(metrics)")}
        step, is_nan = (name if name in columns else "0" for name in ("step", "is_nan"))
        self._points_query = (
            f"SELECT rowid, timestamp, {step}, key, value, {is_nan} "
            "FROM metrics INDEXED BY index_metrics_run_uuid "
            f"WHERE run_uuid = ? AND rowid > ? ORDER BY rowid LIMIT {_POINTS_PER_QUERY}"
        )

    def runs(self) -> Iterator[SourceRun | Skipped]:
        for run_id, record in self._runs.items():
            experiment = self._experiments.get(record["experiment_id"], {})
            if "deleted" in (record.get("lifecycle_stage"), experiment.get("lifecycle_stage")):
                yield Skipped(f"run {self._name(run_id)}", "it was deleted in MLflow")
            else:
                yield self._run(run_id, experiment.get("name"))

    def _run(self, run_id: str, experiment: str | None) -> SourceRun:
        record, tags = self._runs[run_id], self._pairs("tags", run_id)
        stored = StoredRun(
            id=run_id,
            name=record.get("name"),
            experiment=experiment,
            parent=self._name(tags[PARENT_TAG]) if PARENT_TAG in tags else None,
            status=record["status"],
            start_time=record["start_time"],
            end_time=record["end_time"],
            params=self._pairs("params", run_id),
            tags=tags,
        )
        counting = "SELECT count(*) FROM metrics WHERE run_uuid = ?"
        [(count,)] = self._connection.execute(counting, [run_id])
        # The recorded location is often another computer's, so look beside the database.
        place = Path(str(record["experiment_id"]), run_id, "artifacts")
        artifacts = [self._path.parent / name / place for name in ARTIFACT_FOLDERS]
        return stored.to_run(self._path, count, artifacts, lambda _: self._points(run_id))

    def _points(self, run_id: str) -> Iterator[StoredPoint]:
        after = 0
        with _reporting(self._path):
            while page := self._connection.execute(self._points_query, [run_id, after]).fetchall():
                for _, time_ms, step, key, value, is_nan in page:
                    is_nan = is_nan or value is None
                    yield time_ms, step, key, math.nan if is_nan else _INFINITIES.get(value, value)
                after = page[-1][0]

    def _name(self, run_id: str) -> str:
        name = self._runs.get(run_id, {}).get("name")
        return name or self._pairs("tags", run_id).get(NAME_TAG) or run_id

    def _pairs(self, table: str, run_id: str) -> dict[str, str]:
        query = f"SELECT key, ifnull(value, '') FROM {table} WHERE run_uuid = ? ORDER BY key"
        return dict(self._connection.execute(query, [run_id]))

    def _records(self, table: str, key: str) -> dict[Any, dict[str, Any]]:
        """Read whole rows, because the columns differ between releases."""
        cursor = self._connection.execute(f"SELECT {key}, * FROM {table} ORDER BY rowid")
        columns = [column[0] for column in cursor.description[1:]]
        return {first: dict(zip(columns, rest, strict=True)) for first, *rest in cursor}


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise BadFile(
            f"Cannot read {path} as an MLflow store ({error}). If it is in use, try again; "
            "if it is damaged, copy it again from where it was written."
        ) from None


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


def _check_is_whole(path: Path) -> None:
    header = _header(path)
    if not header.startswith(_MAGIC):
        raise sqlite3.DatabaseError("it is not a SQLite database")
    # SQLite notices missing pages, but fills a partial one with zeros.
    page_bytes = max(512, int.from_bytes(header[16:18], "big"))
    if path.stat().st_size % page_bytes:
        raise sqlite3.DatabaseError("it is cut short")


def _connect(path: Path, options: str) -> contextlib.closing[sqlite3.Connection]:
    uri = f"{path.resolve().as_uri()}?{options}"
    return contextlib.closing(sqlite3.connect(uri, uri=True, timeout=_LOCK_TIMEOUT_S))


def _schema_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def _is_plainly_foreign(path: Path) -> bool:
    """Look at the main file alone, to spare another program's database a lock or a copy."""
    with contextlib.suppress(sqlite3.Error), _connect(path, "immutable=1") as connection:
        names = _schema_names(connection)
        return bool(names) and not names >= _TABLES
    return False


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the store where it is if that writes nothing, and otherwise a copy of it.

    Even a read-only connection writes beside a database that is in WAL mode. A copy can also
    recover from a crash, and be given the indexes that old stores lack.
    """
    is_wal = _header(path)[18] == 2
    if not is_wal:
        with _connect(path, "mode=ro") as connection:
            if _is_ready(connection):
                yield connection
                return
    with tempfile.TemporaryDirectory(prefix="skelly-import-") as scratch:
        copy = Path(scratch, "mlflow.db")
        _copy(path.resolve(), copy)
        with _connect(copy, "mode=rw") as connection:
            if _schema_names(connection) >= _TABLES:
                for index, table in _INDEXES.items():
                    connection.execute(f"CREATE INDEX IF NOT EXISTS {index} ON {table} (run_uuid)")
            yield connection


def _is_ready(connection: sqlite3.Connection) -> bool:
    try:
        return _schema_names(connection) >= _INDEXES.keys()
    except sqlite3.OperationalError as error:
        if "readonly" in str(error):  # A killed writer left a journal to roll back.
            return False
        raise


def _copy(path: Path, copy: Path) -> None:
    """Copy a database with its log. The pair is consistent if the main file held still."""
    for _ in range(_COPY_ATTEMPTS):
        before = file_stamps([path])
        shutil.copyfile(path, copy)
        for suffix in ("-wal", "-journal"):
            Path(f"{copy}{suffix}").unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        if file_stamps([path]) == before:
            return
    raise sqlite3.OperationalError("it changed each time that it was read")
