"""What one process can do inside a trial, whether it owns the trial, visits it or only watches."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from skelly.base import secrets
from skelly.base.messages import only_warning, warn
from skelly.base.values import encode, iteration_number
from skelly.errors import SkellyError
from skelly.folder.history import RowHistory, next_iteration
from skelly.folder.journal import Journal
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import console, ranks
from skelly.tracking.alerting.link import AlertLink, ObservedPlace
from skelly.tracking.assignment import AssignedTrial
from skelly.tracking.rows import RowWriter

# Artifacts and checkpoints load their code on first use, which many trials never come to.
if TYPE_CHECKING:
    from typing_extensions import Self

    from skelly.tracking.checkpoints.saves import Saves
    from skelly.tracking.checkpoints.saving import CheckpointSaver


class Pruned(BaseException):
    """Unwinds a trial that a search gave up on. `except Exception` in a script lets it through."""


class _Watcher(Protocol):
    """What `watch_gradients` leaves with a recorder."""

    def stop(self) -> None: ...
    def finish(self) -> None: ...


class Recorder:
    """Writes one process's rows, checkpoints, artifacts and messages into a trial."""

    def __init__(self, trial: TrialDir, journal: Journal, next_iteration: int = 0) -> None:
        self.trial, self.dir = trial, trial.path
        role = "reopened" if journal.is_reopened else "guest"
        # The text with which another process can join this trial.
        self.address = f"{role}:{journal.attempt}:{trial}"
        # When it last saved each iteration. Pruning deletes the records that would tell.
        self.saved_at: dict[int, float] = {}
        self.watcher: _Watcher | None = None
        self._open(journal, next_iteration)

    @classmethod
    def for_guest(cls, trial: TrialDir, attempt: int, *, reopened: bool = False) -> Self:
        """Return a recorder with a journal of its own, which numbers rows on from the trial's."""
        first = cls.first_iteration(trial, attempt)
        return cls(trial, Journal.of_guest(attempt, reopened=reopened), first)

    @staticmethod
    def first_iteration(trial: TrialDir, attempt: int) -> int:
        """Return the iteration of a guest's first row, if that names none."""
        history = RowHistory.of(trial)
        return next_iteration(trial, history.journals) if history.attempt == attempt else 0

    def _open(self, journal: Journal, next_iteration: int) -> None:
        self.journal = journal
        self.rows = RowWriter(
            self.trial.journal(journal), next_iteration, is_reopened=journal.is_reopened
        )
        self.log_row: Callable[[Any, Any, Any], None] = self.rows.log
        self.log = console.TrialLog(self.trial, journal.writer)
        self.alerts = AlertLink.of_rows(self.trial, journal.attempt, self.rows)
        # What a logger has left to do while the trial is still open.
        self.last_words: list[Callable[[], None]] = []
        self._is_pruned = False
        self._recorded_as_lost = 0
        self._made_saver: CheckpointSaver | None = None
        self._saves: Saves | None = None

    @property
    def _saver(self) -> CheckpointSaver:
        if self._made_saver is None:
            from skelly.tracking.checkpoints.saving import CheckpointSaver

            self._made_saver = CheckpointSaver(self.trial, self.journal, self.rows)
        return self._made_saver

    def link_best(self) -> None:
        """Choose `best.ckpt` again, now that other checkpoints count."""
        from skelly.folder.checkpoints.records import current_records

        with self.trial.locked():
            self._saver.link_best(current_records(self.trial), self.trial.read().monitors)

    def after_fork(self) -> None:
        """Leave the parent's journal, and what it has yet to write, to the parent."""
        self.rows.abandon()
        if self.watcher is not None:
            self.watcher.stop()
            self.watcher = None
        journal = Journal.of_guest(self.journal.attempt, reopened=self.journal.is_reopened)
        self._open(journal, self.rows.next_iteration)

    def prune_at_next_row(self) -> None:
        """Raise `Pruned` after the main thread's next row. No other could end the trial."""

        def log_then_stop(values: Any, iteration: Any, named: Any) -> None:
            self.rows.log(values, iteration, named)
            self.stop_if_pruned()

        self._is_pruned, self.log_row = True, log_then_stop

    def stop_if_pruned(self) -> None:
        """Do what follows a row, for one that did not go through `log_row`."""
        if self._is_pruned and threading.current_thread() is threading.main_thread():
            raise Pruned

    def hear_last_words(self) -> None:
        """Let the loggers finish, as the trial is about to end."""
        while self.last_words:
            with only_warning():
                self.last_words.pop()()

    def debug(self, message: object, args: tuple[object, ...]) -> None:
        """Print a timestamped line and add it to `log.txt`."""
        line = f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {_filled(message, args)}\n"
        console.show(line)
        self.log.write(line)

    def add_params(self, given: dict[str, Any], masked: dict[str, Any]) -> None:
        """Add `masked`, the stored form of flat parameters, to those the trial started with."""
        secrets.announce(given, masked)
        if assignment := AssignedTrial.current():
            masked = assignment.as_original(masked)
        try:
            with self.trial.updating() as record:
                if record.given_params is None:
                    record.given_params = dict(record.params)
                record.params |= encode(masked)
                if record.launch.command:
                    from skelly.folder.swept_values import reconcile

                    reconcile(record, masked)
                record.launch = record.launch.masked()
                for attempt in record.attempts:
                    if attempt.launch:
                        attempt.launch = attempt.launch.masked()
        except OSError as error:
            warn(f"Cannot record the parameters {', '.join(masked)} in {self.dir}: {error}")

    def record_gap(self) -> None:
        """Add newly lost rows to the attempt's count, if the disk allows that yet."""
        lost = self.rows.lost_rows
        if lost > self._recorded_as_lost:
            with contextlib.suppress(OSError, SkellyError):
                with self.trial.updating() as record:
                    attempt = record.attempt(self.journal.attempt)
                    attempt.lost_rows += lost - self._recorded_as_lost
                self._recorded_as_lost = lost

    def leave(self) -> None:
        """As a guest whose process exits, write what is held back. Later rows are still taken."""
        self.hear_last_words()
        self.rows.flush(wait=True)
        self.rows.sync()
        self.log.finish()
        self.record_gap()

    def finish_saves(self) -> None:
        """Wait for any background save, and raise if it failed."""
        if self._saves is not None:
            self._saves.end()

    def close(self) -> None:
        """Write what is held back, and refuse further rows. Raises if a background save failed."""
        self.hear_last_words()
        try:
            self.finish_saves()
        finally:
            if self.watcher is not None:
                self.watcher.finish()
                self.watcher = None
            self.rows.close()
            self.alerts.check_monitors()
            self.log.finish()
            if lost := self.rows.lost_rows:
                warn(f"{lost:,} row(s) of trial {self.dir.name} could not be written.")
                self.record_gap()

    def artifact(self, source: Any, name: str | None) -> Path:
        """Copy something into `artifacts/`."""
        from skelly.tracking.artifacts import store_artifact

        return store_artifact(self.trial, source, name)

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Write or register a checkpoint. The options are those of a `SaveRequest`."""
        from skelly.tracking.checkpoints.saves import Saves
        from skelly.tracking.checkpoints.saving import SaveRequest

        trial, attempt = self.trial, self.journal.attempt
        if self._saves is None:
            self._saves = Saves(lambda: (trial, attempt), self._saver, self.alerts)
        path = self._saves.save(state, SaveRequest(iteration, *options))
        self.saved_at[iteration_number(iteration)] = time.time()
        self.alerts.check_monitors()
        return path

    def restore_checkpoint(self, state: Any) -> int:
        """Load the last checkpoint, and take over the history that led to it."""
        from skelly.tracking.checkpoints import restoring

        if self._saves is not None:
            self._saves.wait()
        source = restoring.restore(state, lambda: (self.trial, self.journal.attempt), rank=0)
        if source is None:
            return 0
        if source.record is not None:
            restoring.go_on_from(self._saver, source.record)
        else:
            restoring.go_on_from_parent(self.trial)
            self.rows.next_iteration = source.iteration + 1
        return source.iteration + 1


class Observer:
    """Stands in where writes must do nothing: on other ranks, and in an already completed trial.

    Args:
        address: What lets a child process observe the same trial.
        locate: Returns the trial's directory and its running attempt. It may wait for rank 0, so
            it is called only when needed.
    """

    def __init__(self, address: str, locate: Callable[[], tuple[TrialDir, int]]) -> None:
        self.address = address
        self._locate = locate
        self._found: tuple[TrialDir, int] | None = None
        self._saves: Saves | None = None
        self.alerts = AlertLink(ObservedPlace(lambda: self.place))

    @classmethod
    def of(cls, trial: TrialDir, attempt: int) -> Observer:
        """Return one for a trial that is known already."""
        return cls(f"observer:{attempt}:{trial}", lambda: (trial, attempt))

    @property
    def place(self) -> tuple[TrialDir, int]:
        """The trial's directory and its running attempt."""
        self._found = self._found or self._locate()
        return self._found

    @property
    def trial(self) -> TrialDir:
        """The trial that it observes."""
        return self.place[0]

    @property
    def dir(self) -> Path:
        """The trial's directory."""
        return self.trial.path

    def log_row(self, values: Mapping[str, Any] | None, iteration: Any, named: Any) -> None:
        """Drop the row."""
        self.alerts.iteration = iteration

    def debug(self, message: object, args: tuple[object, ...]) -> None:
        """Drop the message."""

    def artifact(self, source: Any, name: str | None) -> Path:
        """Return where the owner puts this artifact."""
        from skelly.tracking.artifacts import artifact_path

        return artifact_path(self.trial, source, name)

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Write this rank's part, or its generators; return where the checkpoint is."""
        from skelly.tracking.checkpoints.saves import Saves
        from skelly.tracking.checkpoints.saving import SaveRequest

        self._saves = self._saves or Saves(lambda: self.place, None, self.alerts)
        return self._saves.save(state, SaveRequest(iteration, *options))

    def finish_saves(self) -> None:
        """Wait for this rank's part of any background save, and raise if that failed anywhere."""
        if self._saves is not None:
            self._saves.end()

    def restore_checkpoint(self, state: Any) -> int:
        """Load what the owner loads, even if the owner has run ahead and saved again."""
        from skelly.tracking.checkpoints.restoring import restore

        def place() -> tuple[TrialDir, int]:
            trial, attempt = self.place
            return trial, attempt - (self._saves is None)

        if self._saves is not None:
            self._saves.wait()
        source = restore(state, place, ranks.rank())
        return source.iteration + 1 if source else 0


def _filled(message: object, args: tuple[object, ...]) -> str:
    """Fill a message's `{}` from `args`. A message that does not fit them is not worth a crash."""
    if not args:
        return str(message)
    try:
        if (filled := str(message).format(*args)) != str(message):
            return filled
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    return " ".join(map(str, (message, *args)))
