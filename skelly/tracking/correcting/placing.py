"""Working out which rows a correction changes, so that a metric's values keep their order."""

from __future__ import annotations

import bisect
import heapq
import itertools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from skelly.folder.corrections import Edit, Entry
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, is_only_media, media_in, rows_after
from skelly.folder.trial_dir import TrialDir

# Encoded values, by metric and then by iteration.
NewValues = Mapping[str, Mapping[int, list[Any]]]

# A new row is timed just after the one that it follows, so that a time axis stays in order.
_TICK_S = 1e-6


class _Line(NamedTuple):
    """A row as it was logged. Lines sort in the order of rows."""

    attempt: int
    clock: float
    journal: Journal
    number: int
    iteration: int
    logged_at: float
    values: dict[str, Any]


def place(
    trial: TrialDir, history: RowHistory, new: NewValues, *, of_media: bool = False
) -> list[Entry]:
    """Return the entries that put new values, or media, in place of those at their iterations."""
    if not new:
        return []
    journals = (_lines_of(trial, history, journal, new, of_media) for journal in history.to_read)
    placer = _Placer(list(heapq.merge(*journals)), history.attempt)
    return [entry for name, values in new.items() for entry in placer.entries(name, values)]


def _lines_of(
    trial: TrialDir, history: RowHistory, journal: Journal, names: Collection[str], of_media: bool
) -> Iterator[_Line]:
    clock = 0.0
    rows = itertools.islice(rows_after(trial.journal(journal), 0), history.to_read[journal])
    for number, row in enumerate(rows, 1):
        if row:
            iteration, logged_at = row["iteration"], row["logged_at"]
            clock = max(clock, logged_at)
            if history.counts(journal, number, iteration) and (of_media or not is_only_media(row)):
                logged = media_in(row) if of_media else row["values"]
                values = {name: value for name, value in logged.items() if name in names}
                yield _Line(journal.attempt, clock, journal, number, iteration, logged_at, values)


class _Placer:
    """Rows are known here by their places in `lines`."""

    def __init__(self, lines: list[_Line], attempt: int) -> None:
        self._lines, self._attempt = lines, attempt
        self._reached = list(itertools.accumulate((line.iteration for line in lines), max))
        self._training: dict[int, list[int]] = defaultdict(list)
        for at, line in enumerate(lines):
            if not line.journal.is_reopened:
                self._training[line.iteration].append(at)

    def entries(self, name: str, new: Mapping[int, list[Any]]) -> Iterator[Entry]:
        old: dict[int, list[int]] = defaultdict(list)
        for at, line in enumerate(self._lines):
            if line.values.get(name) is not None:
                old[line.iteration].append(at)
        # Of several rows the first keep a value, unless the metric would then end too early.
        staying = {i: rows[: len(new[i])] if i in new else rows for i, rows in old.items()}
        final, end = max(old, default=0), max((rows[-1] for rows in staying.values()), default=0)
        if old and final in new and staying[final][-1] < end:
            staying[final] = old[final][-len(new[final]) :]
        series = sorted(itertools.chain.from_iterable(staying.values()))
        reached = list(itertools.accumulate((self._lines[at].iteration for at in series), max))
        floor = -1
        for iteration, values in sorted(new.items()):
            if iteration in old:
                rows, kept = old[iteration], staying[iteration]
                edits = [self._edit("remove", at, name) for at in rows if at not in kept]
                after = kept[-1]
            else:
                following = bisect.bisect(reached, iteration)
                start = max(floor, series[following - 1] if following else -1)
                stop = series[following] if following < len(series) else len(self._lines)
                rows = self._training.get(iteration, [])
                edits, kept = [], [at for at in rows if start < at < stop][:1]
                passed = bisect.bisect(self._reached, iteration) - 1
                after = floor = kept[0] if kept else max(start, min(passed, stop - 1))
            edits += (self._edit("set", at, name, v) for at, v in zip(kept, values, strict=False))
            edits += (self._insert(after, n, v) for n, v in enumerate(values[len(kept) :], 1))
            yield Entry(name, iteration, self._attempt, self._recurs(rows), tuple(edits))

    def _edit(self, action: Any, at: int, name: str, new: Any = None) -> Edit:
        line = self._lines[at]
        old = line.values.get(name)
        return Edit(action, line.journal.name, line.number, line.logged_at, old, new)

    def _insert(self, after: int, count: int, new: Any) -> Edit:
        lines = self._lines
        logged_at = (lines[max(after, 0)].logged_at if lines else time.time()) + count * _TICK_S
        if after < 0:
            return Edit("insert", "", 0, logged_at, new=new)
        return Edit("insert", lines[after].journal.name, lines[after].number, logged_at, new=new)

    def _recurs(self, rows: list[int]) -> bool:
        """Say whether training was at another iteration between some rows of one."""
        training = [at for at in rows if not self._lines[at].journal.is_reopened]
        between = self._lines[training[0] : training[-1]] if training else []
        return len({line.iteration for line in between if not line.journal.is_reopened}) > 1
