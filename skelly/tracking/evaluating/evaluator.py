"""The recorders of a `reopen` block. They change no file of a trainer on another machine."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.values import iteration_number
from skelly.errors import SkellyError
from skelly.folder import liveness
from skelly.folder.checkpoints.records import CheckpointRecord, current_records, read_records
from skelly.folder.history import RowHistory, last_row
from skelly.folder.journal import Journal
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import notices, ranks
from skelly.tracking.alerting.link import AlertLink
from skelly.tracking.evaluating.hold import Hold
from skelly.tracking.evaluating.placement import Placement
from skelly.tracking.recorder import Observer, Recorder


def runs_elsewhere(trial: TrialDir) -> bool:
    """Say whether a trial runs on another machine, which this one's locks may not reach."""
    record, status = trial.read_with_status()
    return status == "running" and liveness.is_alive(record.latest.process) is None


class Evaluator(Recorder):
    """Writes one process's scores into a trial that it does not run."""

    def __init__(self, trial: TrialDir, journal: Journal, next_iteration: int = 0) -> None:
        self._placement = Placement(trial, journal.attempt)
        self._is_closed = False
        self._begin(trial)
        super().__init__(trial, journal, next_iteration)

    def _begin(self, trial: TrialDir) -> None:
        self._hold = Hold(trial)
        self._journals: dict[int, Journal] = {}
        self._placing = threading.RLock()

    def _open(self, journal: Journal, next_iteration: int) -> None:
        super()._open(journal, next_iteration)
        self._journals[journal.attempt] = journal
        self.log_row = self._log_in_place

    def after_fork(self) -> None:
        """Leave the parent's journals and its hold to the parent."""
        self._begin(self.trial)
        super().after_fork()

    def hold_checkpoints(self) -> None:
        """Hold those that the trial had as the block opened, from the last one scored on.

        Blocks that follow each other closely would otherwise keep the older ones for ever.
        """
        if first := self._placement.first_checkpoints:
            journals = RowHistory.of(self.trial).to_read
            row = last_row(self.trial, {j: n for j, n in journals.items() if j.is_reopened})
            passed = [r for r in first[:-1] if row and r.iteration < row["iteration"]]
            self._hold.take(record for record in first if record not in passed)

    def _log_in_place(self, values: Any, iteration: Any, named: dict[str, Any]) -> None:
        number = None if iteration is None else iteration_number(iteration)
        names = [*values, *named] if isinstance(values, Mapping) else named
        with self._placing:
            attempt = self.journal.attempt
            with contextlib.suppress(OSError, SkellyError):  # The row is then held back, or lost.
                attempt = self._placement.attempt_for(number, names)
            if attempt != self.journal.attempt and not self._is_closed:
                self._move_to(attempt)
            self.rows.log(values, number, named)

    def _move_to(self, attempt: int) -> None:
        self.finish_saves()
        rows, recorded_as_lost = self.rows, self._recorded_as_lost
        rows.close()
        self.log.finish()
        journal = self._journals.get(attempt) or Journal.of_guest(attempt, reopened=True)
        self._open(journal, rows.next_iteration)
        self.rows.lost_rows, self._recorded_as_lost = rows.lost_rows, recorded_as_lost

    def add_params(self, given: dict[str, Any], masked: dict[str, Any]) -> None:
        """Add parameters, unless that could undo what the trainer writes at the same moment."""
        if runs_elsewhere(self.trial):
            raise SkellyError(
                f"Trial {self.trial.id} is running on another machine, so its parameters cannot "
                f"be changed from here. Log {', '.join(masked)} with metric(), or wait.",
                kind="busy",
            )
        super().add_params(given, masked)

    def record_gap(self) -> None:
        """Count lost rows in the trial's record, if that is safe. The block raises either way."""
        with contextlib.suppress(SkellyError):
            if self.rows.lost_rows and not runs_elsewhere(self.trial):
                super().record_gap()

    def restore_checkpoint(self, state: Any) -> int:
        """Load the trial's newest checkpoint, and hold it until the next, or the block's end."""
        from skelly.tracking.checkpoints.restoring import restore

        self.finish_saves()
        is_unfinished = not self.trial.read().is_done

        def hold_all() -> list[CheckpointRecord]:
            """The trainer may save, and delete, between a listing and the hold on it."""
            held, saved = None, read_records(self.trial)
            while is_unfinished and saved != held:
                self._hold.take(saved)
                held, saved = saved, read_records(self.trial, saved)
            return saved

        newest = _newest_for_all(self.trial, hold_all)
        source = restore(state, lambda: (self.trial, newest[0]), rank=0, newest=newest)
        self._placement.restored = record = source and source.record
        self._hold.take([record] if record and is_unfinished else [])
        return source.iteration + 1 if source else 0

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Enter one of the trial's checkpoints for a monitor, or else save as usual.

        Saved as usual it would be the trial's newest, and the next resume would go from there.
        """
        from skelly.tracking.checkpoints.saving import SaveRequest, explaining

        request = SaveRequest(iteration, *options).checked(state)
        record, status = self.trial.read_with_status()
        is_beside = self._placement.is_unfinished or not record.is_done
        if request.keep_last is not None and not runs_elsewhere(self.trial):
            self._hold.release()  # The block asks for the others to go.
        if not isinstance(state, Mapping) and (is_beside or request.monitor is not None):
            self.finish_saves()
            with explaining(self.trial, request.iteration):
                if path := self._score(state, request, is_running=status == "running"):
                    return path
        _refuse_if_running(self.trial)
        return super().save_checkpoint(state, iteration, *options)

    def _score(self, given: files.StrPath, request: Any, *, is_running: bool) -> Path | None:
        """Return None if the path is not one of the trial's checkpoints, but a new one."""
        from skelly.tracking.evaluating import entering

        places = {os.path.realpath(p) for p in (files.absolute(given), self.trial.path / given)}
        saved = read_records(self.trial)
        there = [record for record in saved if os.path.realpath(record.home(self.trial)) in places]
        if not is_running:  # The script may have written other weights there.
            there = [record for record in there if record.matches(record.home(self.trial))]
        if not there:
            if not is_running or any(map(os.path.exists, places)):
                return None
            warn(
                f"The checkpoint {os.fspath(given)} is gone. Load it with restore_checkpoint "
                "inside the block, which keeps it from being deleted."
            )
            return files.absolute(given)
        record = next((r for r in reversed(there) if r.iteration == request.iteration), None)
        if record is None and not is_running:
            return None
        is_shared = runs_elsewhere(self.trial)
        if record is None or (is_shared and request.keep_last is not None):
            raise SkellyError(
                f"{os.fspath(given)} is the trainer's checkpoint of iteration "
                f"{there[-1].iteration}. Pass that iteration, and leave keep_last to the trainer.",
                kind="conflict",
            )
        if record in current_records(self.trial):
            entering.enter(self._saver, record, request, is_shared=is_shared)
            self.alerts.check_monitors()
        elif not self._placement.is_unfinished and not is_running:
            return None
        return record.home(self.trial)

    def leave(self) -> None:
        """As a child process of the block that exits, let go of any checkpoint."""
        self._hold.release()
        super().leave()

    def close(self) -> None:
        """Write what is held back, refuse further rows, and let go of the checkpoints."""
        self._is_closed = True
        try:
            super().close()
        finally:
            self._hold.release()


class Onlooker(Observer):
    """A rank other than 0 of an evaluation job."""

    def __init__(self, trial: TrialDir, attempt: int) -> None:
        # An attempt that has not begun: it takes no part in the trial's own saves.
        later = trial.read().latest.number + 1
        super().__init__(Observer.of(trial, later).address, lambda: (trial, later))
        self.alerts = AlertLink(lambda: (trial, attempt))

    def restore_checkpoint(self, state: Any) -> int:
        """Load what rank 0 loads, even if the trainer has saved again since."""
        from skelly.tracking.checkpoints.restoring import restore

        self.finish_saves()
        newest = _newest_for_all(self.trial, lambda: read_records(self.trial))
        source = restore(state, lambda: (self.trial, newest[0]), ranks.rank(), newest=newest)
        return source.iteration + 1 if source else 0

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Do this rank's part, or refuse as rank 0 does, which would leave it waiting."""
        if isinstance(state, Mapping):
            _refuse_if_running(self.trial)
        return super().save_checkpoint(state, iteration, *options)


def _newest_for_all(
    trial: TrialDir, listed: Callable[[], list[CheckpointRecord]]
) -> tuple[int, int]:
    """Return the place in order of the newest checkpoint, as rank 0 sees it."""

    def newest() -> tuple[int, int]:
        return max((record.order for record in listed()), default=(0, 0))

    if not ranks.is_distributed():
        return newest()
    attempt, number = notices.as_rank_zero(ProjectDir.of(trial), f"newest of {trial.id}", newest)
    return attempt, number


def _refuse_if_running(trial: TrialDir) -> None:
    if trial.status() == "running":
        raise SkellyError(
            f"Trial {trial.id} is running, and would resume from a checkpoint saved here. To keep "
            "the best by your metric, pass the path of the checkpoint that you scored, with "
            "monitor=. Keep other files with skelly.artifact().",
            kind="busy",
        )
