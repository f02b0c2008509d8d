"""What a model artifact says of itself, and the rows among which that is looked up."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder import journal
from skelly.folder.history import RowHistory
from skelly.folder.journal import Row
from skelly.tracking.recorder import Recorder


class ScoredRow(NamedTuple):
    """A row that some weights scored. With a mode, the caller chooses checkpoints by `name`."""

    row: Row
    name: str
    mode: Mode | None


# The rows that some weights scored, or why there are none.
Found = list[ScoredRow] | Literal["no_score", "other_weights", "several_rows"]


class RowsSoFar:
    """A trial's rows of numbers. Iterating gives the newest first.

    Attributes:
        open: Those of W&B's open row, as the journal will have them if it changes no more.
        last_ended: The newest of the others.
    """

    def __init__(self, recorder: Recorder) -> None:
        recorder.rows.flush(wait=True, releases=False)
        trial, held = recorder.trial, recorder.rows.held
        journals = RowHistory.of(trial).journals
        # A killed attempt's last row lies where it was held.
        past = (j for j in journals if j.holder and j.attempt < recorder.journal.attempt)
        ended = [*past, *(each for each in journals if not each.is_held)]
        ordered = sorted(ended, key=lambda each: (each == recorder.journal, each))
        self._lines = {p: journals[each] for each in ordered if (p := trial.journal(each)).exists()}
        self.last_ended = next(self._ended(), None)
        self.open = [
            Row(iteration=row.iteration, logged_at=held.logged_at, values=dict(row.values))
            for row in held.rows
            if row.values
        ]

    def __iter__(self) -> Iterator[Row]:
        return heapq.merge(self.open, self._ended(), key=lambda row: -row["logged_at"])

    def _ended(self) -> Iterator[Row]:
        for path in reversed(self._lines):
            yield from journal.training_rows_backwards(path, self._lines[path])

    def oldest_first(self) -> Iterator[Row]:
        """Yield them in the journal's order."""
        for path, lines in self._lines.items():
            yield from filter(None, itertools.islice(journal.rows_after(path, 0), lines))
        yield from self.open


class ModelClaim(NamedTuple):
    """What an artifact says of itself.

    Attributes:
        iteration: Where it was saved, if that is known.
        find: Looks for its rows.
        may_wait: Whether its row may be logged straight after it.
        is_checked: Whether its files bear out its metadata.
    """

    iteration: int | None
    find: Callable[[RowsSoFar], Found]
    may_wait: bool = False
    is_checked: bool = True


def value_in(row: Row, name: str) -> Any:
    """Return a row's value, or None."""
    return decode(row["values"].get(name))
