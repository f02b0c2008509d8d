"""An attempt as its owning process lives it: from its first heartbeat to the final status."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING

from skelly.base.messages import warn
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.errors import SkellyError
from skelly.folder.journal import Journal
from skelly.folder.record import Status, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import current, runtime
from skelly.tracking.background import Indexer, Keeper, Repeater, UseSampler
from skelly.tracking.ending import winding_down
from skelly.tracking.process.signals import AMBIGUOUS, TERMINATING, came_from_handler
from skelly.tracking.recorder import Pruned, Recorder

if TYPE_CHECKING:
    from skelly.tracking.alerting.link import AlertLink
    from skelly.tracking.ending.crashes import CrashWatch

_PACKAGE = os.path.dirname(os.path.dirname(runtime.__file__)) + os.sep
_INDEX_WHEN_DYING_S = 2.0
_STOP_INTERVAL_S = 0.05
_WAIT_FOR_SAMPLE_S = 0.2
# An attribute of an exception: holding the exception itself would keep its tensors alive.
_MARK = "_skelly_finished"


class OwnedAttempt:
    """A running attempt, with its threads. A forked child inherits it but cannot end it."""

    def __init__(self, trial: TrialDir, number: int, before_end: Callable[[], None]) -> None:
        self.recorder = Recorder(trial, Journal(number))
        self._signalled_at: dict[str, float] = {}
        self.crash_watch: CrashWatch | None = None
        self._before_end = before_end
        self._pid = os.getpid()
        self._status: Status = "running"
        self._keeper = Keeper(self.recorder)
        self._indexer = Indexer(trial)
        self._stop_watch = Repeater("stop-watch", _STOP_INTERVAL_S, self._look_for_stop_file)
        self._sampler = UseSampler(trial, number)
        with contextlib.suppress(OSError):
            trial.beat(reserve=True)
        runtime.running.append(self)
        runtime.signals.install()
        self._keeper.start()
        self._indexer.start()
        self._sampler.start()

    def obey_stop_file(self) -> None:
        """From now on, end as pruned at the first row after a sweep asks for that."""
        self._stop_watch.start()  # On a thread, so that `metric()` need not look.

    def _look_for_stop_file(self) -> None:
        if self.recorder.trial.is_asked_to_stop():
            self.recorder.prune_at_next_row()

    def end_by(self, error: BaseException | None) -> None:
        """End as leaving the trial's block this way implies. Raises if a background save failed."""
        if not self._is_running():
            return
        try:
            self.recorder.finish_saves()
        except BaseException as failure:  # Or Ctrl-C while it waited.
            if _is_clean_exit(error):
                self._end_by(failure)
                raise
        self._end_by(error)

    def _end_by(self, error: BaseException | None) -> None:
        if not self._is_running():
            return
        raised = error
        if _is_clean_exit(error):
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
        else:
            self.end(*_outcome_of(error))

    def end_unfinished(self, reason: str) -> None:
        """End an attempt that was left open, by the exception that it died of if there is one."""
        crash = self.crash_watch.crash() if self.crash_watch else None
        if crash is not None or self._signalled_at.keys() - AMBIGUOUS:
            self._end_by(crash)
        else:
            self.end("interrupted", reason)

    def end_at_exit(self) -> None:
        """End an attempt that was started and never finished."""
        if (uncaught := runtime.uncaught()) is not None:
            self._end_by(uncaught)
        else:
            self.end_unfinished("The process exited before finish() was called.")

    def crash_at_finish(self) -> BaseException | None:
        """Return the exception that is ending the trial's code as that calls `finish()`."""
        if self.crash_watch is None or not self._is_running():
            return None
        handled = self.crash_watch.handled()
        if handled is None:
            return self.crash_watch.fatal()
        if self.crash_watch.is_passed_on(handled):
            return handled
        runtime.in_doubt.append(self)
        vars(handled).setdefault(_MARK, []).append(self.recorder.address)
        return None

    def settle_doubt(self) -> None:
        """At exit, correct a completed attempt if the exception under way at its end was fatal."""
        uncaught = runtime.uncaught()
        for error in filter(None, (uncaught, uncaught and uncaught.__cause__)):
            if self._status == "completed" and self.recorder.address in vars(error).get(_MARK, ()):
                self._record_end(*_outcome_of(error))
                self._alert_if_failed(_outcome_of(error)[1])
                self._indexer.finish()

    def note_signal(self, name: str) -> None:
        """Hear that a handler of the script's begins or ends."""
        self._signalled_at[name] = time.time()

    def _stopping_signal(self, error: BaseException | None) -> str | None:
        """Name the signal that cut this attempt short, if one did."""
        if not self._signalled_at:
            return None
        latest_first = sorted(self._signalled_at, key=self._signalled_at.__getitem__, reverse=True)
        name = next((name for name in latest_first if name not in AMBIGUOUS), latest_first[0])
        if name in TERMINATING or came_from_handler(error):
            return name
        if isinstance(error, Exception) and name not in ("SIGINT", "SIGHUP"):
            return None
        since = self._signalled_at[name]
        logged = self._logged_around(since)
        if name in AMBIGUOUS:
            was_stopped = not winding_down.ran_on(logged, self.recorder.saved_at, since)
            winding_down.warn_of_guess(self.recorder.trial, name, was_stopped=was_stopped)
            if not was_stopped:
                return None
        if error is None and not hasattr(sys, "ps1"):
            runtime.stopped_by.setdefault(name, logged.total)
        return name

    def _earlier_signal(self) -> str | None:
        """Name a signal from before this attempt, whose flag may have stopped its loop as well."""
        for name in runtime.stopped_by.keys() & TERMINATING:
            warn(
                f"This process got {name}, so the trials that it has begun since count as "
                "interrupted. Run them again in a new process, with resume='auto'."
            )
            return name
        for name, logged_then in list(runtime.stopped_by.items()):
            was_stopped = self._logged_around(0.0).total < logged_then
            winding_down.warn_of_guess(self.recorder.trial, name, was_stopped=was_stopped)
            if was_stopped:
                return name
            runtime.stopped_by.pop(name, None)
        return None

    def _logged_around(self, moment: float) -> winding_down.MetricCounts:
        self.recorder.rows.flush(wait=True)
        return winding_down.logged_around(
            self.recorder.trial, self.recorder.journal.attempt, moment
        )

    def _is_running(self) -> bool:
        return self._pid == os.getpid() and self in runtime.running

    def end(
        self, status: Status, error: str | None = None, *, dying: bool = False, is_news: bool = True
    ) -> None:
        """Close the journal, record the status and index what is left."""
        if not self._is_running():
            return
        try:
            self.recorder.finish_saves()
        except (SkellyError, KeyboardInterrupt) as failure:  # The save's thread has warned of it.
            if status == "completed":
                status, error = _outcome_of(failure)
        if not self._is_running():  # A signal has ended it during the wait.
            return
        if self.crash_watch is not None:
            self.crash_watch.stop()
        self.recorder.hear_last_words()
        self._before_end()
        current.pop(self.recorder)
        self._stop_watch.stop()
        self._sampler.stop(_WAIT_FOR_SAMPLE_S)  # No sample is worth holding up the trial's end.
        self._keeper.stop()
        self.recorder.close()
        if status == "failed" and error:
            self.recorder.log.write(error)
        self._record_end(status, error)
        if is_news:
            self._alert_if_failed(error)
        runtime.running.remove(self)
        if not runtime.running:
            runtime.signals.rest()
        self._indexer.finish(_INDEX_WHEN_DYING_S if dying else float("inf"))

    def _alert_if_failed(self, error: str | None) -> None:
        if self._status == "failed":
            self.recorder.alerts.failed(error or "")

    def _record_end(self, status: Status, error: str | None) -> None:
        trial, self._status = self.recorder.trial, status
        trial.release_reserve()
        self.recorder.record_gap()
        try:
            with trial.updating() as record:
                attempt = record.attempt(self.recorder.journal.attempt)
                attempt.status, attempt.ended_at = status, timestamp()
                attempt.error = error and storable(scrub(error))
                # Another machine may have taken this attempt for dead, and resumed the trial.
                is_latest = attempt.number == record.latest.number
                if is_latest:
                    record.status, record.ended_at = status, attempt.ended_at
            if is_latest:
                trial.clear_signs_of_life()
        except (OSError, SkellyError) as problem:
            warn(f"Cannot record that trial {trial.id} ended as {status}: {problem}")


def alert_of_rank(alerts: AlertLink, rank: int, error: BaseException | None) -> None:
    """Tell of another rank's exception. Rank 0 sees only that it was stopped, or lost a peer."""
    if isinstance(error, Exception) and not _is_pruning(error):
        alerts.failed(_outcome_of(error)[1], f" on rank {rank}")


def _is_clean_exit(error: BaseException | None) -> bool:
    return error is None or (isinstance(error, SystemExit) and error.code in (None, 0))


def _is_pruning(error: BaseException | None) -> bool:
    optunas = getattr(sys.modules.get("optuna.exceptions"), "TrialPruned", Pruned)
    return isinstance(error, (Pruned, optunas))


def _outcome_of(error: BaseException) -> tuple[Status, str]:
    """Return the status that an exception gives, and why: a traceback from the user's frames on."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", "Stopped by Ctrl-C."
    try:
        import traceback  # Slow to load, and most trials end without one.
    except OSError:  # The script may have failed because no file can be opened.
        return "failed", f"{type(error).__name__}: {error}\n"
    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    return "failed", "".join(traceback.format_exception(type(error), error, frames))
