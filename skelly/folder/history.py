"""Which rows and checkpoints of a resumed trial still count."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skelly.base.values import INT64
from skelly.folder.journal import (
    Journal,
    Row,
    has_reached,
    parse_line,
    rows_after,
    training_rows_backwards,
)
from skelly.folder.record import Attempt, Kept, Record
from skelly.folder.trial_dir import TrialDir

# Most trials have no corrections, and never load their code.
if TYPE_CHECKING:
    from skelly.folder.corrections import Corrections, Edit, Entry

_MAX_CLOSING_ROWS = 20


class Abandoned(NamedTuple):
    """Which rows of a reopened journal scored weights that a resume gave up.

    They follow its first `kept_lines`, and have an iteration from `first` to `last`.
    """

    kept_lines: int
    first: int
    last: int

    def covers(self, line: int, iteration: int) -> bool:
        """Say whether a row, which follows so many lines, is one of them."""
        return line >= self.kept_lines and self.first <= iteration <= self.last


class RowHistory(NamedTuple):
    """One attempt's work together with what it inherited.

    Attributes:
        attempt: The attempt whose own rows and checkpoints all count.
        kept: What counts of earlier attempts.
        journals: Each journal that counts, in order, with its number of lines (None: all).
        reopened: The journals that `reopen` added to other attempts, which count row by row.
            Readers work that out, since a sync can bring such a journal at any time.
        corrections: What `reopen(replace=)` changes in these rows, if it was ever used.
    """

    attempt: int
    kept: Kept
    journals: Mapping[Journal, int | None]
    reopened: Mapping[Journal, Abandoned]
    corrections: Corrections | None = None

    @classmethod
    def of(cls, trial: TrialDir, record: Record | None = None) -> RowHistory:
        """Return the history of the last attempt that restored or wrote anything.

        A resumed job that crashes while loading its data must not hide the work before it.
        """
        attempts = (record or trial.read()).attempts
        journals = [
            journal
            for journal in trial.journals()
            if not (journal.writer and journal.is_held) or _holds_a_row(trial, journal)
        ]
        wrote = {journal.attempt for journal in journals if not journal.is_reopened}
        active = [a for a in attempts if a.kept is not None or a.number in wrote]
        active = active or [attempts[0]]
        attempt = active[-1]
        kept, limits = _kept(attempt), _limits(attempt, journals)

        def lost_since(number: int) -> tuple[int, int]:
            scored = next((a for a in active[::-1] if a.number <= number), attempt)
            return _abandoned_iterations(trial, journals, active[active.index(scored) :])

        reopened = {
            journal: Abandoned(kept["lines"].get(journal.name, 0), *lost_since(journal.attempt))
            for journal in journals
            if journal.is_reopened and journal.attempt != attempt.number
        }
        history = cls(attempt.number, kept, limits, reopened)
        paths = trial.corrections()
        return history._corrected(paths, functools.cache(lost_since)) if paths else history

    def _corrected(
        self, paths: list[Path], lost_since: Callable[[int], tuple[int, int]]
    ) -> RowHistory:
        from skelly.folder.corrections import Corrections

        by_name = {journal.name: journal for journal in self.to_read}

        def counts(entry: Entry, edit: Edit) -> bool:
            if edit.action == "insert" and entry.fills_a_gap:
                first, last = lost_since(entry.attempt)
                if first <= entry.iteration <= last:
                    return False
            if journal := by_name.get(edit.journal):
                return self.counts(journal, edit.line, entry.iteration)
            return not edit.journal

        return self._replace(corrections=Corrections(paths, counts))

    def counts(self, journal: Journal, line: int, iteration: int) -> bool:
        """Say whether a row counts, given its line, from 1, in one of the journals `to_read`."""
        if abandoned := self.reopened.get(journal):
            return not abandoned.covers(line - 1, iteration)
        return line <= (self.journals[journal] or line)

    @property
    def corrected_as(self) -> str:
        """Text that changes whenever the corrections that count may; empty if there are none."""
        if self.corrections is None:
            return ""
        return f"{self.attempt} {self.corrections.version}"

    @property
    def to_read(self) -> dict[Journal, int | None]:
        """`journals` and the whole of `reopened`, in order."""
        return dict(sorted({**self.journals, **dict.fromkeys(self.reopened)}.items()))


def reopened_metrics(trial: TrialDir) -> list[str]:
    """Name the metrics that `reopen` has logged."""
    if not any(journal.is_reopened for journal in trial.journals()):  # Spares reading the record.
        return []
    journals = (each for each in RowHistory.of(trial).to_read if each.is_reopened)
    rows = (row for journal in journals for row in rows_after(trial.journal(journal), 0))
    return list(dict.fromkeys(name for row in filter(None, rows) for name in row["values"]))


def next_iteration(trial: TrialDir, journals: Mapping[Journal, int | None]) -> int:
    """Return the iteration for a row that names none. A look back by `reopen` sets nothing back."""
    training = {journal: lines for journal, lines in journals.items() if not journal.is_reopened}
    rows = (last_row(trial, journals), last_row(trial, training))
    return max((row["iteration"] + 1 for row in rows if row), default=0)


def last_row(trial: TrialDir, journals: Mapping[Journal, int | None]) -> Row | None:
    """Return the last row, but for those of only media, in so many lines of each (None: all)."""
    # The end of what an earlier attempt left is found only by counting its lines.
    for attempt in sorted({journal.attempt for journal in journals}, reverse=True):
        last_rows = [
            row
            for journal, lines in journals.items()
            if journal.attempt == attempt
            for row in _last_rows(trial.journal(journal), lines, 1)
        ]
        if last_rows:
            return max(last_rows, key=lambda row: row["logged_at"])
    return None


def _last_rows(path: Path, lines: int | None, count: int) -> list[Row]:
    stat = os.stat(path)
    return _cached_last_rows(path, lines, count, (stat.st_ino, stat.st_size, stat.st_mtime_ns))


@functools.lru_cache(maxsize=32)
def _cached_last_rows(path: Path, lines: int | None, count: int, version: object) -> list[Row]:
    """A running trial's history is asked for with every batch that is indexed."""
    return list(itertools.islice(training_rows_backwards(path, lines), count))


def _holds_a_row(trial: TrialDir, journal: Journal) -> bool:
    """Say whether a file of one line has a row, which has not reached its journal since."""
    held, holder = parse_line(trial.journal(journal).read_bytes()), journal.holder
    if held is None or holder is None:
        return held is not None
    if journal != holder.held(0):  # Rows that are held together count once the first is written.
        path = trial.journal(holder.held(0))
        first = parse_line(path.read_bytes()) if path.exists() else None
        if first is None or first["logged_at"] != held["logged_at"]:
            return False
    return not has_reached(held, trial.journal(holder))


def _kept(attempt: Attempt) -> Kept:
    return attempt.kept or Kept(lines={}, checkpoints=[])


def _limits(attempt: Attempt, journals: list[Journal]) -> dict[Journal, int | None]:
    lines = _kept(attempt)["lines"]
    return {
        journal: None if journal.attempt == attempt.number else lines[journal.name]
        for journal in journals
        if journal.attempt == attempt.number or lines.get(journal.name)
    }


def _abandoned_iterations(
    trial: TrialDir, journals: list[Journal], attempts: list[Attempt]
) -> tuple[int, int]:
    """Return the ends of the iterations whose weights the first attempt had, and not the last."""
    scored, *later = attempts
    if not later:
        return INT64[-1], INT64[-1] - 1
    current = later[-1]
    if current.kept is None:
        return INT64[0], INT64[-1]
    training = [journal for journal in journals if not journal.is_reopened]
    then, now = _limits(scored, training), _limits(current, training)
    shared = {j: min(now[j] or 0, n or INT64[-1]) for j, n in then.items() if j in now}
    end, fork = last_row(trial, then), last_row(trial, shared)
    # A script that logs now and then saves at iterations which no row has.
    had = [end and end["iteration"], *(_kept(each).get("given_up") for each in later)]
    has = [fork and fork["iteration"], *_restored_from(scored, later)]
    last, shared_to = (max((i for i in each if i is not None), default=None) for each in (had, has))
    if last is None:
        return INT64[-1], INT64[-1] - 1
    if shared_to is None:
        return INT64[0], INT64[-1]
    # A row that named no iteration lies past the end. After a run that finished, it stands for
    # the final weights. After one that was cut short, only a checkpoint was there to be scored.
    is_final_lost = scored.status == "completed" and (not fork or _trained_on(trial, then, fork))
    return min(shared_to + 1, INT64[-1]), INT64[-1] if is_final_lost else last


def _restored_from(scored: Attempt, later: list[Attempt]) -> Iterator[int | None]:
    """Yield the iterations at which resumes took up an attempt's checkpoints that still count."""
    for kept in map(_kept, later):
        for name in kept["checkpoints"][-1:]:
            is_its_own = str(name).startswith(f"checkpoint-{scored.number}-")
            is_shared = is_its_own or name in _kept(scored)["checkpoints"]
            if is_shared and name in _kept(later[-1])["checkpoints"]:
                yield kept.get("restored")


def _trained_on(trial: TrialDir, journals: Mapping[Journal, int | None], after: Row) -> bool:
    """Say whether a metric was logged again after a row, which closing remarks would not be."""
    seen = set(after["values"])
    for journal, lines in journals.items():
        for row in _last_rows(trial.journal(journal), lines, _MAX_CLOSING_ROWS):
            if row["logged_at"] > after["logged_at"]:
                if not seen.isdisjoint(row["values"]):
                    return True
                seen.update(row["values"])
    return False
