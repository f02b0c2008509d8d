"""Which checkpoints must stay, and deleting the others. In doubt, a checkpoint stays.

Three things delete checkpoints: `keep_last`, a framework that deletes its own, and `skelly gc`.
Each spares every monitor's best, or the next in line if the weights of that one are lost, and what
evaluation jobs wish for.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from skelly.base import files
from skelly.base.metric_names import Mode
from skelly.folder.checkpoints.records import (
    CheckpointRecord,
    due_at_best,
    files_of,
    in_history,
    ranked,
)
from skelly.folder.checkpoints.wishes import wished_for
from skelly.folder.history import RowHistory
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir

_Records = list[CheckpointRecord]
_IsWhole = Callable[[CheckpointRecord], object]


class CannotTell(Exception):
    """Why all of a trial's checkpoints stay."""


def beyond_last(
    trial: TrialDir, current: _Records, monitors: Mapping[str, Mode], keep_last: int
) -> _Records:
    """Return what `keep_last` deletes. It goes by sizes, since a save must not wait for hashes."""
    linked = due_at_best(current, monitors)

    def seems_whole(record: CheckpointRecord) -> bool:
        is_linked = record is linked and record.has_size_of(trial.best_checkpoint)
        return is_linked or record.has_size_of(record.home(trial))

    # A NaN score takes none of the places, and nor does a later score of the same checkpoint.
    sound = [record for record in current if not (record.scored_nan or record.repeats)]
    kept = [*current[-1:], *sound[-keep_last:]]
    # One whose value a correction left in doubt may be the best.
    kept += [record for record in current if record.monitor and record.value is None]
    # A lost best keeps its record, so that it counts again once its file is copied back.
    kept += _bests(current, monitors, lambda record: True)
    kept += _essential(current, monitors, seems_whole) + wished_for(trial, current)
    names = {record.name for record in kept}
    return [record for record in current if record.name not in names]


def outliving_framework(
    trial: TrialDir, current: _Records, monitors: Mapping[str, Mode], unwanted: _Records
) -> _Records:
    """Return which of the checkpoints that a framework has let go must stay all the same."""
    bests = _bests(current, monitors, lambda record: record.locate(trial))
    bests += wished_for(trial, current)
    # The same weights have a record for each row that they scored.
    weights = {best.sha256 for best in bests}
    return [record for record in unwanted if record.sha256 in weights and record.locate(trial)]


def collectable(
    trial: TrialDir, record: Record, records: _Records, best_iterations: set[int]
) -> _Records:
    """Return what `skelly gc` deletes, or raise `CannotTell`.

    Args:
        records: All of the trial's checkpoints, abandoned ones too.
        best_iterations: Where the trial is best by what it is ranked by, monitored or not.
    """
    kept = {each.name for each in _needed(trial, record, records, best_iterations)}
    homes = {each.name: each.home(trial) for each in records}
    # A file that is no longer what was saved is somebody's own work.
    unneeded = {
        homes[each.name]
        for each in records
        if each.name not in kept
        and files.is_inside(homes[each.name], trial)
        and each.matches(homes[each.name])
        and not _has_additions(each, homes[each.name])
    }
    staying = {home for name, home in homes.items() if name in kept or home not in unneeded}
    around = {folder for home in staying for folder in (home, *home.parents)}
    return [
        each
        for each in records
        if homes[each.name] not in around and staying.isdisjoint(homes[each.name].parents)
    ]


def _has_additions(record: CheckpointRecord, home: Path) -> bool:
    """Say whether somebody has put a file of their own in a checkpoint's folder."""
    added = set(files_of(home)).difference(record.files_at(home))
    return any(not file.name.startswith(".") for file in added)


def _needed(trial: TrialDir, record: Record, records: _Records, iterations: set[int]) -> _Records:
    by_name = {each.name: each for each in records}
    locate = functools.cache(lambda name: by_name[name].locate(trial, thorough=True))

    def is_whole(checkpoint: CheckpointRecord) -> bool:
        return locate(checkpoint.name) is not None

    history = RowHistory.of(trial, record)
    if history.corrections and history.corrections.damaged:
        raise CannotTell("a correction is damaged; see `skelly check`")
    current = in_history(records, history)
    if next(filter(is_whole, reversed(records)), None) not in current:
        raise CannotTell("a resume would not go on from the work that counts now")
    if not iterations and not _bests(current, record.monitors, is_whole):
        raise CannotTell("it is not known which is best; name a metric with --metric")
    kept = _essential(current, record.monitors, is_whole) + wished_for(trial, current)
    # Without its record, `best.ckpt` would pass for a file saved by hand.
    link = trial.best_checkpoint
    kept += _first(records, lambda each: each.monitor and each.matches(link, thorough=True))
    kept += [each for each in records if each.is_named_best]
    kept += [each for each in current if each.monitor and each.value is None]
    # Whole iterations stay, or one of several saves there could pass for the only one.
    iterations = iterations | {each.iteration for each in kept if each in current}
    return kept + [each for each in current if each.iteration in iterations]


def _essential(current: _Records, monitors: Mapping[str, Mode], is_whole: _IsWhole) -> _Records:
    """Return the checkpoints that skelly never deletes of its own accord."""
    newest_first = current[::-1]
    resumable = _first(newest_first, is_whole)
    before_divergence = _first((r for r in newest_first if not r.scored_nan), is_whole)
    scripts_own_best = _first((r for r in newest_first if r.is_named_best), is_whole)
    return [*resumable, *before_divergence, *scripts_own_best, *_bests(current, monitors, is_whole)]


def _bests(current: _Records, monitors: Mapping[str, Mode], is_whole: _IsWhole) -> _Records:
    rankings = (ranked(current, monitor, mode) for monitor, mode in monitors.items())
    return [best for ranking in rankings for best in _first(ranking, is_whole)]


def _first(candidates: Iterable[CheckpointRecord], is_whole: _IsWhole) -> _Records:
    return next(([record] for record in candidates if is_whole(record)), [])


def delete(trial: TrialDir, doomed: Collection[CheckpointRecord], records: _Records) -> None:
    """Delete the `doomed` among `records`, sparing files that another checkpoint still uses."""
    names = {record.name for record in doomed}
    in_use = [record for record in records if record.name not in names]
    for record in doomed:
        # The record goes first, so that whatever is listed always loads. Its draft names the file
        # until that is gone too.
        file = trial.path / record.file
        draft = files.aside(file)
        with contextlib.suppress(FileNotFoundError):
            file.rename(draft)
        target = record.home(trial)
        if _is_set_aside(record, trial):
            is_unused = all(other.sha256 != record.sha256 for other in in_use)
            if is_unused and files.is_inside(target.parent, trial):
                files.discard(target.parent)
        elif not record.registered or files.is_inside(target.parent, trial):
            sharing = (r for r in filter(record.overlaps, in_use) if not _is_set_aside(r, trial))
            if not any(sharing) and not record.is_named_best:
                files.discard(target)
        generators = trial.generators(record.attempt, record.iteration)
        if generators.is_dir() and files.is_inside(generators, trial):
            moment = record.attempt, record.iteration
            if all((other.attempt, other.iteration) != moment for other in in_use):
                with contextlib.suppress(OSError):  # A slow rank may be writing there still.
                    files.discard(generators)
        files.remove(draft)


def _is_set_aside(record: CheckpointRecord, trial: TrialDir) -> bool:
    return record.home(trial) != trial.path / record.path
