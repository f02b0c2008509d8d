"""Deciding which of a trial's checkpoints must stay. In doubt, all of them do."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from pathlib import Path

from skelly.base.metric_names import Mode
from skelly.errors import SkellyError
from skelly.folder.checkpoint_records import CheckpointRecord, best_record, digest, in_history
from skelly.folder.history import History
from skelly.folder.names import BEST_CHECKPOINT
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import TrialEntry
from skelly.postprocess.attribution import Attribution
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.selection import choose_metric, choose_mode

Goal = tuple[str, Mode]


class CannotTell(Exception):
    """Why all of a trial's checkpoints stay."""


def ranking_goals(
    table: TrialTable, chosen: list[TrialEntry], metric: str | None, mode: str | None
) -> list[Goal]:
    """Return what a report would rank by, for the chosen trials and for the whole project."""
    goals = []
    is_asked = metric is not None or mode is not None
    for trials in [chosen] if is_asked else [chosen, table.trials]:
        with contextlib.nullcontext() if is_asked else contextlib.suppress(SkellyError):
            name, _ = choose_metric(table, trials, metric)
            goals.append((name, choose_mode(table.trials, trials, name, mode)[0]))
    return list(dict.fromkeys(goals))


def best_iterations(
    table: TrialTable, trial_dir: Path, trial: TrialEntry, goals: Iterable[Goal]
) -> set[int] | None:
    """Return where each metric is best and where it is best saved; nothing if none is saved.

    None means that iterations do not tell, as rows and checkpoints are counted differently.
    """
    iterations = set()
    for metric, mode in {*goals, *trial.monitors.items()}:
        summary = table.summaries(metric).get(trial.id)
        if summary and (best := summary.best(mode)):
            attribution = Attribution(table.reader, trial_dir, metric)
            if attribution.is_numbered_otherwise():
                return None
            if saved := attribution.best_saved(1 if mode == "min" else -1):
                iterations |= {best.iteration, saved[0].iteration}
    return iterations


def must_stay(
    trial_dir: Path,
    trial: Record,
    records: list[CheckpointRecord],
    iterations: set[int] | None,
) -> list[CheckpointRecord]:
    """Return the best and the resumable checkpoints, given `best_iterations`."""
    if iterations is None:
        raise CannotTell("its rows and its checkpoints are counted differently")

    @functools.cache
    def is_whole(index: int) -> bool:
        return records[index].locate(TrialDir(trial_dir), thorough=True) is not None

    def first_whole(candidates: Iterable[CheckpointRecord]) -> list[CheckpointRecord]:
        return next(([r] for r in candidates if is_whole(records.index(r))), [])

    current = in_history(records, History.of(TrialDir(trial_dir), trial))
    kept = first_whole(reversed(records))
    if not kept or kept[0] not in current:
        raise CannotTell("a resume would not go on from the work that counts now")
    # The weights from before a divergence.
    kept += first_whole(record for record in reversed(current) if not record.scored_nan)
    bests: list[CheckpointRecord] = []
    for monitor, mode in trial.monitors.items():
        candidates = list(current)
        while (best := best_record(candidates, monitor, mode)) and not first_whole([best]):
            candidates.remove(best)
        bests += [best] if best else []
    if not bests and not iterations:
        raise CannotTell("it is not known which is best; name a metric with --metric")
    # Without its record, `best.ckpt` would pass for a file saved by hand.
    link = trial_dir / BEST_CHECKPOINT
    held = digest(link) if link.exists() else None
    kept += bests + [r for r in records if r.monitor and r.sha256 == held][:1]
    kept += [record for record in records if record.path == link.name]
    # Whole iterations stay, or one of several saves there could pass for the only one.
    iterations = iterations | {record.iteration for record in kept if record in current}
    return kept + [record for record in current if record.iteration in iterations]
