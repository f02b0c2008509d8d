"""Choosing trials, then relabelling or removing them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from skelly.base import files, secrets
from skelly.errors import SkellyError, warn
from skelly.folder import liveness
from skelly.folder.names import HEARTBEAT, TRIAL_FILE, TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.references import resolve
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.catalog import list_trials
from skelly.postprocess.project import Project


def choose(project: Project, references: Sequence[str], where: str | None) -> list[Path]:
    """Return the folders of the trials named, unreadable ones too, or of those that match."""
    if where is not None:
        ids = [trial.id for trial in list_trials(project.index, where)]
    else:
        folder = ProjectDir(project)
        started = {trial_id: record.name for trial_id, record in folder.records().items()}
        ids = [
            resolve(folder, word, best=lambda: project.best().trial_id, started=started).id
            for word in references
        ]
    return [project.path / TRIALS / trial_id for trial_id in dict.fromkeys(ids)]


def describe(trial_dir: Path) -> tuple[str | None, str]:
    """Return a trial's name and status. Without a record, a fresh heartbeat means running."""
    try:
        record, status = TrialDir(trial_dir).read_with_status()
    except UnreadableTrial:
        with contextlib.suppress(OSError, ValueError):
            beat = float((trial_dir / HEARTBEAT).read_bytes())
            if time.time() - beat < liveness.STALE_AFTER_S:
                return None, "running"
        return None, "unreadable"
    return record.name, status


def refuse_unless_removable(trial_dir: Path) -> None:
    """Raise for a trial that is running, or that lies outside its project."""
    if not files.is_inside(trial_dir.parent, trial_dir.parents[1]):
        raise SkellyError(
            f"{trial_dir.parent} is a link out of the project, and nothing is deleted through "
            "one. Name the project that really holds the trials."
        )
    if describe(trial_dir)[1] == "running":
        raise SkellyError(
            f"Trial {trial_dir.name} is running, so it cannot be removed. Stop it first, or leave "
            "it out with --where \"status != 'running'\". If its process cannot be seen, it counts "
            f"as dead {liveness.STALE_AFTER_S:.0f} s after its last heartbeat."
        )


def remove_trial(trial_dir: Path) -> None:
    """Hide a trial with one rename, then delete it. Of a linked trial only the link goes."""
    hidden = files.aside(trial_dir)
    try:
        with TrialDir(trial_dir).locked():  # A resume needs this lock to begin.
            refuse_unless_removable(trial_dir)
            trial_dir.rename(hidden)
    except OSError as error:
        raise SkellyError(
            f"Cannot remove {trial_dir}: {error.strerror}. The trial is as it was."
        ) from None
    files.sync(trial_dir.parent)
    try:
        files.remove(hidden)
    except OSError as error:
        raise SkellyError(
            f"Trial {trial_dir.name} has left the project, but some of its files remain in "
            f"{hidden}: {error.strerror}. Mend that and delete the folder."
        ) from None


def relabel(trial_dir: Path, add: Sequence[str], remove: Sequence[str], name: str | None) -> Record:
    """Change a trial's tags, and its name unless that is None. An empty name clears it."""
    try:
        with TrialDir(trial_dir).updating() as record:
            tags = dict.fromkeys([*record.tags, *map(_masked, add)])
            record.tags = [tag for tag in tags if tag not in remove]
            if name is not None:
                record.name = _masked(name) or None
    except OSError as error:
        raise SkellyError(
            f"Cannot change {trial_dir / TRIAL_FILE}: {error.strerror}. It is as it was."
        ) from None
    return record


def _masked(label: str) -> str:
    if (masked := secrets.scrub(label)) != label:
        warn(f"A tag or name held what looks like a secret, and is recorded as {masked!r}.")
    return masked


@contextlib.contextmanager
def keeping_database_in_step(project: Project) -> Iterator[None]:
    """Update `skelly.db` after the block, even one that got only halfway."""
    try:
        yield
    finally:
        try:
            project.index.refresh()
        except SkellyError as error:
            warn(str(error))
