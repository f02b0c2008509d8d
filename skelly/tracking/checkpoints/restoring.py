"""Going on from a checkpoint, and deciding which earlier rows still count."""

from __future__ import annotations

import itertools
import operator
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.history import RowHistory, next_iteration
from skelly.folder.journal import Journal, count_lines, rows_after
from skelly.folder.record import Kept, Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints.saving import CheckpointSaver


def load_latest(trial: TrialDir, state: Any, *, up_to_attempt: int) -> CheckpointRecord | None:
    """Load the newest whole checkpoint into `state`, and return its record."""
    is_function = callable(state) and not hasattr(state, "state_dict")  # A model is callable too.
    if not (isinstance(state, MutableMapping) or is_function):
        raise SkellyError(
            f"restore_checkpoint takes the dict given to save_checkpoint, or a function of the "
            f"path, not a {type(state).__name__}. Try restore_checkpoint({{'model': model}})."
        )
    saved = [r for r in records.read_records(trial) if r.attempt <= up_to_attempt]
    if not saved:
        return None
    record, path = _newest_whole(trial, saved)
    if isinstance(state, MutableMapping):
        from skelly.tracking.checkpoints import torch_files

        torch_files.load_into(state, path)
    else:
        state(path)
    return record


def _newest_whole(trial: TrialDir, saved: list[CheckpointRecord]) -> tuple[CheckpointRecord, Path]:
    newest = trial.path / saved[-1].path
    for record in reversed(saved):
        if path := record.locate(trial, thorough=True):
            if record is not saved[-1]:
                warn(
                    f"{newest} is missing or has changed since iteration {saved[-1].iteration} "
                    f"was saved, so the run goes on from iteration {record.iteration}. The rows "
                    "after that are superseded."
                )
            return record, path
    count = "its one checkpoint" if len(saved) == 1 else f"any of its {len(saved):,} checkpoints"
    raise SkellyError(
        f"Trial {trial.id} cannot go on from {count}: {newest} is missing or has changed"
        f"{', as have the others' if len(saved) > 1 else ''}. Its rows are left as they are. Copy "
        "the checkpoints back, or start a new trial. To train this one again from the start, "
        f"delete {trial.records / 'checkpoint-*.json'}.",
        kind="no_checkpoint",
    )


def go_on_from(saver: CheckpointSaver, restored: CheckpointRecord) -> None:
    """Take over the rows and checkpoints that led to an earlier attempt's checkpoint."""
    trial, own = saver.trial, saver.journal
    if restored.attempt >= own.attempt or own.is_reopened:
        return
    with trial.updating() as record:
        record.attempt(own.attempt).kept = _inheritance(trial, record, restored)
    history = RowHistory.of(trial, record)
    with trial.locked():
        saver.link_best(records.in_history(records.read_records(trial), history), record.monitors)
    earlier = {j: lines for j, lines in history.journals.items() if lines and not j.is_reopened}
    saver.rows.next_iteration = next_iteration(trial, earlier)


def everything_in(trial: TrialDir, history: RowHistory) -> Kept:
    """Return what an attempt inherits if it goes on from the very end of the one before."""
    lines = {
        journal.name: count_lines(trial.journal(journal))[0] if limit is None else limit
        for journal, limit in history.journals.items()
    }
    saved = records.in_history(records.read_records(trial), history)
    return {"lines": lines, "checkpoints": [each.name for each in saved]}


def _inheritance(trial: TrialDir, record: Record, restored: CheckpointRecord) -> Kept:
    """Return the rows and checkpoints that led up to a checkpoint."""
    lines = dict(restored.lines)
    for journal in trial.journals():
        if journal.attempt == restored.attempt:
            before = lines.get(journal.name, 0)
            lines[journal.name] = before + _late_rows(trial, journal, before, restored.iteration)
    inherited = record.attempt(restored.attempt).kept
    own = [
        each.name
        for each in records.read_records(trial)
        if each.attempt == restored.attempt and each.number <= restored.number
    ]
    return {"lines": lines, "checkpoints": [*(inherited["checkpoints"] if inherited else ()), *own]}


def _late_rows(trial: TrialDir, journal: Journal, after: int, iteration: int) -> int:
    """Count the rows after a save that the resumed loop will not log again."""
    rows = rows_after(trial.journal(journal), after)
    is_kept = operator.le if journal.is_reopened else operator.eq
    late = itertools.takewhile(lambda row: row and is_kept(row["iteration"], iteration), rows)
    return sum(1 for _ in late)
