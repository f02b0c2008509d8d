"""The job of a swept command: it runs the command once, and judges whether that made the trial."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from skelly.base import settings, stand_in
from skelly.base.messages import print_error
from skelly.base.secrets import masked_argv, scrub
from skelly.base.text import storable
from skelly.errors import SkellyError
from skelly.folder.journal import Journal
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial, timestamp
from skelly.folder.swept_values import SEED
from skelly.folder.trial_dir import TrialDir
from skelly.harness.commands import processes
from skelly.harness.commands.workplace import Workplace
from skelly.sweep.backends.process import GRACE_S, killed_text, last_lines
from skelly.sweep.work import refuse_too_large
from skelly.tracking.assignment import AssignedTrial

ARGUMENTS = ("-m", "skelly.harness.commands.job")
NO_TRIAL = "the command ended without opening a trial"

# A back end's own request to stop, which only this process gets, unlike Slurm's SIGTERM.
_STOP_SIGNAL = "SIGUSR1" if os.name == "posix" else "SIGTERM"
_POLL_S = 0.05
_LOOK_S = 0.25
_UNWIND_S = 3.0
_MAX_REASON_CHARS = 400
_MAX_REASON_LINES = 8
# torchrun's own exception only says that a rank had one.
_ERROR_LINE = r"(?!.*ChildFailedError)(.*\berror: |(\[rank\d+\]: )?[\w.]+(Error|Exception): )"


@dataclasses.dataclass(frozen=True)
class CommandOrder:
    """What is asked of a job.

    Attributes:
        argv: The command, with its secrets.
        launch: What the trial is to record of it.
        like: The trial and the attempt whose saved source it is to run, if any.
        folders: To make first, for a script that expects its output folders to be there.
    """

    argv: list[str]
    launch: dict[str, Any]
    like: tuple[str, int] | None = None
    folders: list[str] = dataclasses.field(default_factory=list)

    def payload(self, project: ProjectDir) -> dict[str, Any]:
        """Return this for a back end, with what it must know to run the job on another machine."""
        from skelly.harness.flags.command_line import words_after  # A job starts sooner without.

        text = json.dumps(dataclasses.asdict(self))
        refuse_too_large(text)
        dataroot = ["", *words_after({"dataroot"}, self.argv)][-1]
        reads: list[Path] = []
        if self.like is not None:
            trial = project.trial(self.like[0])
            reads = [trial.record_file, trial.source(self.like[1])]
        return {
            "order": text,
            "stop_signal": _STOP_SIGNAL,
            "dataroot": storable(dataroot),
            "reads": [path.relative_to(project).as_posix() for path in reads],
        }


def run(order: CommandOrder, trial: TrialDir, errors: IO[bytes] | None = None) -> str | None:
    """Run the command, leaving no process behind. Return why that failed, if it did.

    Args:
        errors: Where its standard error goes, if not where this process's does.
    """
    masked_argv(order.argv)  # So that no message repeats its secrets.
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="skelly-command-"))
        scratch = Path(folder).resolve()
        launch = Launch(order.launch)
        place = Workplace(order.argv, launch.command.folder)
        if order.like is not None:
            like = ProjectDir.of(trial).trial(order.like[0])
            stack.enter_context(place.in_saved_source(like, order.like[1], scratch / "copy"))
        for name in order.folders:
            (place.folder / name).mkdir(parents=True, exist_ok=True)
        assignment = AssignedTrial(trial, order.launch, scratch, place.copy, place.saved)
        environment = {k: v for k, v in os.environ.items() if k not in settings.NOT_INHERITED}
        environment |= place.variables | assignment.variables()
        environment |= stand_in.variables(environment) if launch.wandb else {}
        # torchrun takes this for its --master_port, which would be the same for every point.
        environment.setdefault("PET_MASTER_PORT", _free_port())
        watch = _Watch(assignment, errors)
        stack.enter_context(watch.hearing_signals())
        with processes.ending_with_this_one(scratch):
            try:
                child = subprocess.Popen(
                    place.argv, cwd=place.folder, env=environment, stderr=errors
                )
            except OSError as error:
                return f"cannot run {place.argv[0]!r}: {error.strerror}"
            watch.follow(child)
        return watch.verdict(child.wait())


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return str(probe.getsockname()[1])


class _Watch:
    """Follows a command and its trial, and stops the command once that has no more to do."""

    def __init__(self, assignment: AssignedTrial, errors: IO[bytes] | None) -> None:
        self._assignment, self._trial, self._errors = assignment, assignment.trial, errors
        self._is_signalled = self._passes_on = self._was_abandoned = False
        self._fault: str | None = None
        self._attempts_before = len(record.attempts) if (record := self._record()) else 0

    @contextlib.contextmanager
    def hearing_signals(self) -> Iterator[None]:
        def hear(number: int, _: object) -> None:
            self._is_signalled = True
            self._passes_on |= number not in heard_by_all

        # These reach the command too, and a second signal could cut its saving short.
        is_slurms = self._errors is not None and "SLURM_JOB_ID" in os.environ
        heard_by_all = {signal.SIGINT, *[signal.SIGTERM] * is_slurms}
        numbers = {signal.SIGTERM, signal.SIGINT, signal.Signals[_STOP_SIGNAL]}
        previous = {each: signal.signal(each, hear) for each in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def follow(self, child: subprocess.Popen[bytes]) -> None:
        """Return once the command has ended, or has had its time to."""
        stop_at, look_at = float("inf"), 0.0
        while child.poll() is None and not self._passes_on and time.monotonic() < stop_at:
            time.sleep(_POLL_S)
            if (now := time.monotonic()) >= look_at and stop_at == float("inf"):
                look_at, stop_at = now + _LOOK_S, now + self._time_left_s()
        if child.poll() is not None:
            if (record := self._own_record()) and self._trial.status() == "running":
                self._was_abandoned = not self._is_signalled and not child.returncode
            elif not (self._is_signalled and record):
                return
        deadline, told = time.monotonic() + GRACE_S, set[int]()
        # After a signal, how long to wait is for its sender to say.
        while self._is_signalled or time.monotonic() < deadline:
            if not processes.terminate_tops(self._assignment.notes, told):
                break
            time.sleep(_POLL_S)
        child.kill()

    def _time_left_s(self) -> float:
        """Say how long the command may go on. Other ranks would wait for a pruned one for ever."""
        record = self._own_record()
        if record is not None and _contradiction(record):
            # Until its first row, a script may yet put the right value over a default.
            journal = self._trial.journal(Journal(record.latest.number))
            if journal.exists() and journal.stat().st_size:
                self._fault = _contradiction(record)
                return 0.0
        is_over = record is not None and record.status == "pruned"
        return _UNWIND_S if is_over or self._assignment.refusal() else float("inf")

    def verdict(self, code: int) -> str | None:
        """Return why the point is not done, and see that its trial does not read as done."""
        record = self._own_record()
        fault = self._fault or self._assignment.refusal() or self._assignment.other_trials()
        if record is None:
            record = self._record()
            if record is not None and len(record.attempts) > self._attempts_before:
                return None  # Another job, or another machine, has run it.
            return fault or self._exit_text(code) or NO_TRIAL
        if record.status == "completed" or not self._is_signalled:
            fault = fault or _contradiction(record)
        if self._was_abandoned:
            fault = fault or "the command ended while its trial ran, so it must not detach that"
        if record.status == "completed" and code and not self._is_signalled:
            fault = fault or f"after its trial had completed, {self._exit_text(code)}"
        if fault is not None:
            self._mark_failed(fault)
        return fault or (None if record.is_done else self._exit_text(code))

    def _exit_text(self, code: int) -> str | None:
        if self._is_signalled:
            return "the command was stopped"
        if code <= 0:
            return f"the command was {killed_text(code, is_asked=False)}" if code else None
        lines = last_lines(self._errors) if self._errors else []
        errors = [line for line in lines if re.match(_ERROR_LINE, line)]
        said = scrub(" ".join(errors[-1:] or lines[-_MAX_REASON_LINES:]))[:_MAX_REASON_CHARS]
        return f"the command exited with status {code}{said and ': '}{said}"

    def _mark_failed(self, reason: str) -> None:
        with self._trial.updating() as record:
            record.status = record.latest.status = "failed"
            record.latest.error = storable(f"{reason[0].upper()}{reason[1:].rstrip('.')}.")
            ended_at = record.latest.ended_at or timestamp(self._trial.last_active(record))
            record.ended_at = record.latest.ended_at = ended_at

    def _record(self) -> Record | None:
        try:
            return self._trial.read()
        except UnreadableTrial:
            return None

    def _own_record(self) -> Record | None:
        record = self._record()
        return record if record and self._assignment.has_begun(record.latest.number) else None


def _contradiction(record: Record) -> str | None:
    command = record.launch.command
    for name, said in command.contradictions.items():
        fix = "See that it uses the value"
        if name != SEED:
            fix += f", or if it changes it on purpose, call the axis base_{name}"
        return f"the point has {name}={command.texts[name]}, and the script recorded {said}. {fix}"
    return None


def main() -> int:
    """Run the job that the environment describes, and return the exit status."""
    job = json.loads(os.environ.pop(settings.SWEEP_JOB))
    trial = ProjectDir(job["project"]).trial(job["trial_id"])
    try:
        if trial.exists() and trial.read().is_done:
            return 0
        with tempfile.TemporaryFile() as errors:
            reason = run(CommandOrder(**json.loads(job["payload"]["order"])), trial, errors)
    except (SkellyError, OSError) as error:
        reason = str(error)
    if reason is not None:
        print_error(" ".join(reason.splitlines()))  # The driver shows the last line.
    return 0 if reason is None else 1


if __name__ == "__main__":
    sys.exit(main())
