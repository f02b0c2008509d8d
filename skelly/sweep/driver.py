"""A sweep's loop: ask the search, hand jobs to the back end, retry, prune, report."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from skelly.base.terminal import exiting_on_sigterm
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Status, UnreadableTrial
from skelly.sweep.backends.base import Backend, Exit
from skelly.sweep.options import Options
from skelly.sweep.progress import PointOutcome, SweepProgress
from skelly.sweep.reservations import status_of, trial_for
from skelly.sweep.work import Job, Point, Prepare, Proposer, Work

_TICK_S = 0.05
_LOOKS_PER_S = 200
# A trial that takes its machine down with it, by memory say, must not go round for ever.
_MAX_LOSSES = 5


@dataclass
class _OpenTrial:
    """An unfinished trial. Several points share it if their parameters come out the same."""

    job: Job
    points: list[Point] = field(default_factory=list)
    failures: int = 0
    losses: int = 0
    is_elsewhere: bool = False  # Run by a process that the back end knows nothing of.
    is_stopping: bool = False
    early_exit: Exit | None = None  # Of a job that ended while its trial still read as running.


def run_sweep(
    project: ProjectDir,
    search: Proposer,
    prepare: Prepare,
    options: Options,
    progress: SweepProgress | None = None,
    wrap_up: Callable[[], None] = lambda: None,
) -> Counter[str]:
    """Run whatever is missing; count the points that are `completed`, `pruned` and `failed`.

    Args:
        wrap_up: Called once the jobs have ended, before the summary and the last push.
    """
    with contextlib.ExitStack() as stack:
        progress = progress or SweepProgress(project, search.total, options)
        if options.remote:
            from skelly.remote.pushing import pushing

            stack.enter_context(pushing(project, options.remote, lambda: list(progress.trial_ids)))
        stack.enter_context(exiting_on_sigterm())
        backend = _build_backend(project, options)
        stack.enter_context(progress)
        stack.callback(wrap_up)
        stack.enter_context(_closing(backend, progress.trial_ids))
        try:
            project.trials.mkdir(parents=True, exist_ok=True)
            _Driver(project, search, prepare, options, backend, progress).run()
        except OSError as error:
            raise SkellyError(
                f"The sweep in {project} cannot go on: {error}. Mend that, then run the same "
                "command again.",
                kind="io",
            ) from None
    return progress.counts


def _build_backend(project: ProjectDir, options: Options) -> Backend:
    if options.backend == "ray":
        from skelly.sweep.backends.ray.cluster import RayBackend

        return RayBackend(project, options)
    if options.backend == "slurm":
        from skelly.sweep.backends.slurm.arrays import SlurmBackend

        return SlurmBackend(project, options)
    from skelly.sweep.backends.local import LocalBackend

    return LocalBackend(project, options)


@contextlib.contextmanager
def _closing(backend: Backend, trial_ids: Collection[str]) -> Iterator[None]:
    """Ctrl-C stops the whole sweep. An error must not cost what an earlier driver queued."""
    recovered: Collection[str] = ()
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        recovered = trial_ids
        raise
    finally:
        backend.close(recovered)


class _Driver:
    def __init__(
        self,
        project: ProjectDir,
        search: Proposer,
        prepare: Prepare,
        options: Options,
        backend: Backend,
        progress: SweepProgress,
    ) -> None:
        self._project, self._search, self._prepare = project, search, prepare
        self._options, self._backend, self._progress = options, backend, progress
        self._recovered = backend.recover()
        self._ids: dict[str, str] = {}
        self._tasks: dict[str, _OpenTrial] = {}
        self._ended: dict[str, PointOutcome] = {}
        self._to_submit: list[Job] = []
        self._look_at = 0.0

    def run(self) -> None:
        while self._fill():
            if self._to_submit:
                jobs, self._to_submit = self._to_submit, []
                self._backend.submit(jobs)
            self._progress.show_unfinished(list(self._tasks))
            for end in self._backend.wait(_TICK_S):
                if task := self._tasks.get(end.trial_id):
                    self._after_exit(task, end)
            if time.monotonic() >= self._look_at:
                self._look_in_on_trials()

    def _look_in_on_trials(self) -> None:
        for task in list(self._tasks.values()):
            if task.is_elsewhere:
                self._take_up(task)
            if self._options.prune and task.job.trial_id in self._tasks:
                self._prune_if_hopeless(task)
        # Thousands of queued trials must not keep a cluster's filesystem busy.
        self._look_at = time.monotonic() + len(self._tasks) / _LOOKS_PER_S

    def _fill(self) -> bool:
        """Take on points while there is room; return whether any is unfinished."""
        while (room := self._backend.capacity - len(self._tasks)) > 0:
            points = self._search.propose(room)
            if not points:
                break
            for point in points:
                self._admit(self._prepare(point))
        return bool(self._tasks)

    def _admit(self, work: Work) -> None:
        if work.key not in self._ids:
            self._ids[work.key] = trial_for(self._project, work)
        trial_id = self._ids[work.key]
        if trial_id in self._ended:
            self._report(work.point, self._ended[trial_id])
        elif trial_id in self._tasks:
            self._tasks[trial_id].points.append(work.point)
        else:
            task = _OpenTrial(Job(trial_id, work.arguments, work.payload), [work.point])
            self._tasks[trial_id] = task
            if trial_id not in self._recovered:
                self._take_up(task)

    def _take_up(self, task: _OpenTrial) -> None:
        """Submit a task, unless its trial is done, or is running and has to be waited for."""
        status = status_of(self._project, task.job.trial_id)
        if status is not None and status in DONE:
            self._finish(task, status, earlier=not task.is_elsewhere)
        elif status == "running":
            task.is_elsewhere = True
        elif status == "dead" and task.early_exit is not None:
            # Where only the heartbeat can tell, a crash shows long after the job's exit.
            end, task.early_exit = task.early_exit, None
            self._after_exit(task, end)
        else:
            task.is_elsewhere = task.is_stopping = False
            task.early_exit = None
            self._to_submit.append(task.job)

    def _after_exit(self, task: _OpenTrial, end: Exit) -> None:
        status = status_of(self._project, end.trial_id)
        if status is not None and status in DONE:
            self._finish(task, status)
            return
        if end.lost:
            task.losses += 1
        elif status == "running":  # Perhaps another driver's job got to the trial first.
            task.early_exit = end
        else:
            task.failures += 1
        reason = self._reason(end, status)
        if task.failures > self._options.retries or task.losses > _MAX_LOSSES:
            self._finish(task, status or "failed", reason=reason)
            return
        if status != "running":
            self._progress.show_retry(end.trial_id, task.points[0], reason)
        self._take_up(task)

    def _reason(self, end: Exit, status: Status | None) -> str:
        """Prefer the trial's own exception to whatever its process printed last."""
        if status == "failed":
            with contextlib.suppress(UnreadableTrial):
                error = self._project.trial(end.trial_id).read().latest.error or ""
                frames_end = error.rpartition("\n  File ")[2].splitlines()[1:]
                if said := [line for line in frames_end if line and not line.startswith(" ")]:
                    return said[0]
        return end.reason or f"the script exited with its trial {status or 'not started'}"

    def _finish(
        self, task: _OpenTrial, status: Status, *, reason: str | None = None, earlier: bool = False
    ) -> None:
        trial_id = task.job.trial_id
        del self._tasks[trial_id]
        self._ended[trial_id] = PointOutcome(trial_id, status, reason, earlier)
        for point in task.points:
            self._report(point, self._ended[trial_id])

    def _report(self, point: Point, outcome: PointOutcome) -> None:
        self._search.finished(point, self._project.trial(outcome.trial_id), outcome.status)
        self._progress.show_outcome(point, outcome)

    def _prune_if_hopeless(self, task: _OpenTrial) -> None:
        trial = self._project.trial(task.job.trial_id)
        if not task.is_stopping and self._search.should_stop(task.points[0], trial):
            task.is_stopping = True
            trial.ask_to_stop()
