"""Going on from a checkpoint, and deciding which earlier rows still count."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from skelly.base.extras import needing_torch
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.forks import Fork
from skelly.folder.history import RowHistory, next_iteration
from skelly.folder.identity import same_seeds
from skelly.folder.journal import Journal, count_lines, is_only_media, rows_after
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Kept, Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints.saving import CheckpointSaver
from skelly.tracking.param_changes import Changes, changes_between, warn_if_unseen
from skelly.tracking.process import groups

if TYPE_CHECKING:
    from skelly.tracking.checkpoints.loading import Together

_T = TypeVar("_T")


class Source(NamedTuple):
    """A checkpoint of either kind that is to be restored.

    Attributes:
        changes: How the trial's parameters differ from those that it was saved under.
        generators: Where ranks other than 0 kept theirs beside it. None if none are to be restored.
        record: The trial's own record of it. None for that of a fork's parent.
    """

    path: Path
    iteration: int
    changes: Changes
    generators: Path | None
    record: CheckpointRecord | None = None


def restore(
    state: Any,
    place: Callable[[], tuple[TrialDir, int]],
    rank: int,
    newest: tuple[int, int] | None = None,
) -> Source | None:
    """Load the trial's newest whole checkpoint into `state`, or else that of a fork's parent.

    Args:
        place: Returns the trial, and the last attempt whose checkpoints count. With sharded state
            only rank 0 calls it, and chooses for all ranks.
        rank: Whose random generators this process is to get.
        newest: The `order` of the last checkpoint that counts, in a trial that goes on saving.
    """
    is_function = callable(state) and not hasattr(state, "state_dict")  # A model is callable too.
    if not (isinstance(state, MutableMapping) or is_function):
        raise SkellyError(
            f"restore_checkpoint takes the dict given to save_checkpoint, or a function of the "
            f"path, not a {type(state).__name__}. Try restore_checkpoint({{'model': model}})."
        )
    if not is_function and "torch" in sys.modules:
        from skelly.tracking.checkpoints import as_built

        as_built.note(state)
    together = None if is_function else _if_sharded(state)
    with together.meeting.attending() if together else contextlib.nullcontext():
        if (source := _choose(place, together, newest)) is None:
            return None
        if is_function:
            state(source.path)
            warn_if_unseen(source.changes)
        else:
            with needing_torch("Restoring a checkpoint into a dict"):
                from skelly.tracking.checkpoints.loading import load_into

            load_into(
                state,
                source.path,
                source.changes,
                source.generators,
                rank,
                together,
                is_parents=source.record is None,
            )
    return source


def _if_sharded(state: MutableMapping[str, Any]) -> Together | None:
    c10d = sys.modules.get(groups.MODULE)
    if c10d is None or not c10d.is_initialized():  # Even a group of one can have DTensors.
        return None
    from skelly.tracking.checkpoints.loading import Together

    return Together.for_state(state)


def _choose(
    place: Callable[[], tuple[TrialDir, int]],
    together: Together | None,
    newest: tuple[int, int] | None,
) -> Source | None:
    def for_all(find: Callable[[], _T]) -> _T:
        return together.meeting.from_first(find) if together else find()

    def candidates() -> tuple[TrialDir, list[CheckpointRecord]]:
        trial, last_attempt = place()
        saved = [r for r in records.read_records(trial) if r.attempt <= last_attempt]
        return trial, [r for r in saved if newest is None or r.order <= newest]

    def locate(record: CheckpointRecord) -> Path | None:
        return together.locate(trial, record) if together else record.locate(trial, thorough=True)

    trial, saved = for_all(candidates)
    if not saved:
        return for_all(lambda: _of_parent(trial))
    record, path = _newest_whole(trial, saved, locate)
    stored = for_all(trial.read)
    changes = changes_between(stored.params_at(record.attempt), stored.params)
    generators = trial.generators(record.attempt, record.iteration)
    return Source(path, record.iteration, changes, generators, record)


def _of_parent(trial: TrialDir) -> Source | None:
    record = trial.read()
    if record.fork is None:
        return None
    from skelly.tracking.forking import ForkPoint

    point = ForkPoint(ProjectDir.of(trial), Fork(record.fork))
    old, iteration = point.fork.lineage[-1].params, point.origin.iteration
    # The parent's generators would make every seed the same run.
    is_reseeded = not same_seeds(old, record.params)
    path = point.checkpoint(trial, thorough=True)
    generators = None if is_reseeded else point.generators(trial)
    return Source(path, iteration, changes_between(old, record.params), generators)


def go_on_from_parent(trial: TrialDir) -> None:
    """Record that a fork has restored, which gives it its parent."""
    if (fork := Fork.of(trial.read())) is not None and not fork.restored:
        with trial.updating() as record:
            record.fork = fork.raw | {"restored": True}


def _newest_whole(
    trial: TrialDir,
    saved: list[CheckpointRecord],
    locate: Callable[[CheckpointRecord], Path | None],
) -> tuple[CheckpointRecord, Path]:
    newest = trial.path / saved[-1].path
    for record in reversed(saved):
        if path := locate(record):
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
    if restored.attempt >= own.attempt:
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
        journal.name: limit or (1 if journal.is_held else count_lines(trial.journal(journal))[0])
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
    saved = records.read_records(trial)
    own = [r.name for r in saved if r.attempt == restored.attempt and r.order <= restored.order]
    return {
        "lines": lines,
        "checkpoints": [*(inherited["checkpoints"] if inherited else ()), *own],
        "restored": restored.iteration,
        "given_up": max((r.iteration for r in saved if r.order > restored.order), default=None),
    }


def _late_rows(trial: TrialDir, journal: Journal, after: int, iteration: int) -> int:
    """Count the rows after a save that the resumed loop will not log again."""
    rows = rows_after(trial.journal(journal), after)
    is_kept = operator.le if journal.is_reopened else operator.eq
    late = 0
    for count, row in enumerate(rows, 1):
        if row and is_only_media(row):  # They may be counted another way, such as by epochs.
            late = count if row["iteration"] <= iteration else late
        elif row and is_kept(row["iteration"], iteration):
            late = count
        else:
            break
    return late
