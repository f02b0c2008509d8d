"""Going on from a checkpoint, and deciding which earlier rows still count."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from skelly.base.messages import warn
from skelly.base.values import same
from skelly.errors import SkellyError
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.forks import Fork
from skelly.folder.history import RowHistory, next_iteration
from skelly.folder.identity import SEEDS
from skelly.folder.journal import Journal, count_lines, rows_after
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Kept, Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints.changes import Changes, changes_between, warn_if_unseen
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
    if isinstance(state, MutableMapping) and "torch" in sys.modules:
        from skelly.tracking.checkpoints import as_built

        as_built.note(state)
    if not saved:
        return None
    record, path = _newest_whole(trial, saved)
    stored = trial.read()
    load(state, path, changes_between(stored.params_at(record.attempt), stored.params))
    return record


def load_parents(trial: TrialDir, state: Any, *, is_owner: bool) -> int | None:
    """In a fork, load the parent's checkpoint and return its iteration."""
    record = trial.read()
    if record.fork is None:
        return None
    from skelly.tracking.forking import ForkPoint

    point = ForkPoint(ProjectDir.of(trial), Fork(record.fork))
    old = point.fork.lineage[-1].params
    # The parent's generators would make every seed the same run.
    is_reseeded = any(not same(old.get(name), record.params.get(name)) for name in SEEDS)
    path = point.checkpoint(trial, thorough=True)
    load(state, path, changes_between(old, record.params), with_generators=not is_reseeded)
    if is_owner and not point.fork.restored:
        with trial.updating() as record:
            record.fork = point.fork.raw | {"restored": True}
    return point.origin.iteration


def load(state: Any, path: Path, changes: Changes, *, with_generators: bool = True) -> None:
    """Load a checkpoint into the script's dict, or hand it to the script's function.

    Args:
        changes: How the trial's parameters differ from those that it was saved under.
    """
    if isinstance(state, MutableMapping):
        from skelly.tracking.checkpoints import torch_files

        torch_files.load_into(state, path, changes, with_generators=with_generators)
    else:
        state(path)
        warn_if_unseen(changes)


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
