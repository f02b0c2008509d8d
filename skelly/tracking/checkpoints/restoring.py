"""Going on from a checkpoint, and deciding which earlier rows still count."""

from __future__ import annotations

import itertools
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from skelly.errors import SkellyError, warn
from skelly.folder import checkpoint_records as records
from skelly.folder.checkpoint_records import CheckpointRecord
from skelly.folder.journal import Journal, rows_after
from skelly.folder.names import RECORDS
from skelly.folder.record import Kept, Record
from skelly.folder.trial_dir import TrialDir


def load_latest(trial_dir: Path, state: Any, *, up_to_attempt: int) -> CheckpointRecord | None:
    """Load the newest whole checkpoint into `state`, and return its record."""
    if not (isinstance(state, MutableMapping) or (callable(state) and not _is_model(state))):
        raise SkellyError(
            f"restore_checkpoint takes the dict given to save_checkpoint, or a function of the "
            f"path, not a {type(state).__name__}. Try restore_checkpoint({{'model': model}})."
        )
    saved = [r for r in records.read_records(TrialDir(trial_dir)) if r.attempt <= up_to_attempt]
    if not saved:
        return None
    record, path = _newest_whole(trial_dir, saved)
    if isinstance(state, MutableMapping):
        from skelly.tracking.checkpoints import torch_files

        torch_files.load_into(state, path)
    else:
        state(path)
    return record


def _newest_whole(trial_dir: Path, saved: list[CheckpointRecord]) -> tuple[CheckpointRecord, Path]:
    newest = trial_dir / saved[-1].path
    for record in reversed(saved):
        if path := record.locate(TrialDir(trial_dir), thorough=True):
            if record is not saved[-1]:
                warn(
                    f"{newest} is missing or has changed since iteration {saved[-1].iteration} "
                    f"was saved, so the run goes on from iteration {record.iteration}. The rows "
                    "after that are superseded."
                )
            return record, path
    count = "its one checkpoint" if len(saved) == 1 else f"any of its {len(saved):,} checkpoints"
    raise SkellyError(
        f"Trial {trial_dir.name} cannot go on from {count}: {newest} is missing or has changed"
        f"{', as have the others' if len(saved) > 1 else ''}. Its rows are left as they are. Copy "
        "the checkpoints back, or start a new trial. To train this one again from the start, "
        f"delete {trial_dir / RECORDS / 'checkpoint-*.json'}."
    )


def _is_model(value: Any) -> bool:
    return hasattr(value, "state_dict")


def inheritance(trial_dir: Path, trial: Record, restored: CheckpointRecord) -> Kept:
    """Return the rows and checkpoints that led up to a checkpoint."""
    lines = dict(restored.lines)
    for journal in TrialDir(trial_dir).journals():
        if journal.attempt == restored.attempt:
            before = lines.get(journal.name, 0)
            lines[journal.name] = before + _late_rows(
                trial_dir, journal, before, restored.iteration
            )
    inherited = trial.attempt(restored.attempt).kept
    own = [
        record.name
        for record in records.read_records(TrialDir(trial_dir))
        if record.attempt == restored.attempt and record.number <= restored.number
    ]
    return {"lines": lines, "checkpoints": [*(inherited["checkpoints"] if inherited else ()), *own]}


def _late_rows(trial_dir: Path, journal: Journal, after: int, iteration: int) -> int:
    """Count the rows after a save that the resumed loop will not log again."""
    rows = rows_after(trial_dir / journal.name, after)
    if journal.is_reopened:
        late = itertools.takewhile(lambda row: row and row["iteration"] <= iteration, rows)
    else:
        late = itertools.takewhile(lambda row: row and row["iteration"] == iteration, rows)
    return sum(1 for _ in late)
