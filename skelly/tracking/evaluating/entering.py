"""Entering a checkpoint that a trial already has for a monitor."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from typing import Any

from skelly.base.metric_names import Mode
from skelly.base.values import INT64
from skelly.folder.checkpoints import records, retention, wishes
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.history import RowHistory
from skelly.tracking.checkpoints.saving import CheckpointSaver, SaveRequest, direction


def enter(
    saver: CheckpointSaver, saved: CheckpointRecord, request: SaveRequest, *, is_shared: bool
) -> None:
    """Do what a save would, except that the checkpoint keeps its place and its rows.

    Args:
        is_shared: Whether a trainer may be writing the trial, out of reach of this machine's locks.
    """
    trial, stored = saver.trial, saver.trial.read()
    if (monitor := request.monitor) is not None:
        mode = direction(monitor, request.mode, wishes.monitors_of(trial, stored))
        logged = _logged(saver, monitor, request.iteration)
        # This may be a copy, and a sync takes nothing but scores to a trainer that is ahead of it.
        if not stored.is_done:
            wishes.add_score(trial, saved, monitor, mode, logged["value"])
            with contextlib.suppress(OSError):  # The index looks again when a journal changes.
                os.utime(saver.rows.path)
        if not is_shared:
            _repeat(saver, dataclasses.replace(saved, **logged), {monitor: mode})
    if request.keep_last is not None:
        with trial.locked():
            current, monitors = records.current_records(trial), trial.read().monitors
            doomed = retention.beyond_last(trial, current, monitors, request.keep_last)
            retention.delete(trial, doomed, records.read_records(trial))


def _logged(saver: CheckpointSaver, monitor: str, iteration: int) -> dict[str, Any]:
    """Find the value among the rows that count, whoever logged them."""
    if not saver._settle_rows():
        raise OSError(0, "the rows before it could not be written")
    history = RowHistory.of(saver.trial)
    counting = [j for j, lost in history.reopened.items() if not lost.covers(INT64[-1], iteration)]
    journals = {**history.journals, **dict.fromkeys(counting)}
    return saver._monitored(history._replace(journals=journals), monitor, iteration)


def _repeat(saver: CheckpointSaver, scored: CheckpointRecord, monitor: dict[str, Mode]) -> None:
    trial = saver.trial
    with trial.locked():
        saved = records.read_records(trial)
        if all(record.order != scored.order for record in saved):  # It has just been pruned.
            return
        if monitor.keys() - trial.read().monitors.keys():
            with trial.updating() as stored:
                stored.monitors |= monitor
        # The next number in line may be taken by now in the trial that this is a copy of.
        number = 1 + max(records.FIRST_REPEAT, time.time_ns() // 1000, *(r.number for r in saved))
        with dataclasses.replace(scored, number=number, repeats=scored.order[1]).writing(trial):
            pass
        saver.link_best(records.current_records(trial), trial.read().monitors)
