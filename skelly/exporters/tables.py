"""A project's rows or trials as plain values, a bounded batch at a time.

The columns are those of `df_from_proj` and `Project.trials`. A frame is not used, since it holds
everything at once and cannot tell a logged NaN from a gap.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skelly.base.values import RESERVED_NAMES
from skelly.errors import SkellyError, suggest
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.postprocess.catalog import TrialTable, column_names, param_names

_CELLS_PER_BATCH = 250_000
_MIN_ROWS_PER_BATCH = 1_000

# Each column's values, with None for a gap.
Batch = dict[str, list[Any]]
# Each row's values. Gaps are left out, so they cost nothing.
Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Table:
    """What to export. `batches` can be called again, and yields the same rows.

    Attributes:
        time_column: The column that holds ISO 8601 times.
        batches: Yields the rows read so far, the rows to read, and a batch.
        records: Does the same, row by row.
        tags_column: The column that holds each trial's tags, if there is one.
    """

    columns: list[str]
    time_column: str
    trial_count: int
    batches: Callable[[], Iterator[tuple[int, int, Batch]]]
    records: Callable[[], Iterator[tuple[int, int, Records]]]
    tags_column: str | None = None


def trials_table(index: Index, where: str | None, metrics: Sequence[str]) -> Table:
    """Return a row per trial, with the statistics of `metrics`, or else of every numeric one."""

    def read(reader: Reader) -> tuple[Batch, str]:
        table = TrialTable(reader)
        _check_names(table, metrics)
        trials = table.select(where)
        columns = table.columns(metrics or table.numeric_metric_names)
        cells = {name: list(map(column, trials)) for name, column in columns.items()}
        return cells, table.tags_column

    batch, tags = index.read(read)
    count = len(batch["trial_id"])

    def records() -> Iterator[tuple[int, int, Records]]:
        rows = (zip(batch, row, strict=True) for row in zip(*batch.values(), strict=True))
        yield count, count, [{name: v for name, v in row if v is not None} for row in rows]

    return Table(
        list(batch), "started_at", count, lambda: iter([(count, count, batch)]), records, tags
    )


def rows_table(index: Index, where: str | None, metrics: Sequence[str]) -> Table:
    """Return a row per `metric()` call so far; given `metrics`, only those that logged one."""

    def read(reader: Reader) -> tuple[list[TrialEntry], list[str]]:
        table = TrialTable(reader)
        _check_names(table, metrics)
        trials = table.select(where)
        logged = (name for trial in trials for name in reader.series_ids(trial.id))
        return trials, [n for n in dict.fromkeys(metrics or logged) if n not in RESERVED_NAMES]

    trials, names = index.read(read)
    index.max_age_s = math.inf  # Or each batch would look at every trial's files again.
    params = column_names(param_names(trials), RESERVED_NAMES, "param.")
    series = {"iteration": "iteration", "logged_at": "logged_at"}
    series |= column_names(names, params.values(), "metric.")
    columns = ["trial_id", *series.values(), *params.values()]
    size = max(_CELLS_PER_BATCH // len(columns), _MIN_ROWS_PER_BATCH)
    total = sum(trial.row_count for trial in trials)

    def batches() -> Iterator[tuple[int, int, Batch]]:
        done = 0
        for spans in _cut(trials, size):
            # A read for each batch, so that the database is free while the output blocks.
            batch = index.read(functools.partial(_read, spans=spans, series=series, params=params))
            done += len(batch["trial_id"])
            if metrics:
                batch = _rows_with_any(batch, [series[name] for name in names])
            batch["logged_at"] = _times(batch["logged_at"])
            yield done, total, batch

    def records() -> Iterator[tuple[int, int, Records]]:
        width = index.read(lambda reader: max((_width(reader, t) for t in trials), default=1))
        done = 0
        for spans in _cut(trials, max(_CELLS_PER_BATCH // width, 1)):
            read = functools.partial(
                _read_records, spans=spans, series=series, params=params, narrowed=bool(metrics)
            )
            done += sum(len(span.rows) for span in spans)
            yield done, total, index.read(read)

    return Table(columns, "logged_at", len(trials), batches, records)


def _check_names(table: TrialTable, metrics: Sequence[str]) -> None:
    for name in metrics:
        if name not in table.metric_names:
            hint = suggest(name, table.metric_names)
            raise SkellyError(f"No trial logged a metric named {name!r}. {hint}")


class _Span(NamedTuple):
    trial: TrialEntry
    rows: range


def _cut(trials: list[TrialEntry], size: int) -> Iterator[list[_Span]]:
    """Group short trials and split long ones, into batches of `size` rows."""
    spans, room = [], size
    for trial in trials:
        rows = range(trial.row_count)
        while rows:
            taken, rows = rows[:room], rows[room:]
            spans.append(_Span(trial, taken))
            room -= len(taken)
            if not room:
                yield spans
                spans, room = [], size
    if spans:
        yield spans


def _read(
    reader: Reader, spans: list[_Span], series: dict[str, str], params: dict[str, str]
) -> Batch:
    batch: Batch = {column: [] for column in ("trial_id", *series.values(), *params.values())}
    for trial, rows in spans:
        ids = reader.series_ids(trial.id)
        batch["trial_id"] += [trial.id] * len(rows)
        for name, column in series.items():
            batch[column] += _values(reader, ids.get(name), rows)
        for name, column in params.items():
            batch[column] += [trial.params.get(name)] * len(rows)
        if batch["iteration"][-1] is None:
            raise _changed(trial)
    return batch


def _width(reader: Reader, trial: TrialEntry) -> int:
    """Return how many values a trial's rows have, on average."""
    values = sum(map(reader.length, reader.series_ids(trial.id).values()))
    return 1 + values // max(trial.row_count, 1) + len(trial.params)


def _read_records(
    reader: Reader,
    spans: list[_Span],
    series: dict[str, str],
    params: dict[str, str],
    narrowed: bool,
) -> Records:
    records: Records = []
    for trial, rows in spans:
        ids = reader.series_ids(trial.id)
        found: Records = [{"trial_id": trial.id} for _ in rows]
        for name, column in series.items():
            for row, value in reader.values_in(ids[name], rows).items() if name in ids else ():
                found[row - rows.start][column] = value
        if "iteration" not in found[-1]:
            raise _changed(trial)
        own = {column: v for n, column in params.items() if (v := trial.params.get(n)) is not None}
        records += [r | own for r in found if not narrowed or len(r) > len(RESERVED_NAMES)]
    for record, time in zip(records, _times([r["logged_at"] for r in records]), strict=True):
        record["logged_at"] = time
    return records


def _changed(trial: TrialEntry) -> SkellyError:
    return SkellyError(f"Trial {trial.id} was resumed or deleted meanwhile. Export again.")


def _values(reader: Reader, series_id: int | None, rows: range) -> list[Any]:
    found = {} if series_id is None else dict(reader.numbered(series_id, rows[0], rows[-1]))
    return list(map(found.get, rows)) if found else [None] * len(rows)


def _rows_with_any(batch: Batch, columns: list[str]) -> Batch:
    cells = zip(*(batch[column] for column in columns), strict=True)
    kept = [at for at, row in enumerate(cells) if row.count(None) < len(row)]
    return {column: [values[at] for at in kept] for column, values in batch.items()}


def _times(seconds: list[float]) -> list[str]:
    moments = np.rint(np.array(seconds, np.float64) * 1e6).astype(np.int64).view("M8[us]")
    return [f"{text}+00:00" for text in np.datetime_as_string(moments).tolist()]
