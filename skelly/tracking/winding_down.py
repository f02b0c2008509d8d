"""Telling an attempt that wound down after a signal from one that took no notice of it.

The last epoch of either looks the same, so doubt counts as winding down: resuming finished work
costs little, and taking unfinished work for finished loses the rest of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from skelly.store.journal import list_journals, rows_after

# A loop that has just looked at its flag finishes this round and the next.
_ROUNDS_TO_STOP = 2
# With no checkpoints to count rounds by, the rest of an epoch is taken to be at most this share
# of the rows before it.
_SHARE_TO_STOP = 0.25


def ran_on(trial_dir: Path, attempt: int, saved_at: Mapping[int, float], since: float) -> bool:
    """Say whether an attempt did more after the Unix time `since` than stopping would take.

    Args:
        saved_at: When it last saved a checkpoint of each iteration.
    """
    if saves := sum(moment > since for moment in saved_at.values()):
        return saves > _ROUNDS_TO_STOP
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for journal in list_journals(trial_dir):
        if journal.attempt == attempt:
            for row in filter(None, rows_after(trial_dir / journal.name, 0)):
                (after if row["logged_at"] > since else before).update(row["values"].keys())
    # The rarest of the metrics that recur is the one logged by epoch, if any is.
    rounds = min(
        (after[name] for name in before if name in after), default=max([0, *after.values()])
    )
    share = 1.0 if saved_at else _SHARE_TO_STOP
    return rounds > _ROUNDS_TO_STOP and after.total() > share * before.total()
