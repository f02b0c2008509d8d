"""Freeing the checkpoints that nothing needs, and what killed writes left."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.errors import SkellyError
from skelly.folder.checkpoints import retention
from skelly.folder.checkpoints.records import CheckpointRecord, sort_out_records
from skelly.folder.checkpoints.retention import CannotTell
from skelly.folder.forks import held_checkpoint
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Status, UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index.index import OnProgress
from skelly.index.queries import TrialEntry
from skelly.index.stamps import stamp_of
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.upkeep import leftovers

_Goal = tuple[str, Mode]
_Ranked = tuple[str, Status, set[int] | None]


@dataclass
class TrialGarbage:
    """What may go from one trial, so long as its `stamp` and `records` stay as they were.

    Attributes:
        spared_because: Why none of its checkpoints were considered, if so.
    """

    dir: TrialDir
    stamp: str = ""
    records: list[CheckpointRecord] = field(default_factory=list)
    doomed: list[CheckpointRecord] = field(default_factory=list)
    leftovers: list[Path] = field(default_factory=list)
    spared_because: str | None = None

    @property
    def checkpoints(self) -> list[Path]:
        """The files and folders of the doomed checkpoints."""
        return list(dict.fromkeys(record.home(self.dir) for record in self.doomed))


@dataclass
class Garbage:
    """What may go from a project, and the metrics whose best stays beside each monitor's."""

    goals: list[_Goal]
    trials: list[TrialGarbage]
    leftovers: list[Path]

    @property
    def paths(self) -> list[Path]:
        """Everything that would be deleted."""
        in_trials = (path for t in self.trials for path in (*t.checkpoints, *t.leftovers))
        return [*in_trials, *self.leftovers]


def find_garbage(
    project: Project,
    where: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Garbage:
    """Work out what can go, and delete nothing."""

    def rank(view: View) -> tuple[list[_Goal], list[_Ranked]]:
        chosen = view.where(where, metric, mode, may_search=False)
        goals = _ranking_goals(chosen, metric, mode) if chosen.trials else []
        return goals, [(t.id, t.status, _best_iterations(chosen, t, goals)) for t in chosen.trials]

    folder = ProjectDir(project)
    # Taken before the ranking, so that a trial which logs more meanwhile is noticed.
    stamps = _stamps(folder)
    goals, ranked = View.read(project.index, rank)
    trials = []
    # Hashing is slow, so it waits until the index has been let go.
    for trial_id, status, iterations in ranked:
        garbage = TrialGarbage(folder.trial(trial_id), stamps.get(trial_id, ""))
        try:
            if status == "running":
                raise CannotTell("it is running")
            _fill(garbage, folder, iterations)
        except (CannotTell, OSError, UnreadableTrial) as reason:
            garbage.spared_because = str(reason)
        trials.append(garbage)
        on_progress(len(trials), len(ranked))
    return Garbage(goals, trials, leftovers.of_project(folder) if where is None else [])


def _stamps(project: ProjectDir) -> dict[str, str]:
    stamps = {}
    for trial_id in project.trial_ids():
        with contextlib.suppress(OSError):  # The index reports it, and leaves it out.
            stamps[trial_id] = stamp_of(project.trial(trial_id))
    return stamps


def _ranking_goals(chosen: View, metric: str | None, mode: str | None) -> list[_Goal]:
    """Return what a report would rank by, for the chosen trials and for the whole project."""
    goals = []
    is_asked = metric is not None or mode is not None
    for view in [chosen] if is_asked else [chosen, chosen.whole]:
        is_named = is_asked or (view.defaults.metric is not None and bool(view.trials))
        with contextlib.nullcontext() if is_named else contextlib.suppress(SkellyError):
            name, _ = view.choose_metric(metric)
            goals.append((name, view.choose_mode(name, mode)[0]))
    # The report names the checkpoint at which this other metric is best.
    if (at := chosen.defaults.at) and at in chosen.metric_names:
        goals.append((at, chosen.whole.choose_mode(at, None)[0]))
    return list(dict.fromkeys(goals))


def _best_iterations(view: View, trial: TrialEntry, goals: list[_Goal]) -> set[int] | None:
    """Return where each metric is best and where it is best saved; nothing if none is saved.

    None means that iterations do not tell, as rows and checkpoints are counted differently.
    """
    iterations = set()
    for metric, mode in {*goals, *trial.monitors.items()}:
        summary = view.summaries(metric).get(trial.id)
        if summary and (best := summary.best(mode)):
            attribution = view.attribution(trial.id, metric)
            if attribution.is_numbered_otherwise():
                return None
            if saved := attribution.best_saved(1 if mode == "min" else -1):
                iterations |= {best.iteration, saved[0].iteration}
    return iterations


def _fill(garbage: TrialGarbage, project: ProjectDir, iterations: set[int] | None) -> None:
    trial = garbage.dir
    if not all(files.is_inside(path, project) for path in (trial.path, trial.records)):
        raise CannotTell("it is a link out of the project")
    record, status = trial.read_with_status()
    garbage.records, damaged = sort_out_records(trial)
    if damaged:
        raise CannotTell("a checkpoint record is damaged; see `skelly check`")
    garbage.leftovers = leftovers.of_trial(trial, record, status, garbage.records)
    if (held := held_checkpoint(trial)).exists() and record.is_done:
        own = (each.locate(trial, thorough=True) for each in reversed(garbage.records))
        garbage.leftovers += [held] * any(own)
    if len(garbage.records) < 2:
        return
    if iterations is None:
        raise CannotTell("its rows and its checkpoints are counted differently")
    garbage.doomed = retention.collectable(trial, record, garbage.records, iterations)


def collect(garbage: Garbage, on_progress: OnProgress = lambda *_: None) -> list[Path]:
    """Delete what was found, except in trials that have changed since. Return what was spared."""
    spared = []
    try:
        for done, trial in enumerate(garbage.trials):
            on_progress(done, len(garbage.trials))
            if (trial.doomed or trial.leftovers) and not _collect_trial(trial):
                warn(f"Trial {trial.dir.id} changed meanwhile, so it is left alone.")
                spared += [*trial.checkpoints, *trial.leftovers]
        for path in garbage.leftovers:
            files.remove(path)
    except OSError as error:
        raise SkellyError(
            f"Cannot delete {error.filename}: {error.strerror}. Mend that and run it again.",
            kind="io",
        ) from None
    return spared


def _collect_trial(garbage: TrialGarbage) -> bool:
    if not garbage.dir.path.exists():
        return False
    # A resume needs this lock to begin.
    with garbage.dir.locked():
        records, _ = sort_out_records(garbage.dir)
        names = [[record.name for record in group] for group in (records, garbage.records)]
        if stamp_of(garbage.dir) != garbage.stamp or names[0] != names[1]:
            return False
        for path in garbage.leftovers:
            files.remove(path)
        retention.delete(garbage.dir, garbage.doomed, records)
    return True
