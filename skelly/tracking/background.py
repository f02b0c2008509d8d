"""The threads beside a running trial. Nothing that goes wrong in them reaches training."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path

from skelly.base import mounts
from skelly.errors import SkellyError, warn
from skelly.folder import liveness
from skelly.folder.names import DATABASE, STOP
from skelly.folder.trial_dir import TrialDir
from skelly.index import database
from skelly.index.ingest import ingest_into, stamp_of
from skelly.tracking.recorder import Recorder

_FLUSH_INTERVAL_S = 0.5
# Each batch has a fixed cost. Rows still reach the database within two seconds.
_INDEX_INTERVAL_S = 1.25
_INDEX_RETRY_S = 0.25
_STOP_INTERVAL_S = 0.05
_SYNC_INTERVAL_S = 3.0


class Repeater:
    """Calls a function at intervals on a daemon thread, and stops at once when asked."""

    def __init__(self, name: str, interval_s: float, work: Callable[[], object]) -> None:
        self.stopping = threading.Event()
        self._interval_s, self._work = interval_s, work
        self._thread = threading.Thread(target=self._run, name=f"skelly-{name}", daemon=True)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def stop(self, timeout_s: float = 5.0) -> None:
        """Wait for a call in progress, though not for ever: it may be stuck on a dead mount."""
        self.stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _run(self) -> None:
        while not self.stopping.wait(self._interval_s):
            try:
                self._work()
            except Exception as error:  # noqa: BLE001 - training goes on, whatever this is
                warn(f"{self._thread.name} failed and keeps trying: {error}", key=self._thread.name)


class Keeper(Repeater):
    """Writes held-back rows, syncs the journal and beats the heartbeat."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__("keeper", _FLUSH_INTERVAL_S, self._keep)
        self._recorder = recorder
        self._synced_at = self._beat_at = time.monotonic()

    def _keep(self) -> None:
        recorder, now = self._recorder, time.monotonic()
        if recorder.rows.flush(wait=False):
            recorder.record_gap()
        if now - self._synced_at >= _SYNC_INTERVAL_S:
            self._synced_at = now
            recorder.rows.sync()
        if not recorder.journal.is_reopened and now - self._beat_at >= liveness.BEAT_INTERVAL_S:
            self._beat_at = now
            TrialDir(recorder.dir).beat()


class StopFileWatch(Repeater):
    """Looks for the file by which a sweep prunes its trial, so that `metric()` need not."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__("stop-watch", _STOP_INTERVAL_S, self._look)
        self._recorder = recorder

    def _look(self) -> None:
        if (self._recorder.dir / STOP).exists():
            self._recorder.prune_at_next_row()


class Indexer(Repeater):
    """Moves a trial's new rows into `skelly.db`. Whatever it misses, the next reader catches up."""

    def __init__(self, trial_dir: Path) -> None:
        super().__init__("indexer", _INDEX_INTERVAL_S, self._keep_up)
        self._dir = trial_dir
        self._database = trial_dir.parents[1] / DATABASE
        self._enabled = not mounts.is_shared(trial_dir)
        self._indexed_stamp = ""

    def start(self) -> None:
        """Start indexing, unless the project is on a shared filesystem."""
        if self._enabled:
            super().start()

    def finish(self, limit_s: float = float("inf")) -> None:
        """Stop the thread and index the rest, giving up on a database that someone sits on."""
        self.stop()
        deadline = time.monotonic() + limit_s
        if self._enabled:
            self._catch_up(
                lambda: (
                    database.patiently(self._database, self._batch) and time.monotonic() < deadline
                )
            )

    def _keep_up(self) -> None:
        self._interval_s = _INDEX_INTERVAL_S
        self._catch_up(lambda: self._batch() and not self.stopping.is_set())

    def _catch_up(self, step: Callable[[], bool]) -> None:
        try:
            stamp = stamp_of(self._dir)
            while stamp != self._indexed_stamp and step():
                time.sleep(0.001)  # Lets a fork, or a reader in this process, have the lock.
            self._indexed_stamp = "" if self.stopping.is_set() else stamp
        except (OSError, SkellyError, database.DatabaseError) as error:
            if database.is_busy(error):
                self._interval_s = _INDEX_RETRY_S
            else:
                warn(
                    f"{self._database} is not being updated: {error}. The rows are safe in the "
                    "trial's folder, and reports read them from there.",
                    key=str(self._database),
                )

    def _batch(self) -> bool:
        return ingest_into(self._database, TrialDir(self._dir))
