"""Finding what killed writes left behind, without mistaking a write in progress for it."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from skelly.base import files
from skelly.folder.checkpoint_records import CheckpointRecord, parse_record
from skelly.folder.liveness import STALE_AFTER_S
from skelly.folder.names import RECORDS, TRIALS
from skelly.folder.record import Record, Status, seconds
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep.sizes import stats_under

# Exactly what `files.aside` makes: a script's own `.tmp-weights.pt` is not ours to delete.
_DRAFT = re.compile(r"\.tmp-[0-9a-f]{12}(\..*)?")


def of_project(project: Path) -> list[Path]:
    """List the drafts outside any trial. Only their age says that nobody is writing them."""
    places = (project, project / TRIALS)
    folders = [f for f in places if f.is_dir() and files.is_inside(f, project)]
    drafts = [path for f in folders for path in f.iterdir() if _DRAFT.fullmatch(path.name)]
    return _unchanged_since(time.time() - STALE_AFTER_S, drafts)


def of_trial(
    trial_dir: Path, trial: Record, status: Status, records: list[CheckpointRecord]
) -> list[Path]:
    """List a trial's unrecorded checkpoints, then the drafts, which are the evidence for them."""
    if status == "running":
        return []
    # After a trial's end, `reopen` may be writing to it.
    settled = time.time() - STALE_AFTER_S
    if trial.ended_at:
        settled = max(settled, seconds(trial.ended_at))
    elif not any(journal.is_reopened for journal in TrialDir(trial_dir).journals()):
        settled = float("inf")
    drafts = _unchanged_since(settled, _drafts_under(trial_dir))
    orphans = {path for draft in drafts if (path := _orphan_of(draft, trial_dir, records))}
    return [*sorted(orphans), *drafts]


def _drafts_under(trial_dir: Path) -> list[Path]:
    drafts = []
    for folder, folders, names in os.walk(trial_dir):
        drafts += [Path(folder, name) for name in (*folders, *names) if _DRAFT.fullmatch(name)]
        folders[:] = [name for name in folders if not _DRAFT.fullmatch(name)]
    return drafts


def _unchanged_since(moment: float, drafts: list[Path]) -> list[Path]:
    changes = {draft: [status.st_mtime for status in stats_under(draft)] for draft in drafts}
    return sorted(draft for draft, times in changes.items() if times and max(times) <= moment)


def _orphan_of(draft: Path, trial_dir: Path, records: list[CheckpointRecord]) -> Path | None:
    """Return the file of a save or a deletion that was killed halfway, named by a draft record."""
    if draft.parent != trial_dir / RECORDS:
        return None
    with contextlib.suppress(OSError, TypeError, ValueError):  # Killed while it was being written.
        record = parse_record(draft)
        path = trial_dir / record.path
        is_ours = not record.registered and files.is_inside(path, trial_dir)
        if is_ours and not any(map(record.overlaps, records)) and record.matches(path):
            return path
    return None
