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

from skelly.base import files
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.base.values import iteration_number
from skelly.errors import SkellyError, warn
from skelly.folder.journal import Journal
from skelly.folder.names import HEARTBEAT, LOG, STOP, TRIALS
from skelly.folder.record import Record, Status, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import crashes, current, winding_down
from skelly.tracking.background import Indexer, Keeper, StopFileWatch
from skelly.tracking.recorder import Pruned, Recorder
from skelly.tracking.sampler import Sampler
from skelly.tracking.signals import AMBIGUOUS, TERMINATING, SignalWatch, came_from_handler

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INDEX_WHEN_DYING_S = 2.0
# An attribute of an exception: holding the exception itself would keep its tensors alive.
_MARK = "_skelly_finished"


def create_trial(project: Path, record: Record) -> Path:
    """Make a trial's directory. It appears whole, so no reader sees one without its record."""
    trial_dir = project / TRIALS / record.id
    trial_dir.parent.mkdir(parents=True, exist_ok=True)
    draft = files.aside(trial_dir)
    try:
        draft.mkdir()
        (draft / Journal(1).name).touch()
        (draft / LOG).touch()
        TrialDir(draft).beat()
        TrialDir(draft).write(record)
        files.sync(draft)
        # Fails if the trial exists, so of two processes given one id only one creates it.
        return draft.rename(trial_dir)
    finally:
        files.remove(draft)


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
        self.crash_watch: crashes.CrashWatch | None = None
        self.before_end: list[Callable[[], None]] = []
        self._pid = os.getpid()
        self._status: Status = "running"
        self._keeper = Keeper(self.recorder)
        self._indexer = Indexer(trial_dir)
        self._stop_watch = StopFileWatch(self.recorder)
        self._sampler = Sampler(trial_dir, number)
        with contextlib.suppress(OSError):
            TrialDir(trial_dir).beat(reserve=True)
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
        raised = error
        if isinstance(error, SystemExit) and error.code in (None, 0):
            error = None
        elif isinstance(error, SystemExit) and isinstance(error.__context__, KeyboardInterrupt):
            error = error.__context__  # Lightning answers Ctrl-C with sys.exit(1).
        if _is_pruning(error):
            self.end("pruned")
        elif signal := self._stopping_signal(raised):
            self.end("interrupted", f"Stopped by {signal}.")
        elif error is None and (signal := self._earlier_signal()):
            self.end("interrupted", f"Begun after {signal} had told the process to stop.")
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

    def crash_at_finish(self) -> BaseException | None:
        """Return the exception that is ending the trial's code as that calls `finish()`."""
        if self.crash_watch is None or not self._is_running():
            return None
        handled = self.crash_watch.handled()
        if handled is None:
            return self.crash_watch.fatal()
        if crashes.goes_on(handled):
            return handled
        _in_doubt.append(self)
        vars(handled).setdefault(_MARK, []).append(current.address_of(self.recorder))
        return None

    def fail_after_all(self, error: BaseException) -> None:
        """Correct a completed attempt: the exception under way at its end was never handled."""
        if self._status == "completed":
            is_ctrl_c = isinstance(error, KeyboardInterrupt)
            reason = "Stopped by Ctrl-C." if is_ctrl_c else _describe(error)
            self._record_end("interrupted" if is_ctrl_c else "failed", storable(scrub(reason)))
            self._indexer.finish()

    def _stopping_signal(self, error: BaseException | None) -> str | None:
        """Name the signal that cut this attempt short, if one did."""
        if not self.signalled_at:
            return None
        latest_first = sorted(self.signalled_at, key=self.signalled_at.__getitem__, reverse=True)
        name = next((name for name in latest_first if name not in AMBIGUOUS), latest_first[0])
        if name in TERMINATING or came_from_handler(error):
            return name
        if isinstance(error, Exception) and name not in ("SIGINT", "SIGHUP"):
            return None
        since = self.signalled_at[name]
        logged = self._logged_around(since)
        if name in AMBIGUOUS:
            was_stopped = not winding_down.ran_on(logged, self.recorder.saved_at, since)
            winding_down.warn_of_guess(self.recorder.dir, name, was_stopped=was_stopped)
            if not was_stopped:
                return None
        if error is None and not hasattr(sys, "ps1"):
            _stopped_by.setdefault(name, logged.total)
        return name

    def _earlier_signal(self) -> str | None:
        """Name a signal from before this attempt, whose flag may have stopped its loop as well."""
        for name in _stopped_by.keys() & TERMINATING:
            warn(
                f"This process got {name}, so the trials that it has begun since count as "
                "interrupted. Run them again in a new process, with resume='auto'."
            )
            return name
        for name, logged_then in list(_stopped_by.items()):
            was_stopped = self._logged_around(0.0).total < logged_then
            winding_down.warn_of_guess(self.recorder.dir, name, was_stopped=was_stopped)
            if was_stopped:
                return name
            _stopped_by.pop(name, None)
        return None

    def _logged_around(self, moment: float) -> winding_down.Logged:
        self.recorder.rows.flush(wait=True)
        return winding_down.logged_around(self.recorder.dir, self.recorder.journal.attempt, moment)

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
            _signals.rest()
        self._indexer.finish(_INDEX_WHEN_DYING_S if dying else float("inf"))

    def _record_end(self, status: Status, error: str | None) -> None:
        trial_dir, self._status = self.recorder.dir, status
        TrialDir(trial_dir).release_reserve()
        self.recorder.record_gap()
        try:
            with TrialDir(trial_dir).updating() as record:
                attempt = record.attempt(self.recorder.journal.attempt)
                attempt.status, attempt.ended_at = status, timestamp()
                attempt.error = error
                # Another machine may have taken this attempt for dead, and resumed the trial.
                is_latest = attempt.number == record.latest.number
                if is_latest:
                    record.status, record.ended_at = status, attempt.ended_at
            if is_latest:
                (trial_dir / HEARTBEAT).unlink(missing_ok=True)
                (trial_dir / STOP).unlink(missing_ok=True)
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
    if name in TERMINATING:
        _stopped_by[name] = 0
    for attempt in _running:
        attempt.signalled_at[name] = time.time()


def _end_all_by_signal(name: str) -> None:
    for attempt in reversed(_running[:]):
        attempt.end("interrupted", f"Stopped by {name}.", dying=True)


def _end_all_at_exit() -> None:
    """Close trials that were started and never finished."""
    uncaught = crashes.uncaught()
    for error in filter(None, (uncaught, uncaught and uncaught.__cause__)):
        for attempt in _in_doubt:
            if current.address_of(attempt.recorder) in vars(error).get(_MARK, ()):
                attempt.fail_after_all(error)
    for attempt in reversed(_running[:]):
        if uncaught is not None:
            attempt.end_by(uncaught)
        else:
            attempt.end_unfinished("The process exited before finish() was called.")


def _disown() -> None:
    _running.clear()
    _in_doubt.clear()
    _signals.uninstall()


_running: list[OwnedAttempt] = []
# Those that were finished while an exception was being handled, which may yet be raised again.
_in_doubt: list[OwnedAttempt] = []
# The signals that have told this process to stop, and how many values the stopped trial logged.
_stopped_by: dict[str, int] = {}
_signals = SignalWatch(_note_signal, _end_all_by_signal)
atexit.register(_end_all_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
