"""The tables of `df_from_proj` and `Project.trials` as plain values, ready to be written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skelly.exporters.stretches import Stretch, read_stretches
from skelly.index.index import Index
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import ROW_AXES, RowLayout
from skelly.postprocess.tables.long_form import warn_if_mostly_gaps
from skelly.postprocess.view import View

_CELLS_PER_BATCH = 250_000
_MIN_ROWS_PER_BATCH = 1_000

# Each column's values, with None for a gap.
Cells = dict[str, list[Any]]
# Each row's values. Gaps are left out, so they cost nothing.
Records = list[dict[str, Any]]


@dataclass(frozen=True)
class ExportTable:
    """What to export. `batches` can be called again, and yields the same rows.

    Attributes:
        time_column: The column that holds ISO 8601 times.
        total: The rows to read, of which some may be left out.
        batches: Yields how many rows it read, and the batch that they gave.
        records: Does the same, row by row.
        tags_column: The column that holds each trial's tags, if there is one.
        samples: Values that show each column's type, where that is known without reading.
    """

    columns: list[str]
    time_column: str
    trial_count: int
    total: int
    batches: Callable[[], Iterator[tuple[int, Cells]]]
    records: Callable[[], Iterator[tuple[int, Records]]]
    tags_column: str | None = None
    samples: Cells | None = None


def trials_table(index: Index, where: str | None, metrics: Sequence[str]) -> ExportTable:
    """Return a row per trial, with the statistics of `metrics`, or else of every numeric one."""

    def read(view: View) -> tuple[Cells, str]:
        view.check_metrics(metrics)
        trials = view.where(where).trials
        columns = view.columns(metrics or view.numeric_metric_names)
        return {name: list(map(get, trials)) for name, get in columns.items()}, view.tags_column

    cells, tags = View.read(index, read)
    count = len(cells["trial_id"])

    def batches() -> Iterator[tuple[int, Cells]]:
        yield count, cells

    def records() -> Iterator[tuple[int, Records]]:
        rows = (zip(cells, row, strict=True) for row in zip(*cells.values(), strict=True))
        yield count, [{name: v for name, v in row if v is not None} for row in rows]

    return ExportTable(list(cells), "started_at", count, count, batches, records, tags)


def rows_table(
    index: Index, where: str | None, metrics: Sequence[str], *, has_gaps: bool = True
) -> ExportTable:
    """Return a row per `metric()` call so far; given `metrics`, only those that logged one.

    Args:
        has_gaps: Whether the format writes a cell for each gap.
    """

    def read(view: View) -> tuple[Sequence[TrialEntry], RowLayout]:
        view.check_metrics(metrics)
        view = view.where(where)
        logged = (name for trial in view.trials for name in view.reader.series_ids(trial.id))
        return view.trials, RowLayout(metrics or logged, view.params.names)

    trials, layout = View.read(index, read)
    total = sum(trial.row_count for trial in trials)

    @functools.cache
    def count_values() -> int:
        def count(view: View) -> float:
            return sum(values_per_row(view, t, metrics) * t.row_count for t in trials)

        return round(View.read(index, count)) - len(ROW_AXES) * total

    if has_gaps:
        warn_if_mostly_gaps(
            min(total, count_values()) if metrics else total,
            len(layout.metrics),
            count_values,
            "Ctrl-C stops it. --long writes a row per value, and --metric keeps fewer columns.",
        )

    def batches() -> Iterator[tuple[int, Cells]]:
        size = max(_CELLS_PER_BATCH // len(layout.columns), _MIN_ROWS_PER_BATCH)
        for stretches in read_stretches(index, trials, size, layout.series):
            yield _length(stretches), _cells(stretches, layout, narrowed=bool(metrics))

    def records() -> Iterator[tuple[int, Records]]:
        widths = View.read(
            index, lambda view: {t.id: values_per_row(view, t, ()) + len(t.params) for t in trials}
        )
        for stretches in read_stretches(index, trials, _CELLS_PER_BATCH, layout.series, widths):
            yield _length(stretches), _records(stretches, layout, narrowed=bool(metrics))

    return ExportTable(layout.columns, "logged_at", len(trials), total, batches, records)


def _length(stretches: list[Stretch]) -> int:
    return sum(len(stretch.rows) for stretch in stretches)


def values_per_row(view: View, trial: TrialEntry, metrics: Sequence[str]) -> float:
    """Return how many values a trial's rows have on average, of some metrics or of all."""
    ids = view.reader.series_ids(trial.id)
    keys = [ids[name] for name in (*ROW_AXES, *metrics) if name in ids] if metrics else ids.values()
    return max(sum(map(view.reader.length, keys)) / max(trial.row_count, 1), 1)


def _cells(stretches: list[Stretch], layout: RowLayout, *, narrowed: bool) -> Cells:
    cells: Cells = {column: [] for column in layout.columns}
    for stretch in stretches:
        trial, count = stretch.trial, len(stretch.rows)
        cells["trial_id"] += [trial.id] * count
        for column in layout.series.values():
            cells[column] += stretch.column(column)
        for name, column in layout.params.items():
            cells[column] += [trial.params.get(name)] * count
    if narrowed:
        rows = zip(*(cells[layout.series[name]] for name in layout.metrics), strict=True)
        kept = [at for at, row in enumerate(rows) if row.count(None) < len(row)]
        cells = {column: [values[at] for at in kept] for column, values in cells.items()}
    return cells | {"logged_at": iso_times(cells["logged_at"])}


def _records(stretches: list[Stretch], layout: RowLayout, *, narrowed: bool) -> Records:
    records: Records = []
    for stretch in stretches:
        trial = stretch.trial
        params = {c: v for n, c in layout.params.items() if (v := trial.params.get(n)) is not None}
        rows = (row for row in stretch.records() if not narrowed or len(row) > len(ROW_AXES))
        records += [{"trial_id": trial.id, **row, **params} for row in rows]
    for record, time in zip(records, iso_times([r["logged_at"] for r in records]), strict=True):
        record["logged_at"] = time
    return records


def iso_times(seconds: Sequence[Any]) -> list[str]:
    """Spell Unix times in ISO 8601, to the microsecond."""
    moments = np.rint(np.array(seconds, np.float64) * 1e6).astype(np.int64).view("M8[us]")
    return [f"{text}+00:00" for text in np.datetime_as_string(moments).tolist()]
