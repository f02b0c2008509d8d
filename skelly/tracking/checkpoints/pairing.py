"""Pairing a framework's checkpoints with the rows that the same weights scored."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.messages import only_warning
from skelly.base.metric_names import Mode, guess_mode
from skelly.base.values import decode
from skelly.folder import journal
from skelly.folder.checkpoints.records import CheckpointRecord, read_records
from skelly.tracking.checkpoints.adopting import Adopter
from skelly.tracking.checkpoints.late_writes import WriteWatch
from skelly.tracking.checkpoints.restoring import go_on_from


@dataclass(eq=False)
class _Saved:
    source: Path
    records: list[CheckpointRecord] = field(default_factory=list)
    is_overwritten: bool = False


class Pairing:
    """Follows one stretch of training, in which a save may come before or after its scores.

    Each call names the `weights` of that moment by any value that changes when they may have.

    Args:
        adopter: None on a rank that writes nothing.
        log: Logs a row at an iteration.

    Attributes:
        monitors: The metrics that the framework chooses checkpoints by.
        may_guess: Whether, with no monitors, to take the first score whose name has a direction.
        writes: What to ask before `saved`, unless the writer is known to have finished.
    """

    def __init__(
        self,
        adopter: Adopter | None,
        log: Callable[[Mapping[str, Any], int], None],
        *,
        may_guess: bool,
    ) -> None:
        self.monitors: dict[str, Mode] = {}
        self.may_guess = may_guess
        self.writes = WriteWatch()
        self._adopter, self._log = adopter, log
        self._held: list[_Saved] = []
        self._weights: Hashable = None
        self._rows: list[journal.Row] = []
        self._saved: list[_Saved] = []

    def resumed_from(self, is_it: Callable[[CheckpointRecord], bool]) -> None:
        """In a resumed trial, keep the rows that led to what the framework has loaded."""
        if self._adopter is not None and (attempt := self._adopter.journal.attempt) > 1:
            with only_warning():
                earlier = read_records(self._adopter.trial)
                if found := [r for r in earlier if r.attempt < attempt and is_it(r)]:
                    go_on_from(self._adopter, found[-1])

    def scored(self, weights: Hashable, values: Mapping[str, Any], iteration: int) -> None:
        """Log the scores of these weights."""
        before = self._last_row()
        try:
            self._log(values, iteration)
        finally:  # A pruned trial stops at this row, which may be its best.
            if self._last_row() != before:
                self.last_row_scored(weights)

    def last_row_scored(self, weights: Hashable) -> None:
        """Note that the row just logged holds scores of these weights."""
        self._move_to(weights)
        if row := self._last_row():
            self._rows.append(row)
            with only_warning():
                for saved in self._saved:
                    self._cite(saved, row)

    def saved(
        self, weights: Hashable, file: files.StrPath, iteration: int, *, copy: bool = False
    ) -> None:
        """Take in a checkpoint of these weights that the framework has just written."""
        if self._adopter is None:
            return
        self._move_to(weights)
        saved = _Saved(files.absolute(file))
        with only_warning():
            saved.records.append(self._adopter.adopt(saved.source, iteration, copy=copy))
            for earlier in self._held:
                earlier.is_overwritten |= earlier.source == saved.source
            self._held.append(saved)
            self._saved.append(saved)
            for row in self._rows:
                self._cite(saved, row)
        self.tidy()

    def tidy(self) -> None:
        """Let go of what the framework has deleted or overwritten, except the best."""
        gone = [s for s in self._held if s.is_overwritten or not s.source.exists()]
        if self._adopter is None or not gone:
            return
        with only_warning():
            spared = self._adopter.drop({record.name for s in gone for record in s.records})
            dropped = [s for s in gone if spared.isdisjoint(record.name for record in s.records)]
            self._held = [saved for saved in self._held if saved not in dropped]
            self._saved = [saved for saved in self._saved if saved not in gone]

    def _move_to(self, weights: Hashable) -> None:
        if weights != self._weights:
            self._weights, self._rows, self._saved = weights, [], []

    def _last_row(self) -> journal.Row | None:
        if self._adopter is None or not self._adopter.rows.flush(wait=True):
            return None
        path = self._adopter.rows.path
        return next(journal.rows_backwards(path, None), None) if path.exists() else None

    def _cite(self, saved: _Saved, row: journal.Row) -> None:
        names = [
            name for name, value in row["values"].items() if not isinstance(decode(value), str)
        ]
        if not names or self._adopter is None:
            return
        if not self.monitors and self.may_guess:
            directed = [(name, mode) for name in names if (mode := guess_mode(name))]
            self.monitors = dict(directed[:1])
        name = next((monitor for monitor in self.monitors if monitor in names), names[0])
        cited = self._adopter.cite(saved.records[-1], row, name, self.monitors.get(name))
        saved.records = [*(record for record in saved.records if record.monitor), cited]
