"""Keeping `best.ckpt` the best checkpoint, also when a correction changes which that is."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.trial_dir import TrialDir


def due(
    trial: TrialDir, current: list[CheckpointRecord], monitors: Mapping[str, Mode]
) -> CheckpointRecord | None:
    """Return what `best.ckpt` should hold.

    A correction can put first a file that its script wrote over long ago. The next in line is due.
    """
    best = records.due_at_best(current, monitors)
    if best is None or not trial.corrections():
        return best
    ranking = records.ranked(current, *next(iter(monitors.items())))
    return next((record for record in ranking if record.locate(trial)), None)


def point_at(trial: TrialDir, best: CheckpointRecord, *, may_be_users: bool = True) -> bool:
    """Make `best.ckpt` hold a checkpoint, and say whether its weights were there to be linked."""
    link = trial.best_checkpoint
    if not (source := best.locate(trial)):
        return False
    if source != link and not records.is_linked(source, link):
        if may_be_users:
            _spare_if_saved_by_hand(trial)
        _put(source, link, may_link=not best.registered)
    return True


def share_weights(trial: TrialDir) -> None:
    """Make a `best.ckpt` that is a copy of one of skelly's checkpoints a link to it again."""
    link = trial.best_checkpoint
    for record in records.sort_out_records(trial)[0]:
        home = record.home(trial)
        if record.registered or not record.monitor or not record.has_size_of(link):
            continue
        is_ours = files.is_inside(home, trial) and record.files_at(link) == records.files_of(link)
        if is_ours and record.matches(link, thorough=True) and record.matches(home):
            with trial.locked():
                if record.matches(link, thorough=True):  # A save may have come between.
                    point_at(trial, record, may_be_users=False)
            return


def _put(source: Path, target: Path, *, may_link: bool) -> None:
    """Make `target` hold a file or folder, which appears whole."""
    with files.replacing(target) as draft:
        records.link_or_copy(source, draft, may_link=may_link)
        for file in records.files_of(draft) if draft.is_dir() else ():
            files.sync(file)


def follow_corrections(trial: TrialDir) -> CheckpointRecord | None:
    """Bring `best.ckpt` up to date with the corrected values, and return what it then holds."""
    link = trial.best_checkpoint
    with trial.locked():
        monitors, current = trial.read().monitors, records.current_records(trial)
        if not monitors or any(record.is_named_best for record in current):
            return None
        best = due(trial, current, monitors)
        if best and best.matches(link):
            return best
        held = [record for record in current if record.monitor and record.matches(link)]
        # No weights are lost to a correction, which the next one may take back.
        for record in held:
            if not record.matches(record.home(trial)):
                aside = trial.path / records.set_aside_path(record.path, record.sha256)
                if not files.is_inside(aside, trial):
                    return None
                aside.parent.mkdir(parents=True, exist_ok=True)
                _put(link, aside, may_link=True)
        if best:
            point_at(trial, best)
        elif held:
            files.discard(link)
        return best


def _spare_if_saved_by_hand(trial: TrialDir) -> None:
    link = trial.best_checkpoint
    if link.exists() and not any(
        r.monitor and r.matches(link) for r in records.read_records(trial)
    ):
        spared = link.rename(trial.spared_best())
        warn(f"With monitor=, skelly keeps {link.name} itself. Yours is now {spared}.")
