"""Which rows and checkpoints of a resumed trial still count."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from skelly.store.journal import Journal, Row, list_journals, rows_backwards
from skelly.store.trial_file import Kept, TrialRecord, read_record


@dataclass(frozen=True)
class History:
    """One attempt's work together with what it inherited.

    Attributes:
        attempt: The attempt whose own rows and checkpoints all count.
        kept: What counts of earlier attempts.
        journals: Each journal that counts, in order, with its number of lines (None: all).
    """

    attempt: int
    kept: Kept
    journals: Mapping[Journal, int | None]

    @classmethod
    def of(cls, trial_dir: Path, record: TrialRecord | None = None) -> History:
        """Return the history of the last attempt that restored or wrote anything.

        A resumed job that crashes while loading its data must not hide the work before it.
        """
        attempts = (record or read_record(trial_dir))["attempts"]
        journals = list_journals(trial_dir)
        wrote = {journal.attempt for journal in journals}
        active = [a for a in attempts if a["kept"] is not None or a["number"] in wrote]
        attempt = active[-1] if active else attempts[0]
        kept = attempt["kept"] or Kept(lines={}, checkpoints=[])
        limits = {
            journal: None if journal.attempt == attempt["number"] else kept["lines"][journal.name]
            for journal in journals
            if journal.attempt == attempt["number"] or kept["lines"].get(journal.name)
        }
        return cls(attempt["number"], kept, limits)

    def last_row(self, trial_dir: Path) -> Row | None:
        """Return the row logged last."""
        # The end of what an earlier attempt left is found only by counting its lines.
        for attempt in sorted({journal.attempt for journal in self.journals}, reverse=True):
            last_rows = [
                row
                for journal, lines in self.journals.items()
                if journal.attempt == attempt
                and (row := next(rows_backwards(trial_dir / journal.name, lines), None))
            ]
            if last_rows:
                return max(last_rows, key=lambda row: row["logged_at"])
        return None

    def next_iteration(self, trial_dir: Path) -> int:
        """Return the iteration for a row that names none."""
        row = self.last_row(trial_dir)
        return row["iteration"] + 1 if row else 0
