"""A reader's index of a project: `skelly.db` where it can be used, else a private one."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Container
from pathlib import Path
from typing import TypeVar

from skelly.base import file_state, files, mounts
from skelly.base.messages import warn
from skelly.base.text import storable
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index import database
from skelly.index.ingest import forget, forget_all, ingest
from skelly.index.listings import Listings
from skelly.index.private_index import private_index_path
from skelly.index.queries import Reader
from skelly.index.stamps import stamp_of
from skelly.index.turns import Rota
from skelly.index.upgrading import upgrading

_TRANSACTION_S = 0.25  # Then running trials get a turn at the lock.
_TRIAL_WEIGHT = 2**15  # A trial takes about as long to index as this many bytes of its journal.
_CALLS_TO_LIST = 5
_MAPPED_BYTES = 2**28

_T = TypeVar("_T")
OnProgress = Callable[[int, int], None]


class Index:
    """Brings an index up to date with the trial directories before every read.

    Attributes:
        on_progress: Called with the work done and the whole work, in bytes, while catching up.
        max_age_s: How long one look at the trials serves, for a reader that asks in bursts.
    """

    def __init__(self, project: files.StrPath) -> None:
        self.project = ProjectDir(project)
        self.on_progress: OnProgress | None = None
        self.max_age_s = 0.0
        self._caught_up_at: dict[Path, float] = {}
        self._public = self.project.database
        self._is_shared = mounts.is_shared(self.project.path)
        self._turns: Rota | None = None
        self._last_read: Path | None = None

    def poll_in_turns(self) -> None:
        """On a shared filesystem, let each read from now on look at only some finished trials.

        New and running trials are always looked at. The next read looks at all, also when this is
        called again.
        """
        self._turns = Rota() if self._is_shared else None

    def read(self, query: Callable[[Reader], _T]) -> _T:
        """Return what `query` makes of an up-to-date index. It may be called more than once."""
        if not self.project.trials.is_dir():
            self._last_read = None
            if not self.project.path.is_dir():
                raise SkellyError(
                    f"The project {self.project} has been moved or deleted.", kind="no_project"
                )
            return _query(":memory:", query)
        if not self._is_shared:
            try:
                return self._catch_up_and_query(self._public, query)
            except sqlite3.Error as error:
                self._explain(error)
        return self._read_private(query)

    def reread(self, query: Callable[[Reader], _T]) -> _T:
        """Do `read` with no new look at the trials, and so without waiting for other readers."""
        if (path := self._last_read) and path.exists():
            with contextlib.suppress(sqlite3.Error):  # `read` mends it, or says what is wrong.
                return self._query(path, query)
        return self.read(query)

    def refresh(self, *, rebuild: bool = False) -> None:
        """Bring `skelly.db` itself up to date, replacing it if it is damaged."""
        try:
            if self._is_shared:
                self._read_private(lambda _: None, rebuild=rebuild)
                self._publish()
            else:
                self._mend_and_query(self._public, lambda _: None, rebuild=rebuild)
        except database.OtherRevision as error:
            raise SkellyError(
                f"{self._public} is left alone: {error}. Upgrade skelly.", kind="newer_format"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise SkellyError(
                f"Cannot update {self._public}: {error}. Check that it is writable, that the disk "
                "has room, and that no other program holds it. Reports work without it.",
                kind="io",
            ) from None

    def _explain(self, error: sqlite3.Error) -> None:
        """Warn of what the user can mend. A read-only or busy database is nothing unusual."""
        if isinstance(error, database.OtherRevision):
            warn(f"{self._public} is left alone, as {error}. Reading the trial folders instead.")
        elif database.is_damage(error):
            warn(
                f"{self._public} is damaged ({error}). Reading the trial folders instead; "
                "`skelly index` makes a new one."
            )

    def _read_private(self, query: Callable[[Reader], _T], *, rebuild: bool = False) -> _T:
        try:
            return self._mend_and_query(
                private_index_path(self.project.path), query, rebuild=rebuild
            )
        except (OSError, sqlite3.Error) as error:
            raise SkellyError(
                f"Cannot keep an index of {self.project} on this machine: {error}. Set "
                "$SKELLY_CACHE_DIR to a writable folder on a local disk with free space.",
                kind="io",
            ) from None

    def _publish(self) -> None:
        """Copy the private index's bytes: SQLite never opens a file on a shared filesystem."""
        import shutil

        from skelly.index.migration import copy_database

        private = private_index_path(self.project.path)
        snapshot = files.aside(private)
        try:
            copy_database(private, snapshot)
            with files.replacing(self._public) as draft:
                shutil.copyfile(snapshot, draft)
        finally:
            files.remove(snapshot)

    def _mend_and_query(self, path: Path, query: Callable[[Reader], _T], *, rebuild: bool) -> _T:
        try:
            if rebuild:
                upgrading(path, lambda: _write(path, forget_all))
            return self._catch_up_and_query(path, query)
        except sqlite3.Error as error:
            if not database.is_damage(error):
                raise
        if path == self._public:  # It may hold tables of the user's own.
            os.replace(path, path.with_name(f"{path.name}.damaged"))
        files.remove(path)
        files.remove(path.with_name(f"{path.name}-journal"))
        self._caught_up_at.pop(path, None)
        return self._catch_up_and_query(path, query)

    def _catch_up_and_query(self, path: Path, query: Callable[[Reader], _T]) -> _T:
        if time.monotonic() - self._caught_up_at.get(path, -math.inf) >= self.max_age_s:
            self._catch_up(path)
        self._last_read = path
        return self._query(path, lambda reader: self._warn_and_query(reader, query))

    def _query(self, path: Path, query: Callable[[Reader], _T]) -> _T:
        def mapped(reader: Reader) -> _T:
            # Else each page is a system call, and a large sort goes through a temporary file.
            reader.connection.execute(f"PRAGMA mmap_size = {_MAPPED_BYTES}")
            reader.connection.execute("PRAGMA temp_store = MEMORY")
            return query(reader)

        # Only a private index is sure to lie on a local disk.
        return _query(path, query if path == self._public else mapped)

    def _catch_up(self, path: Path) -> None:
        known = upgrading(path, lambda: self._query(path, stamps_in))
        present = [name for name in self._trial_ids(known) if name == storable(name)]
        turns = self._turns
        due = self._due(turns, present, known) if turns else present
        stamps = self._listings.stamps(due, present) if self._listings else {}
        stale = deque(
            name
            for name in due
            if name not in known or self._has_changed(name, *known[name], stamps.get(name))
        )
        changed = [name for name in stale if name in known and known[name][1] != "running"]
        # An unreadable trial must not need the write lock every time.
        while stale and stale[0] not in known and not self._is_readable(stale[0]):
            stale.popleft()
        if gone := known.keys() - present:
            _write(path, lambda connection: forget(connection, *gone))
        self._ingest_all(path, stale)
        self._caught_up_at[path] = time.monotonic()
        if turns:
            turns.note_changes(changed)

    @functools.cached_property
    def _listings(self) -> Listings | None:
        """Without a way past NFS's cache, only listing a folder shows another machine's change."""
        if self._is_shared and mounts.dates_folders(self.project.trials) and file_state.is_fresh():
            return Listings(self.project)
        return None

    def _due(self, turns: Rota, present: list[str], known: dict[str, tuple[str, str]]) -> list[str]:
        # A trial that is only partly indexed has no stamp.
        resting = {
            n: stamp for n, (stamp, status) in known.items() if stamp and status != "running"
        }
        for_folder = 1 if self._listings else _CALLS_TO_LIST
        taken = turns.take(
            [name for name in present if name in resting],
            lambda name: for_folder + len(resting[name].split()),
        )
        return [name for name in present if name not in resting or name in taken]

    def _trial_ids(self, known: Container[str]) -> list[str]:
        try:
            return self.project.trial_ids(known)
        except OSError as error:
            raise SkellyError(
                f"Cannot list {error.filename}: {error.strerror}.", kind="io"
            ) from None

    def _is_readable(self, trial_id: str) -> bool:
        trial = self.project.trial(trial_id)
        try:
            trial.read_with_status()
        except (OSError, UnreadableTrial) as error:
            _warn_unreadable(trial, error)
            return False
        return True

    def _has_changed(self, trial_id: str, stamp: str, status: str, now: str | None) -> bool:
        try:
            # As text: making a Path takes as long as looking at the trial.
            if stamp != (now or stamp_of(f"{self.project.trials}/{trial_id}")):
                return True
            return status == "running" and self.project.trial(trial_id).status() != status
        except (OSError, UnreadableTrial) as error:
            _warn_unreadable(self.project.trial(trial_id), error)
            return True

    def _ingest_all(self, path: Path, stale: deque[str]) -> None:
        weighed = stale if self.on_progress else ()
        weights = {name: _weight(self.project.trial(name)) for name in weighed}
        done, total = 0, sum(weights.values())
        while stale:
            for _ in range(_write(path, functools.partial(self._ingest_some, stale=stale))):
                done += weights.get(stale.popleft(), 0)
            if self.on_progress:
                part = _query(path, functools.partial(_bytes_read, stale[0])) if stale else 0
                # A running trial may have grown since it was weighed.
                self.on_progress(min(done + part, total - bool(stale)), total)

    def _ingest_some(self, connection: sqlite3.Connection, stale: deque[str]) -> int:
        """Index for one short transaction; return how many leading trials are done."""
        deadline = time.monotonic() + _TRANSACTION_S
        for done, trial_id in enumerate(stale):
            trial = self.project.trial(trial_id)
            more = True
            while more:
                if time.monotonic() > deadline:
                    return done
                try:
                    more = ingest(connection, trial)
                except (OSError, UnreadableTrial) as error:
                    _warn_unreadable(trial, error)
                    forget(connection, trial_id)
                    more = False
        return len(stale)

    def _warn_and_query(self, reader: Reader, query: Callable[[Reader], _T]) -> _T:
        for trial_id, damage in reader.connection.execute(
            "SELECT trial_id, damage FROM _progress JOIN trials ON _key = trial "
            "WHERE damage NOT NULL"
        ):
            warn(f"In trial {trial_id}, {damage}.")
        return query(reader)


def _warn_unreadable(trial: TrialDir, error: Exception) -> None:
    if trial.path.exists():
        warn(f"Trial {trial.id} is left out. {error}", key=str(trial))


def _weight(trial: TrialDir) -> int:
    """Estimate the work of indexing a trial. Indexing it reports whatever is wrong with it."""
    with contextlib.suppress(OSError):
        sizes = (os.stat(trial.journal(each)).st_size for each in trial.journals())
        return _TRIAL_WEIGHT + sum(sizes)
    return _TRIAL_WEIGHT


def _bytes_read(trial_id: str, reader: Reader) -> int:
    return sum(position.offset for position in reader.cursor(trial_id).positions.values())


def stamps_in(reader: Reader) -> dict[str, tuple[str, str]]:
    """Return the stamp and the status with which each trial was indexed."""
    found = reader.connection.execute(
        "SELECT trial_id, stamp, status FROM trials JOIN _progress ON trial = _key"
    )
    return {trial_id: (stamp, status) for trial_id, stamp, status in found}


def _query(path: Path | str, query: Callable[[Reader], _T]) -> _T:
    def attempt() -> _T:
        with database.transaction(path, write=False) as connection:
            return query(Reader(connection))

    return database.patiently(path, attempt)


def _write(path: Path, change: Callable[[sqlite3.Connection], _T]) -> _T:
    def attempt() -> _T:
        with database.transaction(path, write=True) as connection:
            return change(connection)

    return database.patiently(path, attempt)
