"""The trial that a logger writes to: the script's if one is open, else one of its own."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files, secrets
from skelly.base.messages import only_warning, warn
from skelly.base.params import flatten_params
from skelly.base.values import RESERVED_NAMES, check_one_element, metric_items, metric_value
from skelly.errors import SkellyError
from skelly.folder.history import RowHistory
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Status, new_trial_id, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import current, runtime
from skelly.tracking.assignment import AssignedTrial
from skelly.tracking.checkpoints.adopting import Adopter, Pairing
from skelly.tracking.checkpoints.restoring import everything_in
from skelly.tracking.ending.crashes import CrashWatch
from skelly.tracking.lifecycle import Trial, end_as, followed_dir, opened_from
from skelly.tracking.media.value import listed
from skelly.tracking.notices import call_site
from skelly.tracking.recorder import Recorder
from skelly.tracking.reopening import reopen
from skelly.tracking.rows import is_on_accelerator
from skelly.tracking.runtime import owning_links


class TrialLink:
    """Finds or starts a logger's trial. A pickled copy writes to the same trial.

    Args:
        kind: Loggers of one kind never join each other's trials.
        must_end: Whether a trial of its own that is still open at exit was cut short.
    """

    def __init__(
        self,
        kind: str,
        project: files.StrPath | None,
        params: object = None,
        *,
        name: str | None = None,
        tags: Iterable[str] | str = (),
        resume: files.StrPath | None = None,
        must_end: bool = False,
    ) -> None:
        self.kind, self._must_end = kind, must_end
        self._tags = [tags] if isinstance(tags, str) else list(tags or ())
        # Never started: it refuses bad arguments at the line that gave them.
        checked = Trial(project, params, resume=resume)
        self._project, self._params = checked.project_dir, checked.params
        self.name, self._resume = name, resume
        self._target: current.Target | None = None
        self._trial: Trial | None = None
        self._status_before: tuple[Status, str | None] | None = None
        self._crash_watch: CrashWatch | None = None
        self._opener = (0, 0)
        self._site = call_site(kind)  # Rank 0 may need the trial sooner than the others do.
        self._reserve()

    def _reserve(self) -> None:
        """The id is chosen early, so that a spawned rank 0 and its parent agree on it."""
        trial_id = new_trial_id(timestamp())
        self._own_dir = self._last_dir = ProjectDir(self._project).trial(trial_id).path

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_target": None, "_trial": None, "_crash_watch": None}

    @property
    def is_open(self) -> bool:
        """Whether it has a trial that is running."""
        return self._target is not None and current.is_open(self._target)

    @property
    def dir(self) -> Path:
        """The trial's directory. Asking starts a trial only if there has been none."""
        return self._ended_dir() or self.open().dir

    def open(self) -> current.Target:
        """Return the running trial, joining, starting or continuing one if need be."""
        if self._target is not None and self.is_open:
            return self._target
        joined = self._joinable()
        self._target = joined or self.start()
        if isinstance(self._target, Recorder):
            self._last_dir = self._target.dir
        if joined is not None:
            self.add_params(self._params)
        return self._target

    def start(self) -> current.Target:
        """Start its own trial, whatever else is open, or add an attempt to it if it has ended."""
        self._follow_assignment()
        if self._own_dir.exists():
            own = TrialDir(self._own_dir)
            history = RowHistory.of(own)
            trial = self._entered(Trial(self._project, resume=self._own_dir))
            self._status_before = keep_everything(own, history) if trial.is_owner else None
        else:
            trial = (runtime.block_hook or Trial)(
                self._project,
                self._params,
                name=self.name,
                tags=self._tags,
                resume=self._resume,
                reserved_id=None if self._resume else self._own_dir.name,
            )
            self._entered(trial)
        self._trial, self._target = trial, current.target()
        if isinstance(self._target, Recorder):
            self._own_dir = self._last_dir = trial.dir
        self._opener = os.getpid(), threading.get_ident()
        self._crash_watch = CrashWatch()
        owning_links.append(self)
        return self._target

    def _entered(self, trial: Trial) -> Trial:
        return opened_from(self._site, trial).__enter__()

    def _follow_assignment(self) -> None:
        """In a swept command, a pickled copy opens the point's trial in place of the reserved."""
        assignment = AssignedTrial.current()
        if assignment and (opened := assignment.opened_as(self._own_dir)) != self._own_dir:
            self._own_dir = self._last_dir = opened

    def end(self, error: BaseException | None = None, *, keep_status: bool = False) -> None:
        """End its own trial as `error` implies. A joined trial is left to its owner.

        Args:
            keep_status: Whether this attempt only evaluated, which makes up for no failed training.
        """
        if self._trial is None:
            return
        if keep_status and error is None and self._status_before:
            end_as(self._trial, *self._status_before)
        else:
            self._trial.__exit__(None, error, None)
        self._release()

    def end_abandoned(self) -> None:
        """Close the trials that loggers of this kind left open in this thread."""
        for link in owning_links[::-1]:
            if link.kind == self.kind and link._opener == (os.getpid(), threading.get_ident()):
                link._end_unfinished()

    def renew(self) -> None:
        """Make its next trial a new one."""
        self._resume = self._status_before = None
        self._reserve()

    def end_at_exit(self) -> None:
        """End its own trial, which is still open as the process exits."""
        if hasattr(sys, "ps1") and not self._must_end:
            self.end()  # In an interactive session, an error does not end the work.
        else:
            self._end_unfinished()

    def _end_unfinished(self) -> None:
        watch = self._crash_watch
        error = (watch.uncaught() or watch.crash()) if watch else None
        if error is not None:
            self.end(error)
        elif self._must_end and self._trial is not None:
            end_as(self._trial, "interrupted", "Training stopped before its end.")
            self._release()
        else:
            self.end()

    def _release(self) -> None:
        if self._crash_watch is not None:
            self._crash_watch.stop()
        if self._trial is not None and (followed := followed_dir(self._trial)):
            self._last_dir = followed  # Like rank 0, it must begin no trial for a later score.
        self._trial = self._target = self._crash_watch = None
        owning_links.remove(self)

    def _joinable(self) -> current.Target | None:
        taken = [link._target for link in owning_links if link.kind == self.kind]
        return next((found for found in current.candidates()[::-1] if found not in taken), None)

    def _ended_dir(self) -> Path | None:
        if self.is_open:
            return None
        self._follow_assignment()
        is_over = self._joinable() is None and self._last_dir.exists()
        return self._last_dir if is_over else None

    @contextlib.contextmanager
    def writing(self) -> Iterator[Recorder | None]:
        """Yield what to write with, or None on other ranks. An ended trial stays ended."""
        ended = self._ended_dir()
        with reopen(ended) if ended else contextlib.nullcontext():
            target = current.target() if ended else self.open()
            yield target if isinstance(target, Recorder) else None

    def log(self, values: Mapping[Any, Any], iteration: int | None) -> None:
        """Log a row, leaving out with a warning what cannot be a metric."""
        with self.writing() as recorder:
            if recorder is not None:
                with only_warning():
                    if row := _loggable(values):
                        recorder.log_row(row, iteration, {})

    def checkpoints(self, *, may_guess: bool = True) -> Pairing:
        """Begin to follow the checkpoints of one stretch of training."""
        target, adopter = self.open(), None
        if isinstance(target, Recorder):
            adopter = Adopter(target.trial, target.journal, target.rows)
        return Pairing(adopter, self.log, may_guess=may_guess)

    def add_params(self, params: object) -> None:
        """Record a framework's parameters. Those that the trial started with win."""
        with self.writing() as recorder, only_warning():
            if recorder is not None:
                flat = flatten_params(params)
                masked = secrets.masked_params(flat)
                taken = recorder.trial.read().starting_params()
                if added := {name: value for name, value in masked.items() if name not in taken}:
                    recorder.add_params(flat, added)


def _loggable(values: Mapping[Any, Any]) -> dict[str, Any]:
    row = {}
    for key, given in values.items():
        try:
            for name, value in metric_items({f"{key}_" if key in RESERVED_NAMES else key: given}):
                # The journal reads a device's tensor without making training wait for it.
                if is_on_accelerator(value):
                    check_one_element(name, value)
                    row[name] = value
                elif listed(name, value) is not None:
                    row[name] = value
                else:
                    row[name] = metric_value(name, value)
        except SkellyError as error:
            warn(f"{error} It is left out.", key=f"not a metric: {key}")
    return row


def keep_everything(trial: TrialDir, history: RowHistory) -> tuple[Status, str | None]:
    """Let a new attempt inherit all earlier work; return how the one before it ended."""
    with trial.updating() as record:
        *_, before, attempt = record.attempts
        attempt.kept = everything_in(trial, history)
    return before.status, before.error
