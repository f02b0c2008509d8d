"""An attempt as its owning process lives it: from creating the folder to the final status."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from skelly import paths
from skelly.errors import SkellyError, warn
from skelly.secrets import scrub
from skelly.store import liveness, trial_file
from skelly.store.journal import Journal
from skelly.store.trial_file import Status, TrialRecord
from skelly.text import storable
from skelly.tracking import current
from skelly.tracking.background import Indexer, Keeper, StopFileWatch
from skelly.tracking.crashes import CrashWatch
from skelly.tracking.recorder import Pruned, Recorder
from skelly.tracking.sampler import Sampler
from skelly.tracking.signals import AMBIGUOUS, SignalWatch
from skelly.values import iteration_number

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INDEX_WHEN_DYING_S = 2.0


def create_trial(project: Path, record: TrialRecord) -> Path:
    """Make a trial's directory. It appears whole, so no reader sees one without its record."""
    trial_dir = project / paths.TRIALS / record["id"]
    trial_dir.parent.mkdir(parents=True, exist_ok=True)
    draft = paths.aside(trial_dir)
    try:
        draft.mkdir()
        (draft / Journal(1).name).touch()
        (draft / paths.LOG).touch()
        liveness.beat(draft)
        trial_file.write_record(draft, record)
        paths.sync(draft)
        # Fails if the trial exists, so of two processes given one id only one creates it.
        return draft.rename(trial_dir)
    finally:
        paths.remove(draft)


class _OwnersRecorder(Recorder):
    """Remembers when it saved, since pruning deletes the records that would tell."""

    def __init__(self, trial_dir: Path, journal: Journal) -> None:
        super().__init__(trial_dir, journal)
        self.saved_at: dict[int, float] = {}

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any, **named: Any) -> Path:
        path = super().save_checkpoint(state, iteration, *options, **named)
        self.saved_at[iteration_number(iteration)] = time.time()
        return path


class OwnedAttempt:
    """A running attempt, with its threads. A forked child inherits it but cannot end it."""

    def __init__(self, trial_dir: Path, number: int) -> None:
        self.recorder = _OwnersRecorder(trial_dir, Journal(number))
        self.signalled_at: dict[str, float] = {}
        self.crash_watch: CrashWatch | None = None
        self.before_end: list[Callable[[], None]] = []
        self._pid = os.getpid()
        self._keeper = Keeper(self.recorder)
        self._indexer = Indexer(trial_dir)
        self._stop_watch = StopFileWatch(self.recorder)
        self._sampler = Sampler(trial_dir, number)
        with contextlib.suppress(OSError):
            liveness.beat(trial_dir, reserve=True)
        _running.append(self)
        _signals.install()
        self._keeper.start()
        self._indexer.start()
        self._sampler.start()

    def obey_stop_file(self) -> None:
        """From now on, end as pruned at the first row after a sweep asks for that."""
        self._stop_watch.start()

    def end_by(self, error: BaseException | None) -> None:
        """End with the status that leaving the trial's block this way implies."""
        if not self._is_running():
            return
        if isinstance(error, SystemExit) and error.code in (None, 0):
            error = None
        elif isinstance(error, SystemExit) and isinstance(error.__context__, KeyboardInterrupt):
            error = error.__context__  # Lightning answers Ctrl-C with sys.exit(1).
        if _is_pruning(error):
            self.end("pruned")
        elif signal := self._stopping_signal(error):
            self.end("interrupted", f"Stopped by {signal}.")
        elif error is None:
            self.end("completed")
        elif isinstance(error, KeyboardInterrupt):
            self.end("interrupted", "Stopped by Ctrl-C.")
        else:
            self.end("failed", _describe(error))

    def end_unfinished(self, reason: str) -> None:
        """End an attempt that was left open, by the exception that it died of if there is one."""
        crash = self.crash_watch.crash() if self.crash_watch else None
        if crash is not None or self.signalled_at.keys() - AMBIGUOUS:
            self.end_by(crash)
        else:
            self.end("interrupted", reason)

    def _stopping_signal(self, error: BaseException | None) -> str | None:
        """Name the signal that cut this attempt short, if one did."""
        for name in self.signalled_at:
            if name not in AMBIGUOUS:
                return name
        if not self.signalled_at or isinstance(error, Exception):
            return None
        from skelly.tracking.winding_down import ran_on

        recorder = self.recorder
        name, since = max(self.signalled_at.items(), key=lambda signal: signal[1])
        recorder.rows.flush(wait=True)
        with contextlib.suppress(OSError):
            if ran_on(recorder.dir, recorder.journal.attempt, recorder.saved_at, since):
                warn(
                    f"Trial {recorder.dir.name} went on long after {name}, so it does not count "
                    "as interrupted. If the signal did stop it early, resume it by its id."
                )
                return None
        return name

    def _is_running(self) -> bool:
        return self._pid == os.getpid() and self in _running

    def end(self, status: Status, error: str | None = None, *, dying: bool = False) -> None:
        """Close the journal, record the status and index what is left."""
        if not self._is_running():
            return
        if self.crash_watch is not None:
            self.crash_watch.stop()
        for finalize in self.before_end:
            finalize()
        current.pop(self.recorder)
        self._stop_watch.stop()
        self._sampler.stop()
        self._keeper.stop()
        self.recorder.close()
        if status == "failed" and error:
            self.recorder.log.write(error)
        self._record_end(status, error and storable(scrub(error)))
        _running.remove(self)
        if not _running:
            _signals.uninstall()
        self._indexer.finish(_INDEX_WHEN_DYING_S if dying else float("inf"))

    def _record_end(self, status: Status, error: str | None) -> None:
        trial_dir = self.recorder.dir
        liveness.release_reserve(trial_dir)
        self.recorder.record_gap()
        try:
            with trial_file.updating(trial_dir) as record:
                attempt = trial_file.attempt_of(record, self.recorder.journal.attempt)
                attempt["status"], attempt["ended_at"] = status, trial_file.timestamp()
                attempt["error"] = error
                # Another machine may have taken this attempt for dead, and resumed the trial.
                is_latest = attempt is record["attempts"][-1]
                if is_latest:
                    record["status"], record["ended_at"] = status, attempt["ended_at"]
            if is_latest:
                (trial_dir / paths.HEARTBEAT).unlink(missing_ok=True)
                (trial_dir / paths.STOP).unlink(missing_ok=True)
        except (OSError, SkellyError) as problem:
            warn(f"Cannot record that trial {trial_dir.name} ended as {status}: {problem}")


def _is_pruning(error: BaseException | None) -> bool:
    optunas = getattr(sys.modules.get("optuna.exceptions"), "TrialPruned", Pruned)
    return isinstance(error, (Pruned, optunas))


def _describe(error: BaseException) -> str:
    """Format a traceback from the user's first frame on."""
    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _note_signal(name: str) -> None:
    for attempt in _running:
        attempt.signalled_at[name] = time.time()


def _end_all_by_signal(name: str) -> None:
    for attempt in reversed(_running[:]):
        attempt.end("interrupted", f"Stopped by {name}.", dying=True)


def _end_all_at_exit() -> None:
    """Close trials that were started and never finished."""
    # In an interactive session, the last error may be long past.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for attempt in reversed(_running[:]):
        if uncaught is not None:
            attempt.end_by(uncaught)
        else:
            attempt.end_unfinished("The process exited before finish() was called.")


def _disown() -> None:
    _running.clear()
    _signals.uninstall()


_running: list[OwnedAttempt] = []
_signals = SignalWatch(_note_signal, _end_all_by_signal)
atexit.register(_end_all_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
