"""Freeing the checkpoints that nothing needs, and what killed writes left."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from skelly.base import files
from skelly.errors import SkellyError, warn
from skelly.folder.checkpoint_records import CheckpointRecord, delete_checkpoints
from skelly.folder.names import RECORDS, TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Status, UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index.index import OnProgress
from skelly.index.ingest import stamp_of
from skelly.index.queries import Reader
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.project import Project
from skelly.upkeep import keeping, leftovers
from skelly.upkeep.check_checkpoints import sort_out_records

_Ranked = tuple[Status, set[int] | None]


@dataclass
class TrialGarbage:
    """What may go from one trial, so long as its `stamp` and `records` stay as they were.

    Attributes:
        spared_because: Why none of its checkpoints were considered, if so.
    """

    dir: Path
    stamp: str = ""
    records: list[CheckpointRecord] = field(default_factory=list)
    doomed: list[CheckpointRecord] = field(default_factory=list)
    leftovers: list[Path] = field(default_factory=list)
    spared_because: str | None = None

    @property
    def checkpoints(self) -> list[Path]:
        """The files and folders of the doomed checkpoints."""
        return list(dict.fromkeys(record.home(TrialDir(self.dir)) for record in self.doomed))


@dataclass
class Garbage:
    """What may go from a project, and the metrics whose best stays beside each monitor's."""

    goals: list[keeping.Goal]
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

    def rank(reader: Reader) -> tuple[list[keeping.Goal], dict[Path, _Ranked]]:
        table = TrialTable(reader)
        chosen = table.select(where)
        goals = keeping.ranking_goals(table, chosen, metric, mode) if chosen else []
        bests = {}
        for trial in chosen:
            trial_dir = project.path / TRIALS / trial.id
            bests[trial_dir] = trial.status, keeping.best_iterations(table, trial_dir, trial, goals)
        return goals, bests

    # Taken before the ranking, so that a trial which logs more meanwhile is noticed.
    stamps = _stamps(project.path)
    goals, bests = project.index.read(rank)
    trials = []
    # Hashing is slow, so it waits until the index has been let go.
    for trial_dir, (status, iterations) in bests.items():
        garbage = TrialGarbage(trial_dir, stamps.get(trial_dir, ""))
        try:
            if status == "running":
                raise keeping.CannotTell("it is running")
            _fill(garbage, project.path, iterations)
        except (keeping.CannotTell, OSError, UnreadableTrial) as reason:
            garbage.spared_because = str(reason)
        trials.append(garbage)
        on_progress(len(trials), len(bests))
    return Garbage(goals, trials, leftovers.of_project(project.path) if where is None else [])


def _stamps(project: Path) -> dict[Path, str]:
    stamps = {}
    for trial_id in ProjectDir(project).trial_ids():
        trial_dir = project / TRIALS / trial_id
        try:
            stamps[trial_dir] = stamp_of(trial_dir)
        except OSError:  # The index reports it, and leaves it out.
            continue
    return stamps


def _fill(garbage: TrialGarbage, project: Path, iterations: set[int] | None) -> None:
    trial_dir = garbage.dir
    if not all(files.is_inside(path, project) for path in (trial_dir, trial_dir / RECORDS)):
        raise keeping.CannotTell("it is a link out of the project")
    trial, status = TrialDir(trial_dir).read_with_status()
    records, damaged = sort_out_records(trial_dir)
    garbage.records = records
    if damaged:
        raise keeping.CannotTell("a checkpoint record is damaged; see `skelly check`")
    garbage.leftovers = leftovers.of_trial(trial_dir, trial, status, records)
    if len(records) < 2:
        return
    kept = {record.name for record in keeping.must_stay(trial_dir, trial, records, iterations)}
    # A file that is no longer what was saved is somebody's own work.
    homes = {record.name: record.home(TrialDir(trial_dir)) for record in records}
    unneeded = {
        homes[record.name]
        for record in records
        if record.name not in kept
        and files.is_inside(homes[record.name], trial_dir)
        and record.matches(homes[record.name])
    }
    staying = {home for name, home in homes.items() if name in kept or home not in unneeded}
    around = {folder for home in staying for folder in (home, *home.parents)}
    garbage.doomed = [
        record
        for record in records
        if homes[record.name] not in around and staying.isdisjoint(homes[record.name].parents)
    ]


def collect(garbage: Garbage, on_progress: OnProgress = lambda *_: None) -> list[Path]:
    """Delete what was found, except in trials that have changed since. Return what was spared."""
    spared = []
    try:
        for done, trial in enumerate(garbage.trials):
            on_progress(done, len(garbage.trials))
            if (trial.doomed or trial.leftovers) and not _collect_trial(trial):
                warn(f"Trial {trial.dir.name} changed meanwhile, so it is left alone.")
                spared += [*trial.checkpoints, *trial.leftovers]
        for path in garbage.leftovers:
            files.remove(path)
    except OSError as error:
        raise SkellyError(
            f"Cannot delete {error.filename}: {error.strerror}. Mend that and run it again."
        ) from None
    return spared


def _collect_trial(garbage: TrialGarbage) -> bool:
    if not garbage.dir.exists():
        return False
    # A resume needs this lock to begin.
    with TrialDir(garbage.dir).locked():
        records, _ = sort_out_records(garbage.dir)
        names = [[record.name for record in group] for group in (records, garbage.records)]
        if stamp_of(garbage.dir) != garbage.stamp or names[0] != names[1]:
            return False
        for path in garbage.leftovers:
            files.remove(path)
        delete_checkpoints(TrialDir(garbage.dir), garbage.doomed, records)
    return True
