"""Whether rows and checkpoints that share an iteration's number share a moment of training.

They need not: a loop may count its rows by step and its checkpoints by epoch, or leave the
numbering to `metric()`. The order of the rows shows that, with each save placed among them by the
line counts in its record.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from skelly.base.metric_names import Mode, guess_mode
from skelly.base.values import RESERVED_NAMES, Value, decode, same
from skelly.folder.checkpoints.records import CheckpointRecord, is_one_state
from skelly.folder.corrections import Corrections, Entry
from skelly.folder.journal import Journal, rows_after, unnumbered_rows
from skelly.folder.trial_dir import TrialDir
from skelly.index.media import MediaReader
from skelly.index.queries import Reader

_MAX_STRAY_ROWS = 20
_MAX_ROWS_BESIDE = 1000

# Gives the iteration that training had reached by a row.
_Reached = Callable[[int], int | None]


class LoggedValue(NamedTuple):
    """One value's place in a trial."""

    name: str
    row: int
    iteration: int


class Timeline:
    """One trial's rows and saves, in the order in which they happened."""

    def __init__(
        self,
        reader: Reader,
        trial: TrialDir,
        records: list[CheckpointRecord],
        corrections: Corrections | None = None,
    ) -> None:
        self._entries = corrections.entries if corrections else {}
        self._reader, self._trial, self._records = reader, trial, records
        self._order = {record.name: index for index, record in enumerate(records)}
        self._saves_at: dict[int, list[CheckpointRecord]] = defaultdict(list)
        for record in records:
            self._saves_at[record.iteration].append(record)
        self._last_saves = {record.attempt: record for record in records}
        self._series = reader.series_ids(trial.id)
        self._times_at = functools.cache(functools.partial(reader.rows_at, trial.id))
        self._rows_at = functools.cache(lambda iteration: list(self._times_at(iteration)))
        self._kept_bests = functools.cache(self._late_saves_are_of_bests)
        cursor = reader.cursor(trial.id)
        read, self._shifts = cursor.positions.items(), cursor.shifts
        self._shift_of = {name: sum(by for *_, by in each) for name, each in self._shifts.items()}
        self._journals = {Journal.from_name(name) or Journal(1): at for name, at in read}
        reopened = (at for journal, at in self._journals.items() if journal.is_reopened)
        self._beside = sum(at.rows - at.only_media for at in reopened)
        lines_alone = MediaReader(reader.connection).lines_alone
        self._media_lines = functools.cache(functools.partial(lines_alone, trial.id))

    @property
    def names(self) -> list[str]:
        """The trial's metrics, in the order first logged."""
        return [name for name in self._series if name not in RESERVED_NAMES]

    def values_at(self, name: str, iteration: int) -> dict[int, Value]:
        """Return a metric's values at an iteration, by row."""
        if name not in self._series:
            return {}
        return self._reader.values_in(self._series[name], self._rows_at(iteration))

    def cited_by(self, record: CheckpointRecord) -> LoggedValue | None:
        """Return the value that a save monitored, unless the rows contradict its record."""
        if record.monitor is None:
            return None
        times = self._times_at(record.iteration)
        rows = [
            row
            for row, value in self._as_logged(record.monitor, record.iteration).items()
            if times[row] == record.logged_at and same(value, record.value)
        ]
        return LoggedValue(record.monitor, rows[0], record.iteration) if len(rows) == 1 else None

    def _as_logged(self, name: str, iteration: int) -> dict[int, Value]:
        """Return `values_at` as it was before any correction: what the script went by."""
        values = self.values_at(name, iteration)
        if not (entry := self._entries.get((name, iteration))):
            return values
        times, logged = self._times_at(iteration), dict(values)
        for edit in entry.edits:
            rows = [row for row, time in times.items() if time == edit.logged_at]
            rows = [row for row in rows if row in values] or rows
            for row in rows:
                logged.pop(row, None)
            if edit.old is not None and len(rows) == 1:
                logged[rows[0]] = decode(edit.old)
        return logged

    def is_rearranged(self, value: LoggedValue) -> bool:
        """Say whether a correction gave a value, other than in the place of one old value."""
        return self._rearranging(value) is not None

    def _rearranging(self, value: LoggedValue) -> Entry | None:
        entry = self._entries.get((value.name, value.iteration))
        if entry is None or entry.is_one_for_one:
            return None
        time = self._times_at(value.iteration)[value.row]
        return entry if any(edit.logged_at == time for edit in entry.edits) else None

    def describes(self, value: LoggedValue, record: CheckpointRecord) -> bool:
        """Say whether a value at a checkpoint's iteration was scored by its weights."""
        if not (entry := self._rearranging(value)):
            return self._describes(value, record)
        if not entry.is_one_score:
            return False
        if record.monitor == value.name and entry.edits_of(record.logged_at, record.value):
            cited = self.cited_by(record)
            return cited is None or self._describes(cited, record)
        if entry.edits[0].action == "insert" and record.monitor is None:
            # No row has this iteration, so only the checkpoint can have been scored.
            return record.attempt <= entry.attempt
        return self._describes(value, record)

    def is_evaluation(self, value: LoggedValue, record: CheckpointRecord) -> bool:
        """Say whether `reopen` logged a value for a checkpoint that had been saved by then.

        An evaluation job names the iteration that it scored, however far training has gone on. Its
        machine's clock may differ, so the lines that the save counted give the order.
        """
        found = self._reopened_at(value.row, value.iteration)
        if found is None or self._is_unnumbered(value):
            return False
        journal, line = found
        return (journal.attempt, line) > (record.attempt, record.lines.get(journal.name, 0))

    def _describes(self, value: LoggedValue, record: CheckpointRecord) -> bool:
        if self.is_evaluation(value, record) and is_one_state(self._saves_at[record.iteration]):
            return True
        if record.monitor is not None:
            cited = self.cited_by(record)
            return (
                cited is not None
                and (not self._is_late(record, cited) or self._kept_bests(record.attempt))
                and self._in_step(value, cited)
            )
        if self._is_unnumbered(value):
            return False
        place = self._place(record, value.row)
        if value.row < place:
            return not self._is_left_behind(value, record.attempt) and (
                self._is_next_to(record, value.row + 1, place, value)
                or self._is_early_stopping(record, value)
            )
        is_next = self._is_next_to(record, place, value.row, value)
        if self._may_run_ahead(record, value, place, self.names if is_next else []):
            return False
        if is_next and not self._lags(self._last_row(value.name), self._saved_before):
            return True
        end, final = self._place(self._last_saves[record.attempt]), self._records[-1].iteration
        return self._looks_back(value, end, final, self._saved_before)

    def together(self, one: LoggedValue, other: LoggedValue) -> bool:
        """Say whether two values at one iteration were scored by the same weights."""
        for score, own in ((one, other), (other, one)):
            saves = self._saves_at.get(score.iteration, [])
            scored = [r for r in saves if self.is_evaluation(score, r) and is_one_state(saves)]
            if any(self._describes(own, record) for record in scored):
                return True
        return self._in_step(one, other)

    def _in_step(self, one: LoggedValue, other: LoggedValue) -> bool:
        """Say whether the order of the rows shows two values to be of one moment."""
        if self._is_unnumbered(one) != self._is_unnumbered(other):
            return False
        first, second = sorted((one, other), key=lambda value: value.row)
        if self._is_left_behind(first, self._attempt_of(second.row)):
            return False
        if self._stood_still(first.row + 1, second.row, first, second):
            return True

        def reached(row: int | None = None) -> int | None:
            return self._iteration(self._last_row(first.name, before=row))

        end = self._last_row(first.name, before=self._start(self._attempt_of(first.row) + 1))
        return self._looks_back(second, end, reached(), reached)

    def _stood_still(self, start: int, stop: int, *values: LoggedValue) -> bool:
        """Say whether training did not move on during the rows from `start` up to `stop`."""
        iteration = values[0].iteration
        own = self._rows_at(iteration)
        strays = stop - start - (bisect.bisect_left(own, stop) - bisect.bisect_left(own, start))
        if strays <= 0 or strays > _MAX_STRAY_ROWS + min(self._beside, _MAX_ROWS_BESIDE):
            return strays <= 0
        rows = sorted(set(range(start, stop)).difference(own))
        if self._beside and not any(self._reopened_at(each.row, iteration) for each in values):
            # What an evaluation job logs between two of the trainer's rows says nothing of them.
            rows = [row for row in rows if not self._reopened_at(row, self._iteration(row) or 0)]
        if not rows or len(rows) > _MAX_STRAY_ROWS:
            return not rows
        # Rows numbered otherwise are side notes, unless the numbers rise with every row.
        before, last, after = map(self._iteration, (start - 2, rows[-1], rows[-1] + 1))
        if (before is None or before < iteration) and (after is None or after > (last or 0)):
            return False
        compared = {value.name for value in values}
        return all(
            len(self._reader.values_in(self._series[name], rows)) <= (name not in compared)
            for name in self.names
        )

    def _is_next_to(
        self, record: CheckpointRecord, start: int, stop: int, value: LoggedValue
    ) -> bool:
        """Say whether neither training nor another save came between a value and a save."""
        at = self._order[record.name]
        indexes = range(at, -1, -1) if value.row < start else range(at, len(self._records))
        others = map(self._records.__getitem__, indexes)
        nearest = next((r for r in others if r.iteration != record.iteration), None)
        is_parted = nearest is not None and start <= self._place(nearest) <= stop
        return not is_parted and self._stood_still(start, stop, value)

    def _may_run_ahead(
        self, record: CheckpointRecord, value: LoggedValue, place: int, beside: list[str]
    ) -> bool:
        """Say whether a save may be of the rows before it, and numbered as by `epoch + 1`.

        A loop that saves and then scores looks the same, except at its two ends. The sign is
        that the value's metric, or one `beside` it, has the save between two of its rows.
        """
        if self._iteration(place - 1) != value.iteration - 1:
            return False
        spanning = (
            name
            for name in (value.name, *beside)
            if self._last_row(name, before=value.row + 1) >= place
            and self._iteration(self._last_row(name, before=place)) == value.iteration - 1
        )
        if (name := next(spanning, None)) is None:
            return False
        first_row, _ = next(self._values(name, self._start(record.attempt)))
        first, last = self._iteration(first_row) or 0, self._records[-1]
        earliest = next(r for r in self._records if r.attempt == record.attempt)
        began_with_a_save = any(r.iteration - first < r.order[1] for r in (earliest, record))
        ended_with_one = self._iteration(self._last_row(name)) == last.iteration - 1
        return ended_with_one or not began_with_a_save

    def _looks_back(
        self, value: LoggedValue, end: int, final: int | None, reached: _Reached
    ) -> bool:
        """Say whether a value is an evaluation of earlier weights, and not on a count of its own.

        Either its metric followed training at a distance up to the `final` iteration. Or it came
        after the training, which ends at the row `end`, and did not lag during it.
        """
        if self._iteration(self._last_row(value.name)) == final:
            return True
        if value.row < end or self._lags(self._last_row(value.name, before=end), reached):
            return False
        first, _ = next(self._values(value.name, end))
        iteration, previous = self._iteration(first) or 0, self._iteration(first - 1)
        is_counted_on = iteration == (0 if previous is None else previous + 1)
        return not (is_counted_on and self._rows_at(iteration)[0] == first)

    def _lags(self, row: int, reached: _Reached) -> bool:
        """Say whether training had passed a row's iteration when it was logged."""
        iteration, training = self._iteration(row), reached(row)
        return iteration is not None and training is not None and iteration < training

    def _saved_before(self, row: int) -> int | None:
        """Return the iteration of the last save before a row."""
        count = bisect.bisect(self._records, row, key=self._place)
        return self._records[count - 1].iteration if count else None

    def _is_unnumbered(self, value: LoggedValue) -> bool:
        """Say whether skelly chose a value's iteration, which training may have reached too."""
        return (value.iteration, self._times_at(value.iteration)[value.row]) in self._unnumbered

    @functools.cached_property
    def _unnumbered(self) -> set[tuple[int, float]]:
        found: set[tuple[int, float]] = set()
        for journal in self._journals:
            if journal.is_reopened or journal.is_summary:
                with contextlib.suppress(OSError):  # The trial has been moved since it was indexed.
                    rows = unnumbered_rows(self._trial.journal(journal))
                    found |= {(row["iteration"], row["logged_at"]) for row in rows}
        return found

    def _reopened_at(self, row: int, iteration: int) -> tuple[Journal, int] | None:
        """Return the journal and the line, from 1, of a row that `reopen` logged."""
        if not self._beside:
            return None
        return self._reopened.get((iteration, self._times_at(iteration).get(row, -1.0)))

    @functools.cached_property
    def _reopened(self) -> dict[tuple[int, float], tuple[Journal, int]]:
        found = {}
        for journal in self._journals:
            if journal.is_reopened:
                with contextlib.suppress(OSError):  # The trial has been moved since it was indexed.
                    for line, row in enumerate(rows_after(self._trial.journal(journal), 0), 1):
                        if row:
                            found[row["iteration"], row["logged_at"]] = journal, line
        return found

    def _is_left_behind(self, value: LoggedValue, later_attempt: int) -> bool:
        """Say whether `reopen` put a value past its attempt's end, where a resume then trained."""
        attempt = self._attempt_of(value.row)
        return attempt < later_attempt and any(
            journal.attempt == attempt and read.abandoned and value.iteration > read.abandoned.last
            for journal, read in self._journals.items()
        )

    def _is_late(self, record: CheckpointRecord, cited: LoggedValue) -> bool:
        """Say whether the monitor was logged at another iteration before the save."""
        latest = self._last_row(cited.name, before=self._place(record, cited.row))
        return latest > cited.row and self._iteration(latest) != cited.iteration

    def _late_saves_are_of_bests(self, attempt: int) -> bool:
        """A script may keep its best weights in memory, and save them later.

        Each is then the best since the save before, as in folds, or the best so far. Several may
        be saved together, of which one is.
        """
        monitors, since = self._reader.monitors(self._trial.id), self._start(attempt)
        own = (record for record in self._records if record.attempt == attempt)
        for place, together in itertools.groupby(own, key=self._place):
            late = [c for r in together if (c := self.cited_by(r)) and self._is_late(r, c)]
            if late and not any(
                self._is_best(
                    cited, monitors.get(cited.name), since if cited.row >= since else 0, place
                )
                for cited in late
            ):
                return False
            since = place
        return True

    def _is_early_stopping(self, record: CheckpointRecord, value: LoggedValue) -> bool:
        """Say whether a trial's one save came well after its best value, and has that number."""
        if record.order != (1, 1) or len(self._records) > 1:
            return False
        place = self._place(record)
        later = (row for row, _ in self._values(value.name, value.row + 1) if row < place)
        rows = [next(self._values(value.name, 0))[0], *itertools.islice(later, 2)]
        # Where rows number themselves, they count epochs only if the metric is in each.
        counts_rows = value.row == value.iteration and rows[:2] != [0, value.row + 1]
        is_best = self._is_best(value, guess_mode(value.name), 0, place)
        return len(rows) == 3 and not counts_rows and is_best

    def _is_best(self, value: LoggedValue, mode: Mode | None, start: int, stop: int) -> bool:
        """Say whether no value of a metric between two rows was logged as better than this."""
        own = self._as_logged(value.name, value.iteration).get(value.row)
        if mode is None or own is None or isinstance(own, str) or own != own:
            return False
        pairs = itertools.takewhile(lambda pair: pair[0] < stop, self._values(value.name, start))
        if corrected := [iteration for name, iteration in self._entries if name == value.name]:
            rows = {row for iteration in corrected for row in self._rows_at(iteration)}
            old = (pair for i in corrected for pair in self._as_logged(value.name, i).items())
            others: Iterable[tuple[int, Value]] = itertools.chain(
                (pair for pair in pairs if pair[0] not in rows),
                (pair for pair in old if start <= pair[0] < stop),
            )
        else:
            others = pairs
        sign = -1 if mode == "max" else 1
        return not any(sign * v < sign * own for _, v in others if not isinstance(v, str))

    def _place(self, record: CheckpointRecord, near: int = 0) -> int:
        """Return how many rows came before a save. Where damage blurs that, lean to `near`."""
        lines = doubt = 0
        for journal, read in self._journals.items():
            if journal.attempt == record.attempt:
                counted = min(record.lines.get(journal.name, 0), read.lines)
                lines += counted + sum(
                    by
                    for line, iteration, by in self._shifts.get(journal.name, ())
                    if (line, iteration if by > 0 else record.iteration)
                    <= (counted, record.iteration)
                )
                if read.only_media:
                    lines -= bisect.bisect(self._media_lines(journal.name), counted)
                doubt += read.lines - read.rows if read.leading_rows < counted else 0
        place = self._start(record.attempt) + lines
        return min(place, max(place - doubt, near + 1))

    def _start(self, attempt: int) -> int:
        earlier = ((j.name, read) for j, read in self._journals.items() if j.attempt < attempt)
        rows = sum(
            read.rows - read.only_media + self._shift_of.get(name, 0) for name, read in earlier
        )
        return self._shift_of.get("", 0) + rows

    def _attempt_of(self, row: int) -> int:
        return max((j.attempt for j in self._journals if self._start(j.attempt) <= row), default=1)

    def _iteration(self, row: int) -> int | None:
        found = next(self._reader.look_up(self._trial.id, "iteration", [row]), None)
        return None if found is None else int(found)

    def _last_row(self, name: str, before: int | None = None) -> int:
        return self._reader.last_row(self._series[name], before)

    def _values(self, name: str, start: int) -> Iterator[tuple[int, Value]]:
        pairs = self._reader.numbered(self._series[name], start)
        return (pair for pair in pairs if pair[0] >= start)
