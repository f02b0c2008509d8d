"""Whether rows and checkpoints that share an iteration's number share a moment of training.

They need not: a loop may count its rows by step and its checkpoints by epoch, or leave the
numbering to `metric()`. The order of the rows shows that, with each save placed among them by the
line counts in its record.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from skelly.store.checkpoint_records import CheckpointRecord
from skelly.store.journal import Journal, unnumbered_rows
from skelly.store.queries import Reader
from skelly.store.trial_file import Mode
from skelly.values import RESERVED_NAMES, Value, same

_MAX_STRAY_ROWS = 100


class Logged(NamedTuple):
    """One value's place in a trial."""

    name: str
    row: int
    iteration: int


class Timeline:
    """One trial's rows and saves, in the order in which they happened."""

    def __init__(self, reader: Reader, trial_dir: Path, records: list[CheckpointRecord]) -> None:
        self._dir, trial_id = trial_dir, trial_dir.name
        self._reader, self._id, self._records = reader, trial_id, records
        self._order = {record.name: index for index, record in enumerate(records)}
        self._last_saves = {record.attempt: record for record in records}
        self._series = reader.series_ids(trial_id)
        self._times_at = functools.cache(functools.partial(reader.rows_at, trial_id))
        self._rows_at = functools.cache(lambda iteration: list(self._times_at(iteration)))
        self._saved_best_late = functools.cache(self._all_late_saves_were_best)
        read = reader.cursor(trial_id).positions.items()
        self._journals = {Journal.from_name(name) or Journal(1): at for name, at in read}

    @property
    def names(self) -> list[str]:
        """The trial's metrics, in the order first logged."""
        return [name for name in self._series if name not in RESERVED_NAMES]

    def values_at(self, name: str, iteration: int) -> dict[int, Value]:
        """Return a metric's values at an iteration, by row."""
        if name not in self._series:
            return {}
        return self._reader.values_in(self._series[name], self._rows_at(iteration))

    def cited_by(self, record: CheckpointRecord) -> Logged | None:
        """Return the value that a save monitored, unless the rows contradict its record."""
        if record.monitor is None:
            return None
        times = self._times_at(record.iteration)
        rows = [
            row
            for row, value in self.values_at(record.monitor, record.iteration).items()
            if times[row] == record.logged_at and same(value, record.value)
        ]
        return Logged(record.monitor, rows[0], record.iteration) if len(rows) == 1 else None

    def describes(self, value: Logged, record: CheckpointRecord) -> bool:
        """Say whether a value at a checkpoint's iteration was scored by its weights."""
        if record.monitor is not None:
            cited = self.cited_by(record)
            return (
                cited is not None
                and (not self._is_late(record, cited) or self._saved_best_late(record.attempt))
                and self.together(value, cited)
            )
        if self._is_unnumbered(value):
            return False
        place = self._place(record, value.row)
        if value.row < place:
            return (
                not self._is_left_behind(value, record.attempt)
                and self._stood_still(value.row + 1, place, value)
                and not self._saved_between(value.row + 1, place, record, before=True)
            )
        is_prompt = (
            self._stood_still(place, value.row, value)
            and not self._saved_between(place, value.row, record, before=False)
            and not self._saves_run_ahead(value, place)
            and not self._falls_behind(value.name)
        )
        end, final = self._place(self._last_saves[record.attempt]), self._records[-1].iteration
        return is_prompt or self._looks_back(value, record.attempt, end, final)

    def together(self, one: Logged, other: Logged) -> bool:
        """Say whether two values at one iteration were scored by the same weights."""
        if self._is_unnumbered(one) != self._is_unnumbered(other):
            return False
        first, second = sorted((one, other), key=lambda value: value.row)
        if self._is_left_behind(first, self._attempt_of(second.row)):
            return False
        if self._stood_still(first.row + 1, second.row, first, second):
            return True
        attempt = self._attempt_of(first.row)
        end = self._last_row(first.name, before=self._start(attempt + 1))
        return self._looks_back(second, attempt, end, self._iteration(self._last_row(first.name)))

    def _stood_still(self, start: int, stop: int, *values: Logged) -> bool:
        """Say whether training did not move on during the rows from `start` up to `stop`."""
        iteration = values[0].iteration
        own = self._rows_at(iteration)
        strays = stop - start - (bisect.bisect_left(own, stop) - bisect.bisect_left(own, start))
        if strays <= 0 or strays > _MAX_STRAY_ROWS:
            return strays <= 0
        rows = sorted(set(range(start, stop)).difference(own))
        other, *more = set(self._reader.look_up(self._id, "iteration", rows))
        if more or any(self._reader.values_in(self._series[v.name], rows) for v in values):
            return False
        # One row numbered otherwise is a side note, unless the numbers rise with every row.
        before, after = self._iteration(start - 2), self._iteration(rows[-1] + 1)
        return (before is not None and before >= iteration) or (
            after is not None and after <= other
        )

    def _looks_back(self, value: Logged, attempt: int, end: int, final: int | None) -> bool:
        """Say whether a value is an evaluation of earlier weights, and not a count of its own.

        Either its metric came in only after the attempt's training, which ends at the row `end`,
        or it followed training at a distance up to the `final` iteration.
        """
        if self._iteration(self._last_row(value.name)) == final:
            return True
        first = next(self._values(value.name, self._start(attempt)))[0]
        iteration, previous = self._iteration(first) or 0, self._iteration(first - 1)
        is_counted_on = iteration == (0 if previous is None else previous + 1)
        return first >= end and not (is_counted_on and self._rows_at(iteration)[0] == first)

    def _is_unnumbered(self, value: Logged) -> bool:
        """Say whether `reopen` chose a value's iteration, which training may have reached too."""
        return (value.iteration, self._times_at(value.iteration)[value.row]) in self._unnumbered

    @functools.cached_property
    def _unnumbered(self) -> set[tuple[int, float]]:
        found: set[tuple[int, float]] = set()
        for journal in self._journals:
            if journal.is_reopened:
                with contextlib.suppress(OSError):  # The trial has been moved since it was indexed.
                    rows = unnumbered_rows(self._dir / journal.name)
                    found |= {(row["iteration"], row["logged_at"]) for row in rows}
        return found

    def _is_left_behind(self, value: Logged, later_attempt: int) -> bool:
        """Say whether `reopen` put a value past its attempt's end, where a resume then trained."""
        attempt = self._attempt_of(value.row)
        return attempt < later_attempt and any(
            journal.attempt == attempt and read.abandoned and value.iteration > read.abandoned.last
            for journal, read in self._journals.items()
        )

    def _saved_between(self, start: int, stop: int, own: CheckpointRecord, *, before: bool) -> bool:
        """Say whether the nearest save of another iteration came between a row and this one."""
        at = self._order[own.name]
        indexes = range(at, -1, -1) if before else range(at, len(self._records))
        others = map(self._records.__getitem__, indexes)
        nearest = next((r for r in others if r.iteration != own.iteration), None)
        return nearest is not None and start <= self._place(nearest) <= stop

    def _saves_run_ahead(self, value: Logged, place: int) -> bool:
        """Say whether each save follows the rows before its number, as with `epoch + 1`."""
        first, last = self._records[0], self._records[-1]
        return (
            self._iteration(place - 1) == value.iteration - 1
            and self._iteration(self._place(first) - 1) == first.iteration - 1
            and self._iteration(self._place(last) - 1) == last.iteration - 1
            and not self.values_at(value.name, last.iteration)
        )

    def _falls_behind(self, name: str) -> bool:
        """Say whether a metric's last value came after the save of a higher iteration."""
        row = self._last_row(name)
        saved = next((r for r in reversed(self._records) if self._place(r) <= row), None)
        return saved is not None and saved.iteration > (self._iteration(row) or 0)

    def _is_late(self, record: CheckpointRecord, cited: Logged) -> bool:
        """Say whether the monitor was logged at another iteration before the save."""
        latest = self._last_row(cited.name, before=self._place(record, cited.row))
        return latest > cited.row and self._iteration(latest) != cited.iteration

    def _all_late_saves_were_best(self, attempt: int) -> bool:
        """A script may keep its best weights in memory, and save them later."""
        monitors = self._reader.monitors(self._id)
        return all(
            self._was_best(record, cited, monitors)
            for record in reversed(self._records)
            if record.attempt == attempt
            and (cited := self.cited_by(record))
            and self._is_late(record, cited)
        )

    def _was_best(
        self, record: CheckpointRecord, cited: Logged, monitors: Mapping[str, Mode]
    ) -> bool:
        sign, place = -1 if monitors.get(cited.name) == "max" else 1, self._place(record)
        for row, value in self._values(cited.name, 0):
            if row >= place:
                break
            if not isinstance(value, str) and sign * value < sign * (record.value or 0):
                return False
        return not record.scored_nan

    def _place(self, record: CheckpointRecord, near: int = 0) -> int:
        """Return how many rows came before a save. Where damage blurs that, lean to `near`."""
        lines = doubt = 0
        for journal, read in self._journals.items():
            if journal.attempt == record.attempt:
                counted = min(record.lines.get(journal.name, 0), read.lines)
                lines += counted
                doubt += read.lines - read.rows if read.leading_rows < counted else 0
        place = self._start(record.attempt) + lines
        return min(place, max(place - doubt, near + 1))

    def _start(self, attempt: int) -> int:
        return sum(read.rows for j, read in self._journals.items() if j.attempt < attempt)

    def _attempt_of(self, row: int) -> int:
        return max(j.attempt for j in self._journals if self._start(j.attempt) <= row)

    def _iteration(self, row: int) -> int | None:
        found = next(self._reader.look_up(self._id, "iteration", [row]), None)
        return None if found is None else int(found)

    def _last_row(self, name: str, before: int | None = None) -> int:
        return self._reader.last_row(self._series[name], before)

    def _values(self, name: str, start: int) -> Iterator[tuple[int, Value]]:
        for block in self._reader.blocks(self._series[name], start):
            pairs = zip(block.rows(), block.values(), strict=True)
            yield from (pair for pair in pairs if pair[0] >= start)
