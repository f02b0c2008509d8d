"""The threads beside a running trial. Nothing that goes wrong in them reaches training."""

from __future__ import annotations

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from skelly.base import mounts, settings
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder import liveness, machine_use
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import seconds
from skelly.folder.trial_dir import TrialDir
from skelly.index import database
from skelly.index.ingest import ingest_into
from skelly.index.stamps import stamp_of
from skelly.index.upgrading import upgrading
from skelly.tracking import runtime
from skelly.tracking.recorder import Recorder

if TYPE_CHECKING:
    from skelly.tracking.gauges import Gauges

_FLUSH_INTERVAL_S = 0.5
# Each batch has a fixed cost. Rows still reach the database within two seconds, as a batch starts
# early by twice what it should take. At worst, that is beside a loop that holds the GIL.
_INDEX_INTERVAL_S = 1.2
_MOST_LEAD_S_PER_BYTE = 0.3 / 2**20
_INDEX_LOOK_S = 0.4
_INDEX_REST_S = 0.1  # Other trials need the database too.
_INDEX_RETRY_S = 0.25
_SYNC_INTERVAL_S = 3.0

_FIRST_SAMPLE_S = 2.0
_FIRST_WINDOW_S = 0.5
_MAX_CPU_SHARE = 0.005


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
            recorder.trial.beat()


class Indexer(Repeater):
    """Moves a trial's new rows into `skelly.db`. Whatever it misses, the next reader catches up."""

    def __init__(self, trial: TrialDir) -> None:
        super().__init__("indexer", _INDEX_LOOK_S, self._keep_up)
        self._trial = trial
        self._database = ProjectDir.of(trial).database
        self._enabled = not mounts.is_shared(trial.path)
        self._indexed_stamp = ""
        self._began_at, self._size_then = time.monotonic(), 0
        self._lead_s_per_byte = _MOST_LEAD_S_PER_BYTE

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
        self._interval_s, now, size = _INDEX_LOOK_S, time.monotonic(), self._size()
        new_bytes = max(1, size - self._size_then)
        if now - self._began_at + new_bytes * self._lead_s_per_byte < _INDEX_INTERVAL_S:
            return
        if not self._catch_up(lambda: self._batch() and not self.stopping.is_set()):
            self._interval_s = _INDEX_RETRY_S
            return
        self._began_at, self._size_then, took_s = now, size, time.monotonic() - now
        self._lead_s_per_byte = min(2 * took_s / new_bytes, _MOST_LEAD_S_PER_BYTE)
        self._interval_s = max(_INDEX_REST_S, _INDEX_LOOK_S - took_s)

    def _size(self) -> int:
        try:
            return sum(self._trial.journal(each).stat().st_size for each in self._trial.journals())
        except OSError:  # Indexing meets the fault too, and reports it.
            return self._size_then

    def _catch_up(self, step: Callable[[], bool]) -> bool:
        """Index what is new. Return False if that must be tried again, as the database is busy."""
        try:
            stamp = stamp_of(self._trial)
            while stamp != self._indexed_stamp and step():
                time.sleep(0.001)  # Lets a fork, or a reader in this process, have the lock.
            self._indexed_stamp = "" if self.stopping.is_set() else stamp
        except (OSError, SkellyError, database.DatabaseError) as error:
            if database.is_busy(error):
                return False
            warn(
                f"{self._database} is not being updated: {error}. The rows are safe in the "
                "trial's folder, and reports read them from there.",
                key=str(self._database),
            )
        return True

    def _batch(self) -> bool:
        batch = functools.partial(ingest_into, self._database, self._trial)
        return upgrading(self._database, batch, runtime.no_fork)


def sample_interval_s(age_s: float, cost_s: float) -> float:
    """Return the wait after a sample that took `cost_s` of CPU, in an attempt of this age."""
    return max(_FIRST_SAMPLE_S, math.sqrt(age_s) / 2, cost_s / _MAX_CPU_SHARE)


class UseSampler(Repeater):
    """Samples machine use, ever more sparsely. It loads and reads nothing before its turn."""

    def __init__(self, trial: TrialDir, attempt: int) -> None:
        super().__init__("sampler", _FIRST_SAMPLE_S, self._sample)
        self._trial, self._attempt = trial, attempt
        self._began = time.monotonic()
        self._trial_started_at = 0.0
        self._gauges: Gauges | None = None

    def start(self) -> None:
        """Start sampling, unless `SKELLY_MACHINE_USE` turns it off."""
        if settings.is_on(settings.MACHINE_USE):
            super().start()

    def _sample(self) -> None:
        gauges = self._gauges or self._set_up()
        used = time.thread_time()
        sample = gauges.read()
        self._interval_s = sample_interval_s(
            time.monotonic() - self._began, time.thread_time() - used
        )
        if not self.stopping.is_set():
            age_s = time.time() - self._trial_started_at
            machine_use.append_sample(self._trial, self._attempt, {"time": age_s, **sample})

    def _set_up(self) -> Gauges:
        with runtime.no_fork:
            from skelly.tracking.gauges import Gauges

        self._trial_started_at = seconds(self._trial.read().started_at)
        self._gauges = Gauges()
        self.stopping.wait(_FIRST_WINDOW_S)  # CPU use is measured between two readings.
        return self._gauges
