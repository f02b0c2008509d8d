"""Reading trials' rows as plain values, a bounded batch at a time.

A frame is not used, since it holds everything at once and cannot tell a logged NaN from a gap.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.index.arrays import values_between
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry


class Stretch(NamedTuple):
    """Some of one trial's rows.

    Attributes:
        series: By column, the rows among them that have a value, and those values.
    """

    trial: TrialEntry
    rows: range
    series: dict[str, tuple[list[int], list[Value]]]

    def column(self, name: str) -> Sequence[Value | None]:
        """Return a value for each row, with None for a gap."""
        rows, values = self.series.get(name, ([], []))
        if len(rows) == len(self.rows):
            return values
        found = dict(zip(rows, values, strict=True))
        return list(map(found.get, self.rows)) if found else [None] * len(self.rows)

    def records(self) -> list[dict[str, Any]]:
        """Return each row's values by column. Gaps are left out, so they cost nothing."""
        records: list[dict[str, Any]] = [{} for _ in self.rows]
        for name, (rows, values) in self.series.items():
            for row, value in zip(rows, values, strict=True):
                records[row - self.rows.start][name] = value
        return records


def read_stretches(
    index: Index,
    trials: Iterable[TrialEntry],
    size: int,
    columns: dict[str, str] | None = None,
    widths: Mapping[str, float] | None = None,
) -> Iterator[list[Stretch]]:
    """Yield the rows that the trials had, `size` at a time.

    Each batch is a read of its own, so that the database is free while the output waits.

    Args:
        columns: The series to read, each with its column. Default: all, by their own names.
        widths: How much of `size` one row of each trial takes. Default: 1.
    """
    index = copy.copy(index)
    index.max_age_s = math.inf  # Or each batch would look at every trial's files again.
    for spans in _cut(trials, size, widths or {}):
        yield index.read(functools.partial(_read, spans=spans, columns=columns))


def _cut(
    trials: Iterable[TrialEntry], size: int, widths: Mapping[str, float]
) -> Iterator[list[tuple[TrialEntry, range]]]:
    """Group short trials and split long ones, into batches of `size`."""
    spans, room = [], float(size)
    for trial in trials:
        rows, width = range(trial.row_count), widths.get(trial.id, 1)
        while rows:
            count = max(math.ceil(room / width), 1)
            taken, rows = rows[:count], rows[count:]
            spans.append((trial, taken))
            room -= len(taken) * width
            if room <= 0:
                yield spans
                spans, room = [], size
    if spans:
        yield spans


def _read(
    reader: Reader, spans: list[tuple[TrialEntry, range]], columns: dict[str, str] | None
) -> list[Stretch]:
    stretches = []
    for trial, rows in spans:
        ids = reader.series_ids(trial.id)
        wanted = {column: ids[n] for n, column in columns.items() if n in ids} if columns else ids
        found = {column: values_between(reader, key, rows) for column, key in wanted.items()}
        stretches.append(Stretch(trial, rows, found))
        if stretches[-1].column("iteration")[-1] is None:
            raise SkellyError(
                f"Trial {trial.id} was resumed or deleted meanwhile. Export again.", kind="changed"
            )
    return stretches
