"""Choosing the trial that stands for a point, so that no two processes make one each."""

from __future__ import annotations

import contextlib
import os

from skelly.base import files
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Status, UnreadableTrial, new_trial_id, timestamp
from skelly.sweep.work import Work


def status_of(project: ProjectDir, trial_id: str) -> Status | None:
    """Return a trial's status, or None if it has not been created or cannot be read."""
    try:
        return project.trial(trial_id).status()
    except UnreadableTrial:
        return None


def trial_for(project: ProjectDir, work: Work) -> str:
    """Return the id of the trial that did this work, is doing it, can go on with it, or will."""
    statuses = {trial_id: status_of(project, trial_id) for trial_id in work.existing}
    for wanted in (DONE, ("running",), ("interrupted", "dead", "failed")):
        if found := [trial_id for trial_id, status in statuses.items() if status in wanted]:
            return max(found)
    # A killed driver's job may be queued, or starting, with no trial to show for it yet.
    note = project.sweeps / "points" / work.key
    note.parent.mkdir(parents=True, exist_ok=True)
    fresh = new_trial_id(timestamp())
    with contextlib.suppress(FileExistsError), open(note, "x", encoding="ascii") as file:
        file.write(fresh)
    reserved = note.read_text(encoding="ascii", errors="replace")
    if not _is_usable(project, reserved, work):
        with files.replacing(note) as draft:
            draft.write_text(reserved := fresh, encoding="ascii")
    return reserved


def _is_usable(project: ProjectDir, trial_id: str, work: Work) -> bool:
    """A reserved trial is no use once it is damaged, or has other parameters or unwanted code."""
    if not trial_id.replace("-", "").isalnum():
        return False
    trial = project.trial(trial_id)
    try:
        record = trial.read()
    except UnreadableTrial:
        return not os.path.exists(trial)
    if any(attempt.changed_params for attempt in record.attempts):
        return False
    return work.accepts is None or work.accepts(trial, record)
