"""Finding what killed writes left behind, without mistaking a write in progress for it.

A script's own `.tmp-weights.pt` looks like a draft, and is not skelly's to delete.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from skelly.base import files
from skelly.folder.checkpoints.records import CheckpointRecord, parse_record
from skelly.folder.journal import Journal
from skelly.folder.liveness import STALE_AFTER_S
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, Status, seconds
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep import media_files
from skelly.upkeep.sizes import stats_under


def of_project(project: ProjectDir) -> list[Path]:
    """List the drafts outside any trial. Only their age says that nobody is writing them."""
    places = (project.path, project.trials)
    folders = [f for f in places if f.is_dir() and files.is_inside(f, project)]
    drafts = [path for f in folders for path in f.iterdir() if files.is_from_aside(path.name)]
    return _unchanged_since(time.time() - STALE_AFTER_S, drafts)


def of_trial(
    trial: TrialDir, record: Record, status: Status, records: list[CheckpointRecord]
) -> list[Path]:
    """List a trial's unrecorded checkpoints and media, then the drafts, which are evidence."""
    if status == "running":
        return []
    # After a trial's end, `reopen` may be writing to it.
    settled = time.time() - STALE_AFTER_S
    if record.ended_at:
        settled = max(settled, seconds(record.ended_at))
    elif not any(journal.is_reopened for journal in trial.journals()):
        settled = float("inf")
    drafts = _unchanged_since(settled, _drafts_under(trial))
    orphans = {path for draft in drafts if (path := _orphan_of(draft, trial, records))}
    return [*sorted(orphans), *_unnamed_media(trial, record, records), *drafts]


def _unnamed_media(trial: TrialDir, record: Record, records: list[CheckpointRecord]) -> list[Path]:
    """While a journal is lost, its media must wait for it to be restored."""
    counted = [*(r.lines for r in records), *(a.kept["lines"] for a in record.attempts if a.kept)]
    known = {Journal(1).name, *(name for lines in counted for name in lines)}
    if not trial.media.is_dir() or not known <= {journal.name for journal in trial.journals()}:
        return []
    return media_files.unnamed(trial, time.time() - STALE_AFTER_S)


def _drafts_under(trial: TrialDir) -> list[Path]:
    drafts = []
    for folder, folders, names in os.walk(trial):
        drafts += [Path(folder, name) for name in (*folders, *names) if files.is_from_aside(name)]
        folders[:] = [name for name in folders if not files.is_from_aside(name)]
    return drafts


def _unchanged_since(moment: float, drafts: list[Path]) -> list[Path]:
    changes = {draft: [status.st_mtime for status in stats_under(draft)] for draft in drafts}
    return sorted(draft for draft, times in changes.items() if times and max(times) <= moment)


def _orphan_of(draft: Path, trial: TrialDir, records: list[CheckpointRecord]) -> Path | None:
    """Return the file of a save or a deletion that was killed halfway, named by a draft record."""
    if draft.parent != trial.records:
        return None
    with contextlib.suppress(OSError, TypeError, ValueError):  # Killed while it was being written.
        record = parse_record(draft)
        path = trial.path / record.path
        is_ours = not record.registered and files.is_inside(path, trial)
        if is_ours and not any(map(record.overlaps, records)) and record.matches(path):
            return path
    return None
