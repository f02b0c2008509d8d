"""Which trial a run gets: one that is open, the one that has its id, or a new one."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from skelly.base import secrets, stand_in
from skelly.base.messages import say, warn
from skelly.base.metric_names import words
from skelly.base.values import decode, same
from skelly.folder import liveness
from skelly.folder.history import RowHistory
from skelly.folder.identity import RANK_PARAM
from skelly.folder.journal import Journal
from skelly.folder.labels import label, relabel
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.interop.loggers.trial_link import TrialLink, keep_everything
from skelly.interop.wandb import naming
from skelly.interop.wandb.errors import UsageError
from skelly.interop.wandb.recording.configs import params_of
from skelly.interop.wandb.run_settings import Settings
from skelly.interop.wandb.util import generate_id
from skelly.tracking import current, ranks, runtime
from skelly.tracking.assignment import AssignedTrial
from skelly.tracking.ending.crashes import hear_raised_exits
from skelly.tracking.lifecycle import Trial, alone, finish_watched
from skelly.tracking.recorder import Recorder

_KIND = "wandb"
# A finished run is given more of these to train on.
_LENGTHS = {"epoch", "epochs", "steps", "timesteps", "iter", "iters", "iterations"}


class RunLink(TrialLink):
    """A run's own trial, which this process owns whatever its rank."""

    def __init__(self, params: Mapping[str, Any], name: str | None, tags: list[str]) -> None:
        super().__init__(_KIND, None, params, name=name, tags=tags)

    def go_on_with(self, trial: TrialDir) -> None:
        """Have `start` add an attempt to a trial."""
        self._own_dir = self._last_dir = trial.path

    def _entered(self, trial: Trial) -> Trial:
        hear_raised_exits()
        return alone(trial).__enter__()

    def finish(self) -> None:
        """End it as completed, unless an exception is on its way out through the caller."""
        if self._trial is not None:
            finish_watched(self._trial, self._crash_watch)
            self._release()

    @property
    def crash(self) -> BaseException | None:
        """What the code that began it has died of, as a launcher's last job may have."""
        return self._crash_watch.crash() if self._crash_watch else None

    def end_at_exit(self) -> None:
        """End it by how the process ends, with `sys.exit(1)` as a failure."""
        watch = self._crash_watch
        if watch and not hasattr(sys, "ps1") and watch.is_exiting() and not self.crash:
            if runtime.exit_status is not None:
                self.end(SystemExit(runtime.exit_status))
                return
            warn(
                "Python does not show skelly the status that this script exits with, so trial "
                f"{self._own_dir.name} counts as completed even if that is not 0. Call "
                "wandb.finish(exit_code=...) first, or use Python 3.12 or later."
            )
        super().end_at_exit()


class Opened(NamedTuple):
    """Where a run writes.

    Attributes:
        link: Its own trial, if it has not joined one.
        prefix: What goes before its names, where another rank has the plain ones.
        has_earlier_rows: Whether it goes on with an earlier attempt's.
    """

    recorder: Recorder | None
    id: str
    link: RunLink | None = None
    prefix: str = ""
    has_earlier_rows: bool = False


def open_trial(settings: Settings, config: Mapping[str, Any]) -> Opened:
    """Join, resume or start a trial, and record which run it holds."""
    run_id, rank = settings.run_id or generate_id(), ranks.rank()
    tags = naming.tags_of(
        settings.project, settings.run_group, settings.run_job_type, settings.run_tags
    )
    if (opened := _joined(settings, run_id) or _beside_point(run_id)) is None:
        params = params_of(config) | ({RANK_PARAM: rank} if rank else {})
        earlier = _to_resume(settings, params)
        link = RunLink(params, settings.run_name, tags)
        if earlier is not None:
            _wait_until_free(earlier)
            link.go_on_with(earlier)
            run_id = settings.run_id or naming.run_id_of(earlier.read()) or run_id
        recorder = link.start()
        if not isinstance(recorder, Recorder):  # A sweep has found this point done.
            link.end()
            return Opened(None, run_id)
        opened = Opened(recorder, run_id, link, has_earlier_rows=earlier is not None)
        _tell_ranks_apart(recorder)
        if stand_in.is_on() and AssignedTrial.current() is None:  # Where W&B prints a link.
            say(f"The W&B run {settings.run_name or run_id} is recorded in {recorder.dir}")
    if opened.recorder is not None and not opened.prefix:
        with opened.recorder.trial.updating() as record:
            name = settings.run_name if opened.link or not record.name else None
            relabel(record, name=name and label(name), add=map(label, tags))
            said = {"id": opened.id, "attempt": opened.recorder.journal.attempt, "rank": rank}
            said |= {"project": label(settings.project)} if settings.project else {}
            said |= {"owns": True} if opened.link else {}
            said |= {"auto": True} if settings.resume == "auto" else {}
            record.wandb = {**record.wandb, **said}
    return opened


def guest_of(trial: TrialDir, attempt: int) -> Recorder:
    """Return what a process writes with in a trial that another one owns."""
    recorder = Recorder.for_guest(trial, attempt)
    runtime.guests.append(recorder)
    return recorder


def _joined(settings: Settings, run_id: str) -> Opened | None:
    """A trial holds one run, since a second one's config and steps would spoil the first's."""
    for found in current.candidates()[::-1]:
        if not isinstance(found, Recorder):
            trial, attempt = found.place
            if attempt > trial.read().latest.number:  # Its work was done already.
                return Opened(None, run_id)
            return _as_other_rank(trial, attempt, run_id)
        record, attempt = found.trial.read(), found.journal.attempt
        held_id = record.wandb.get("id")
        if record.wandb.get("attempt") == attempt and held_id != settings.run_id:
            continue
        is_resumed = settings.resume not in (None, "never") and held_id is not None
        is_resumed &= attempt > 1 and found.journal == Journal(attempt)
        if is_resumed and record.latest.kept is None and not found.rows.next_iteration:
            keep_everything(found.trial, RowHistory.of(found.trial))
            return Opened(found, settings.run_id or str(held_id), has_earlier_rows=True)
        return Opened(found, settings.run_id or held_id or run_id)
    return None


def _as_other_rank(trial: TrialDir, attempt: int, run_id: str) -> Opened:
    prefix = f"rank{ranks.rank()}/"
    say(f"Rank {ranks.rank()} shares trial {trial.id}, where its names begin with {prefix}.")
    return Opened(guest_of(trial, attempt), run_id, prefix=prefix)


def _beside_point(run_id: str) -> Opened | None:
    """A sweep's point is one trial, so only one rank can own it."""
    point = AssignedTrial.current()
    if point is None or not ranks.is_distributed():
        return None
    attempt = point.left_to_another_rank(ranks.rank())
    if attempt is None:
        return None
    return (
        _as_other_rank(point.trial, attempt, run_id) if point.trial.exists() else _nowhere(run_id)
    )


def _nowhere(run_id: str) -> Opened:
    warn(f"Rank {ranks.rank()} cannot see its sweep's trial, so what it logs is not recorded.")
    return Opened(None, run_id)


def _tell_ranks_apart(recorder: Recorder) -> None:
    """A task of `srun` or `mp.spawn` may learn only later that it is one of several ranks."""

    def on_new_group() -> None:
        if ranks.is_follower():
            recorder.add_params(*[{RANK_PARAM: ranks.rank()}] * 2)

    def stop() -> None:
        if on_new_group in runtime.group_listeners:
            runtime.group_listeners.remove(on_new_group)

    runtime.group_listeners.append(on_new_group)
    recorder.last_words.append(stop)


def _to_resume(settings: Settings, params: Mapping[str, Any]) -> TrialDir | None:
    run_id, resume = settings.run_id, settings.resume
    if (point := AssignedTrial.current()) is not None:  # All points may have been given one id.
        if not point.trial.exists() or not point.is_for_this_task():
            return None
        is_asked = resume not in (None, "never") and run_id == naming.run_id_of(point.trial.read())
        return point.trial if is_asked or not point.is_taken else None
    if runtime.block_hook is not None or (run_id is None and resume not in ("auto", "must")):
        return None  # A rerun repeats a trial, and must not go on with it.
    project = ProjectDir(None)
    records = project.records() if project.trials.is_dir() else {}
    fitting = [
        project.trial(trial_id)
        for trial_id, record in records.items()
        if _is_this_ranks(record, settings)
        and (naming.run_id_of(record) == run_id if run_id else _is_cut_short(record, params))
    ]
    if run_id is None:
        fitting = [each for each in fitting if resume == "auto" and not _runs_here(each)]
    if resume == "must" and not fitting:
        raise UsageError(
            f"resume='must' needs the id of a run in {project.path}, and none has {run_id!r}. Use "
            "resume='allow' to start it, or `skelly import` if it was logged to W&B.",
            kind="no_trial",
        )
    if fitting and resume == "never":
        raise UsageError(
            f"resume='never', and trial {fitting[-1].id} has the id {run_id!r} already. Give "
            "another id, or resume='allow'.",
            kind="conflict",
        )
    if fitting and resume is None:
        warn(
            f"Trial {fitting[-1].id} has the W&B id {run_id!r} too, and is kept. This run is a "
            "new trial. To go on with that one, give resume='allow'."
        )
        return None
    if fitting and resume != "must" and (changed := _other_work(fitting[-1].read(), params)):
        warn(
            f"Trial {fitting[-1].id} has the W&B id {run_id!r} too, and is kept, as it completed "
            f"with another {', '.join(changed[:3])}. This run is a new trial. To go on with that "
            "one, give resume='must'."
        )
        return None
    return fitting[-1] if fitting else None


def _other_work(record: Record, params: Mapping[str, Any]) -> list[str]:
    """Name the parameters by which a finished run's script is now another experiment."""
    if record.status != "completed" or record.launch.script != _script():
        return []
    given, stored = naming.lasting(secrets.masked_params(dict(params))), decode(record.params)
    changed = (name for name in given if name in stored and not same(given[name], stored[name]))
    return [name for name in changed if not words(name) & _LENGTHS]


def _script() -> str | None:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.path.abspath(script) if script else None


def _is_this_ranks(record: Record, settings: Settings) -> bool:
    """An id names a run within a project of W&B's. Ranks that share an id have a trial each."""
    project = record.wandb.get("project")
    is_elsewhere = project and settings.project and project != label(settings.project)
    is_repeat = record.launch.rerun_of or record.launch.compare
    return not (is_elsewhere or is_repeat) and record.wandb.get("rank", 0) == ranks.rank()


def _is_cut_short(record: Record, params: Mapping[str, Any]) -> bool:
    """Say whether `resume="auto"`, with no id, means this trial. It must be the same work."""
    script = _script()
    if record.is_done or not record.wandb.get("auto") or record.launch.script != script:
        return False
    given = naming.lasting(secrets.masked_params(dict(params)))
    if given.keys() <= {RANK_PARAM}:
        return list(record.launch.argv) == (secrets.masked_argv(sys.argv[1:]) if script else [])
    return same(given, naming.lasting(record.starting_params()))


def _runs_here(trial: TrialDir) -> bool:
    record = trial.read()
    return record.status == "running" and bool(liveness.is_alive(record.latest.process))


def _wait_until_free(trial: TrialDir) -> None:
    """A requeued job may start before its last machine's heartbeat has had time to go stale."""
    beat = trial.last_beat()
    if trial.status() == "running" and not _runs_here(trial):
        say(
            f"Trial {trial.id} last ran on another machine. Waiting for up to "
            f"{liveness.STALE_AFTER_S:.0f} s to be sure that it has stopped."
        )
        while trial.status() == "running" and trial.last_beat() == beat:
            time.sleep(1)
