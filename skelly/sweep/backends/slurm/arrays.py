"""The Slurm back end: job arrays, submitted by submitit, that outlive the driver."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from skelly.base import files, settings
from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.backends.base import Exit
from skelly.sweep.backends.slurm import commands
from skelly.sweep.backends.slurm.commands import Queued
from skelly.sweep.backends.slurm.task import EXIT_SUFFIX, Task, pack, release
from skelly.sweep.options import Options
from skelly.sweep.work import Job

_RECORD = "trials.json"
_DEFAULT_TPE_JOBS = 4
_MAX_PACKED_BYTES = 100_000  # Linux refuses an environment variable past 128 KiB.
_MIN_POLL_S, _MAX_POLL_S = 2.0, 30.0
_CANCEL_WAIT_S = 60.0
_SUBMIT_LIMIT = re.compile(r"SubmitJob\w*Limit")
_LOST = {"BOOT_FAIL", "NODE_FAIL", "PREEMPTED"}
# Parts of the reasons for which a job waits until someone acts.
_STUCK = re.compile(
    "Partition(TimeLimit|NodeLimit|Config|Down|Inactive)|PerJob|Never|[Hh]eld|Hold|BadConstraints"
    "|Invalid|NotAllowed"
)
_REMEDIES = {
    "JobHeldUser": "Run `scontrol release {}` to let it start.",
    "JobHeldAdmin": "Ask an administrator to release it.",
}
_REASONS = {
    "BOOT_FAIL": "its node did not boot",
    "CANCELLED": "cancelled in Slurm",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "out of memory: raise --slurm_memory",
    "PREEMPTED": "preempted",
    "TIMEOUT": "reached Slurm's time limit: raise --slurm_time",
}


class _QueueFull(SkellyError):
    """A refusal for the number of jobs that the user has queued."""


@dataclass
class _Array:
    """A submitted array. Its folder has the name that Slurm knows it by.

    Attributes:
        unfinished: Trial ids by task index.
        slurm_id: Slurm's id for it, from sbatch or squeue.
        is_own: Whether this driver submitted it.
    """

    folder: Path
    unfinished: dict[int, str]
    slurm_id: int = 0
    is_own: bool = False
    has_failures: bool = False


class SlurmBackend:
    """Queues jobs on the cluster that `sbatch` reaches, whose nodes must see the project."""

    def __init__(self, project: ProjectDir, options: Options) -> None:
        self._sbatch_options = commands.sbatch_options(options)
        self._submitit = require("submitit", purpose="--backend slurm")
        for command in ("sbatch", "squeue", "scancel", "scontrol", "srun"):
            if shutil.which(command) is None:
                raise UsageError(
                    f"--backend slurm needs {command}, which is not on PATH. Run the sweep on the "
                    "cluster's login node (perhaps after `module load slurm`), or use "
                    "--backend local.",
                    kind="unsupported",
                )
        if "%" in str(project) or not str(project).isprintable():
            raise UsageError(
                f"Slurm cannot write its logs under {project}, which has a % or a control "
                "character. Choose another project folder.",
                kind="unsupported",
            )
        self._project, self._options = project, options
        self._folder = project.sweeps / "slurm"
        self._array_size = commands.max_array_size()
        self._arrays: list[_Array] = []
        self._unsubmitted: list[Job] = []
        self._exit_files: set[Path] = set()
        self._looked_at = self._polled_at = time.monotonic()
        self._poll_s = _MIN_POLL_S
        is_adaptive = options.search == "tpe"
        self.capacity = (options.jobs or _DEFAULT_TPE_JOBS) if is_adaptive else sys.maxsize

    def recover(self) -> set[str]:
        """Follow the project's tasks that are still queued or running."""
        for record in self._folder.glob(f"*/{_RECORD}"):
            try:
                trial_ids = orjson.loads(record.read_bytes())
                self._arrays.append(_Array(record.parent, dict(enumerate(map(str, trial_ids)))))
            except (OSError, TypeError, ValueError) as error:
                raise SkellyError(
                    f"Cannot read {record} ({error}). Run `scancel --name {record.parent.name}`, "
                    "delete that file, and run the same command again.",
                    kind="damaged",
                ) from None
        self._collect_exits()
        return {trial_id for array in self._arrays for trial_id in array.unfinished.values()}

    def submit(self, jobs: Sequence[Job]) -> None:
        """Queue jobs, in as few arrays as the cluster allows."""
        self._unsubmitted += jobs
        self._poll_s = _MIN_POLL_S
        while jobs := self._unsubmitted:
            size = min(len(jobs), self._array_size)
            while len(packed := pack(jobs[:size])) > _MAX_PACKED_BYTES and size > 1:
                size //= 2
            try:
                self._submit_array(jobs[:size], packed)
                del jobs[:size]
            except _QueueFull:
                if self._arrays:
                    warn(
                        "You are at Slurm's limit of queued jobs. The rest are queued as these "
                        "end, by this command or, if you log out, by the same command later."
                    )
                    return
                if size == 1:
                    raise
                self._array_size = size // 2

    def _submit_array(self, jobs: Sequence[Job], packed: str) -> None:
        folder = self._folder / f"skelly-{os.urandom(5).hex()}"
        executor = self._submitit.SlurmExecutor(
            # With exec and no srun, the task is the process that Slurm warns and waits for.
            folder,
            python=f"exec {shlex.quote(sys.executable)}",
        )
        executor.update_parameters(
            job_name=folder.name,
            time=None,
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            array_parallelism=self._options.jobs or len(jobs),
            additional_parameters=self._options_for(len(jobs)),
        )
        task = Task(self._project.path, folder, time.time(), self._options.time_limit_s)
        array = _Array(folder, {index: job.trial_id for index, job in enumerate(jobs)})
        # Before sbatch, so that no job exists that a later driver cannot find.
        folder.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder / _RECORD) as draft:
            draft.write_bytes(orjson.dumps(list(array.unfinished.values())))
        variables = commands.sbatch_variables(self._sbatch_options)
        variables |= {settings.SLURM_JOBS: packed, "SBATCH_JOB_NAME": folder.name}
        utils = self._submitit.core.utils
        try:
            # submitit prints a refusal as well as raising it.
            with (
                utils.environment_variables(**variables),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                submitted = executor.map_array(task, range(len(jobs)))
        except (utils.FailedJobError, utils.FailedSubmissionError) as error:
            said = " ".join(str(error).split())
            if "timed out" not in said:  # If it did, the jobs may have been accepted all the same.
                shutil.rmtree(folder, ignore_errors=True)
            raise (_QueueFull if _SUBMIT_LIMIT.search(said) else SkellyError)(
                f"Slurm refused the jobs: {said}\n"
                "Check the --slurm_ options, --gpus_per_trial and --cpus_per_trial against "
                "`sinfo`.",
                kind="external",
            ) from None
        except BaseException:
            # Ctrl-C, most likely. Jobs that were accepted would wait in vain for their pickles.
            commands.cancel([f"--name={folder.name}"])
            raise
        array.slurm_id, array.is_own = int(submitted[0].job_id.partition("_")[0]), True
        self._arrays.append(array)

    def _options_for(self, count: int) -> dict[str, str | bool]:
        """Slurm limits each array by itself, so one that would pass `--jobs` waits for the rest."""
        found = dict(self._sbatch_options)
        earlier = [array for array in self._arrays if array.is_own]
        in_queue = sum(len(array.unfinished) for array in earlier)
        if earlier and self._options.jobs and in_queue + count > self._options.jobs:
            after = ":".join(["afterany", *(str(array.slurm_id) for array in earlier)])
            found["dependency"] = (
                f"{found['dependency']},{after}" if "dependency" in found else after
            )
        return found

    def wait(self, timeout_s: float) -> list[Exit]:
        """Return the jobs that have left the queue."""
        if self._unsubmitted and not self._arrays:
            self.submit([])
        deadline = time.monotonic() + timeout_s
        while True:
            if self._is_time_to_poll():
                try:
                    if exits := self._collect_exits():
                        return exits
                except SkellyError as error:
                    warn(f"{error} The jobs go on, and the sweep keeps asking.", key="squeue")
            if (left_s := deadline - time.monotonic()) <= 0:
                return []
            time.sleep(min(left_s, 0.1))

    def _is_time_to_poll(self) -> bool:
        """Ask Slurm ever more rarely, until a task's exit file says that there is news."""
        now = time.monotonic()
        if now - self._looked_at >= 1:
            self._looked_at = now
            files = {file for a in self._arrays for file in a.folder.glob(f"*{EXIT_SUFFIX}")}
            if files - self._exit_files:
                self._poll_s = _MIN_POLL_S
            self._exit_files = files
        if now - self._polled_at < self._poll_s:
            return False
        self._polled_at, self._poll_s = now, min(_MAX_POLL_S, self._poll_s * 1.5)
        return True

    def _collect_exits(self) -> list[Exit]:
        if not self._arrays:
            return []
        queue = commands.read_queue([array.folder.name for array in self._arrays])
        exits = []
        for array in self._arrays:
            for index in list(array.unfinished):
                queued = queue.get((array.folder.name, index))
                if queued is None or queued.ended:
                    exits.append(self._exit(array, index, queued))
                    continue
                array.slurm_id = int(queued.array_id)
                if _STUCK.search(queued.why):
                    remedy = _REMEDIES.get(queued.why, "See `scontrol show job {}`.")
                    warn(
                        f"Slurm is not starting job {queued.array_id} ({queued.why}). "
                        f"{remedy.format(queued.array_id)}"
                    )
            if not array.unfinished:
                (array.folder / _RECORD).unlink(missing_ok=True)
                if not array.has_failures:
                    shutil.rmtree(array.folder, ignore_errors=True)
        self._arrays = [array for array in self._arrays if array.unfinished]
        return exits

    def _exit(self, array: _Array, index: int, queued: Queued | None) -> Exit:
        trial_id = array.unfinished.pop(index)
        state = queued.state if queued else ""
        if state == "COMPLETED":
            return Exit(trial_id)
        try:
            reason = (array.folder / f"{index}{EXIT_SUFFIX}").read_text(encoding="utf-8")
        except FileNotFoundError:
            reason = f"its job ended without a word: see the logs in {array.folder}"
            if queued:  # If Slurm has forgotten it, the trial may since have found another job.
                release(self._project.trial(trial_id))
        reason = _REASONS.get(state, reason)
        array.has_failures |= bool(reason)
        return Exit(trial_id, reason or None, lost=state in _LOST)

    def close(self, recovered: Collection[str] = ()) -> None:
        """Cancel its own jobs and those of the trials named, and wait for their trials to stop.

        Other recovered jobs go on, since they may belong to another sweep of the same project.
        """
        self._unsubmitted.clear()
        stopping: set[str] = set()
        job_ids, others = [], []
        # The latest first, or it would start as soon as the one that it waits for is cancelled.
        for array in sorted(self._arrays, key=lambda array: -array.slurm_id):
            ours = {i: t for i, t in array.unfinished.items() if array.is_own or t in recovered}
            stopping.update(ours.values())
            if ours == array.unfinished:
                job_ids.append(str(array.slurm_id))
            else:
                job_ids += [f"{array.slurm_id}_{index}" for index in reversed(ours)]
                others.append(f"scancel --name {array.folder.name}")
        if others:
            warn(f"Jobs that an earlier command queued go on. To stop them: {'; '.join(others)}")
        if job_ids:
            commands.cancel(job_ids)
        self._poll_s = _MIN_POLL_S
        deadline = time.monotonic() + _CANCEL_WAIT_S
        while stopping and time.monotonic() < deadline:
            stopping.difference_update(end.trial_id for end in self.wait(0.1))
