"""Telling an attempt that wound down after a signal from one that took no notice of it.

The last epoch of either looks the same, so doubt counts as winding down: resuming finished work
costs little, and taking unfinished work for finished loses the rest of it.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from skelly.base.messages import warn
from skelly.folder.journal import rows_after
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir

# A loop that has just looked at its flag finishes this round and the next.
_ROUNDS_TO_STOP = 2


class MetricCounts(NamedTuple):
    """How often an attempt logged each metric, before a moment and after it."""

    before: Counter[str]
    after: Counter[str]

    @property
    def total(self) -> int:
        """How many values it logged in all."""
        return self.before.total() + self.after.total()


def logged_around(trial: TrialDir, attempt: int, moment: float) -> MetricCounts:
    """Count an attempt's values on either side of a Unix time."""
    logged = MetricCounts(Counter(), Counter())
    with contextlib.suppress(OSError):
        for journal in trial.journals():
            if journal.attempt == attempt:
                for row in filter(None, rows_after(trial.journal(journal), 0)):
                    side = logged.after if row["logged_at"] > moment else logged.before
                    side.update(row["values"].keys())
    return logged


def ran_on(logged: MetricCounts, saved_at: Mapping[int, float], since: float) -> bool:
    """Say whether an attempt did more after the Unix time `since` than stopping would take.

    Args:
        saved_at: When it last saved a checkpoint of each iteration.
    """
    before, after = logged
    # The rarest of the metrics that recur is the one logged by epoch, if any is.
    rounds = min(
        (after[name] for name in before if name in after), default=max([0, *after.values()])
    )
    if saves := {iteration for iteration, moment in saved_at.items() if moment > since}:
        if any(saves.issuperset(range(first, first + _ROUNDS_TO_STOP + 1)) for first in saves):
            return True  # Consecutive numbers are epochs. Others may be the steps of one.
        rounds = min(len(saves), rounds or len(saves))
    # The rest of an epoch is no longer than the epochs before it, unless it is the first.
    is_long = after.total() > before.total() or not logged.total
    return rounds > _ROUNDS_TO_STOP and is_long


def warn_of_guess(trial: TrialDir, signal: str, *, was_stopped: bool) -> None:
    """Say what was guessed, and how to put a wrong guess right."""
    resume = f"resume={trial.id!r}"
    if was_stopped:
        warn(
            f"Trial {trial.id} did little after {signal}, so skelly guesses that the signal "
            "interrupted it. If it had done all its work, this completes it, in a new process: "
            f"`skelly.trial({str(ProjectDir.of(trial))!r}, {resume}).start().finish()`"
        )
    else:
        warn(
            f"Trial {trial.id} went on long after {signal}, so skelly guesses that the "
            f"signal did not interrupt it. If it did stop early, go on with {resume}."
        )
