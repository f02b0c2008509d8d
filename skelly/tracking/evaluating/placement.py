"""Which attempt's weights a score is of, when the trainer may resume at any moment.

A row goes to a journal of that attempt. Readers then keep it for just as long as the trial keeps
the weights, by the rule in `folder.history`.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from skelly.base.messages import warn
from skelly.folder.checkpoints.records import CheckpointRecord, as_saved, read_records
from skelly.folder.history import RowHistory, last_row
from skelly.folder.trial_dir import TrialDir


class Placement:
    """Follows a trial from the moment a block opens in one of its attempts.

    Attributes:
        is_unfinished: Whether the trial had training left to do at that moment.
        restored: The checkpoint that the block loaded last, which leaves no doubt.
    """

    def __init__(self, trial: TrialDir, attempt: int) -> None:
        self._trial, self._attempt = trial, attempt
        record, status = trial.read_with_status()
        self.is_unfinished = not record.is_done
        self.restored: CheckpointRecord | None = None
        self._records = read_records(trial) if self.is_unfinished else []
        self.first_checkpoints = as_saved(self._records, RowHistory.of(trial, record))
        self._first = {each.name for each in self.first_checkpoints}
        self._lost_earlier = {r.iteration for r in self._records if r.name not in self._first}
        self._next_claim = os.fspath(trial.claim(record.latest.number + 1))
        self._is_resumed = status == "running" and record.latest.number != attempt
        self._scored: dict[int, set[object]] = {}
        self._scored_again: set[int] = set()

    def attempt_for(self, iteration: int | None, names: Collection[object]) -> int:
        """Return the attempt whose journal is to take a row of these metrics."""
        self._is_resumed = self._is_resumed or os.access(self._next_claim, os.F_OK)
        attempt = self._attempt
        if self._is_resumed or iteration in self._lost_earlier:
            history = RowHistory.of(self._trial)
            attempt = history.attempt
            if iteration is not None:
                attempt = self._place(history, iteration, names)
        if iteration is not None and self.is_unfinished:
            self._scored.setdefault(iteration, set()).update(names)
        return attempt

    def _place(self, history: RowHistory, iteration: int, names: Collection[object]) -> int:
        self._records = read_records(self._trial, self._records)
        if self.restored is not None and self.restored.iteration == iteration:
            is_kept = as_saved([self.restored], history)
            return history.attempt if is_kept else self._abandon(self.restored)
        there = [record for record in self._records if record.iteration == iteration]
        kept = as_saved(there, history)
        lost = [record for record in there if record not in kept]
        # The block may have loaded any that counted while it was open.
        seen = [r for r in lost if r.name in self._first or r.attempt > self._attempt]
        if not kept and not self._has_reached(history, iteration):
            return self._abandon(lost[-1]) if lost else self._attempt
        if not seen or (kept and kept[-1].attempt <= seen[-1].attempt):
            return history.attempt
        # Nobody scores the same weights twice by one metric, so these are the new ones.
        if not self._scored.get(iteration, set()).isdisjoint(names):
            self._scored_again.add(iteration)
        if iteration in self._scored_again:
            return history.attempt
        return self._abandon(seen[-1], is_sure=False)

    def _has_reached(self, history: RowHistory, iteration: int) -> bool:
        training = {j: lines for j, lines in history.journals.items() if not j.is_reopened}
        row = last_row(self._trial, training)
        return row is not None and row["iteration"] >= iteration

    def _abandon(self, record: CheckpointRecord, *, is_sure: bool = True) -> int:
        said = (
            f"A resume of trial {self._trial.id} gave up its checkpoint of iteration "
            f"{record.iteration}, so the scores for that iteration are left out."
        )
        doubt = (
            " They may be of the weights that it has saved there since. To leave no doubt, open a "
            "block for each checkpoint, and load it inside."
        )
        warn(said if is_sure else said + doubt)
        return record.attempt
