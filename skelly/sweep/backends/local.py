"""The local back end: a fresh process per trial, with this machine's GPUs and cores shared out."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Collection, Sequence

from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.backends.base import Exit
from skelly.sweep.backends.gpus import visible_gpus
from skelly.sweep.backends.process import GRACE_S, THREAD_VARIABLES, JobProcess
from skelly.sweep.options import Options
from skelly.sweep.work import Job

_POLL_S = 0.005


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalBackend:
    """Runs jobs as child processes. They outlive a killed driver; the next waits for them."""

    def __init__(self, project: ProjectDir, options: Options) -> None:
        self._project, self._options = project, options
        self._gpus, self._showing = visible_gpus()
        self._running: dict[JobProcess, list[str]] = {}
        share = options.gpus_per_trial
        if share is None:  # One GPU each, shared if more jobs were asked for than there are GPUs.
            self._gpus_each = 1 if self._gpus else 0
            self.capacity = options.jobs or len(self._gpus) or 1
        else:
            self._gpus_each = math.ceil(share)
            self.capacity = self._jobs_that_fit(share) if share else options.jobs or 1

    def _jobs_that_fit(self, share: float) -> int:
        count = len(self._gpus)
        fit = count * math.floor(1 / share + 1e-9) if share < 1 else count // self._gpus_each
        if not fit or (self._options.jobs or 0) > fit:
            raise UsageError(
                f"With --gpus_per_trial {share:g}, this machine's {count} GPU(s) fit {fit} at "
                f"once. Lower --gpus_per_trial{' or --jobs' if fit else ', or leave it out'}.",
                kind="unsupported",
            )
        return self._options.jobs or fit

    def recover(self) -> set[str]:
        """An earlier driver's children are known only by their running trials."""
        return set()

    def submit(self, jobs: Sequence[Job]) -> None:
        """Start each job on the least busy GPUs."""
        for job in jobs:
            load = Counter(gpu for gpus in self._running.values() for gpu in gpus)
            gpus = sorted(self._gpus, key=load.__getitem__)[: self._gpus_each]
            environment = self._thread_limits()
            if self._gpus:
                environment |= self._showing(gpus)
            limit_s = self._options.time_limit_s
            process = JobProcess(job, self._project, environment=environment, time_limit_s=limit_s)
            self._running[process] = gpus

    def _thread_limits(self) -> dict[str, str]:
        threads = self._options.cpus_per_trial
        if threads is None:
            if self.capacity == 1 or any(name in os.environ for name in THREAD_VARIABLES):
                return {}
            threads = max(1, _cores() // self.capacity)
        return dict.fromkeys(THREAD_VARIABLES, str(threads))

    def wait(self, timeout_s: float) -> list[Exit]:
        """Return the jobs that have ended."""
        deadline = time.monotonic() + timeout_s
        while True:
            ended = {process: end for process in self._running if (end := process.poll())}
            if ended or time.monotonic() >= deadline:
                for process in ended:
                    del self._running[process]
                return list(ended.values())
            time.sleep(_POLL_S)

    def close(self, recovered: Collection[str] = ()) -> None:
        """Terminate every job and wait for them. A second Ctrl-C kills them."""
        for process in self._running:
            process.terminate()
        deadline = time.monotonic() + GRACE_S
        try:
            for process in self._running:
                process.stop(max(0.0, deadline - time.monotonic()))
        finally:
            for process in self._running:
                process.stop(0)
            self._running.clear()
