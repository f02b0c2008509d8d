"""What a Slurm job does on its node: run one trial, and get requeued when time runs out."""

from __future__ import annotations

import base64
import contextlib
import os
import signal
import subprocess
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from skelly.base import files, settings
from skelly.folder.checkpoints.records import record_files
from skelly.folder.liveness import is_alive
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.sweep.backends.process import THREAD_VARIABLES, JobProcess
from skelly.sweep.reservations import status_of
from skelly.sweep.work import Job

WARNING_SIGNAL = "USR2"
EXIT_SUFFIX = ".exit"

_POLL_S = 0.1
_GRACE_S = 60.0
_SIGNALLED_GRACE_S = 20.0  # Slurm's SIGKILL follows its SIGTERM by 30 seconds, by default.


def pack(jobs: Sequence[Job]) -> str:
    """Return an array's jobs as text for the environment: they may hold secrets, so no pickle."""
    return base64.b64encode(zlib.compress(orjson.dumps(list(jobs)))).decode()


def _unpack(packed: str, index: int) -> Job:
    job = orjson.loads(zlib.decompress(base64.b64decode(packed)))[index]
    return Job(job["trial_id"], tuple(job["arguments"]), job["payload"])


def release(trial: TrialDir) -> None:
    """Mark dead a trial whose job vanished, unless its process can be seen to live."""
    with contextlib.suppress(UnreadableTrial):
        if not is_alive(trial.read().latest.process):
            trial.mark_dead()


@dataclass(frozen=True)
class Task:
    """The function that submitit maps over an array's indices.

    Queued jobs hold it pickled and may start after an upgrade, so its name and fields must last.

    Attributes:
        folder: The array's folder, where each task leaves the reason for its end.
        submitted_at: Attempts since this Unix time count toward `time_limit_s`.
    """

    project: Path
    folder: Path
    submitted_at: float
    time_limit_s: float | None

    def __call__(self, index: int) -> None:
        """Run one of the array's jobs. It fails in Slurm's eyes too if its process does."""
        # submitit's own handlers ignore SIGTERM, and requeue without telling a child.
        received: set[int] = set()
        for number in (signal.SIGTERM, signal.Signals[f"SIG{WARNING_SIGNAL}"]):
            signal.signal(number, lambda number, _: received.add(number))
        exit_file = self.folder / f"{index}{EXIT_SUFFIX}"
        exit_file.unlink(missing_ok=True)
        job = _unpack(os.environ.pop(settings.SLURM_JOBS), index)
        project = ProjectDir(self.project)
        reason = self._run(job, project, received)
        if status_of(project, job.trial_id) == "dead":  # Only this node can tell at once.
            project.trial(job.trial_id).mark_dead()
        with files.replacing(exit_file) as draft:
            draft.write_text(reason or "", encoding="utf-8", errors="replace")
        if reason:
            sys.exit(reason)

    def _run(self, job: Job, project: ProjectDir, received: set[int]) -> str | None:
        trial = project.trial(job.trial_id)
        if int(os.environ.get("SLURM_RESTART_COUNT") or 0):
            # Slurm has given up on the earlier run, whose heartbeat may still look fresh.
            release(trial)
        saved = set(record_files(trial))
        process = JobProcess(
            job,
            project,
            environment=_thread_limits(),
            time_limit_s=self._time_left_s(trial),
        )
        while (ended := process.poll()) is None and not received:
            time.sleep(_POLL_S)
        if signal.SIGTERM in received:
            # Slurm signals the script too, and a second SIGTERM could cut its saving short.
            _wait(process, _SIGNALLED_GRACE_S)
            process.stop(_POLL_S)
            return "Slurm stopped it"
        if ended is not None:
            return ended.reason
        process.stop(_GRACE_S)
        if status_of(project, job.trial_id) in DONE:
            return None
        if saved.issuperset(record_files(trial)):  # It would go round for ever.
            return "no checkpoint within Slurm's time limit: save sooner or raise --slurm_time"
        return _requeue()

    def _time_left_s(self, trial: TrialDir) -> float | None:
        if self.time_limit_s is None:
            return None
        try:
            record = trial.read()
        except UnreadableTrial:
            return self.time_limit_s
        spent_s = trial.duration_s(record, since=self.submitted_at)
        return max(_POLL_S, self.time_limit_s - spent_s)


def _wait(process: JobProcess, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _thread_limits() -> dict[str, str]:
    if any(name in os.environ for name in THREAD_VARIABLES):
        return {}
    return dict.fromkeys(THREAD_VARIABLES, os.environ.get("SLURM_CPUS_ON_NODE", "1"))


def _requeue() -> str:
    # The last task of an array has the array's id, which alone would mean all of its tasks.
    array, index = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    job_id = f"{array}_{index}" if array else os.environ["SLURM_JOB_ID"]
    try:
        # In a shell that ignores SIGTERM, since the requeue signals every process of this job.
        command = ["sh", "-c", 'trap "" TERM; exec scontrol requeue "$0"', job_id]
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except subprocess.CalledProcessError as error:
        return f"reached Slurm's time limit, and was not requeued: {error.stderr.strip()}"
    return "reached Slurm's time limit"
