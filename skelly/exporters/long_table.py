"""A row per value, which costs nothing for the names that a `metric()` call did not log."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelly.exporters.stretches import Stretch, read_stretches
from skelly.exporters.tables import Cells, ExportTable, Records, iso_times, values_per_row
from skelly.index.index import Index
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import ROW_AXES, column_names
from skelly.postprocess.tables import long_form
from skelly.postprocess.view import View

_VALUES_PER_BATCH = 50_000
# A batch asks for each of a trial's names, so it should hold several values of each.
_MIN_VALUES_PER_NAME = 10


def long_table(index: Index, where: str | None, metrics: Sequence[str], kind: str) -> ExportTable:
    """Return every value so far, or those of `metrics`, as the format `kind` holds them exactly."""

    def read(view: View) -> tuple[Sequence[TrialEntry], list[str], dict[str, float], int]:
        view.check_metrics(metrics)
        view = view.where(where)
        widths = {trial.id: values_per_row(view, trial, metrics) for trial in view.trials}
        return view.trials, view.params.names, widths, len(metrics or view.metric_names)

    trials, names, widths, name_count = View.read(index, read)
    params = column_names(names, [*long_form.COLUMNS, long_form.TEXT_COLUMN], "param.")
    own = [*long_form.COLUMNS, *([long_form.TEXT_COLUMN] if kind == "parquet" else [])]
    columns = [*own, *params.values()]
    size = max(_VALUES_PER_BATCH, _MIN_VALUES_PER_NAME * name_count)
    series = {name: name for name in (*ROW_AXES, *metrics)} if metrics else None

    def batches() -> Iterator[tuple[int, Cells]]:
        for stretches in read_stretches(index, trials, size, series, widths):
            cells: Cells = {column: [] for column in columns}
            for stretch in stretches:
                _add(cells, stretch, params)
            if kind == "parquet":
                _split_by_type(cells)
            elif kind != "jsonl":
                _quote_fragile_text(cells)
            yield sum(len(stretch.rows) for stretch in stretches), cells

    def records() -> Iterator[tuple[int, Records]]:
        for count, cells in batches():
            rows = (zip(cells, row, strict=True) for row in zip(*cells.values(), strict=True))
            yield count, [{name: v for name, v in row if v is not None} for row in rows]

    samples: Cells = {column: [""] for column in own}
    samples |= {"iteration": [0], "row": [0], "value": [0.0]}
    samples |= {column: [t.params.get(n) for t in trials] for n, column in params.items()}
    total = sum(trial.row_count for trial in trials)
    return ExportTable(columns, "logged_at", len(trials), total, batches, records, samples=samples)


def _add(cells: Cells, stretch: Stretch, params: dict[str, str]) -> None:
    """Append a stretch's values by row, and within a row in the order that the names first came."""
    rows: list[int] = []
    names: list[str] = []
    values: list[Any] = []
    for name, (held, logged) in stretch.series.items():
        if name not in ROW_AXES:
            rows += held
            values += logged
            names += itertools.repeat(name, len(held))
    order = np.argsort(np.array(rows, np.int64), kind="stable").tolist()
    rows, values = [rows[at] for at in order], [values[at] for at in order]
    start, trial = stretch.rows.start, stretch.trial
    iterations, times = stretch.column("iteration"), iso_times(stretch.column("logged_at"))
    cells["trial_id"] += [trial.id] * len(rows)
    cells["iteration"] += [iterations[row - start] for row in rows]
    cells["logged_at"] += [times[row - start] for row in rows]
    cells["row"] += rows
    cells["metric"] += [names[at] for at in order]
    cells["value"] += values
    cells["type"] += [long_form.TYPE_NAMES[type(value)] for value in values]
    for name, column in params.items():
        cells[column] += [trial.params.get(name)] * len(rows)


def _split_by_type(cells: Cells) -> None:
    """Make `value` all floats. Text, and the digits of an integer that no float holds, go aside."""
    values = cells["value"]
    texts = cells[long_form.TEXT_COLUMN] = [None] * len(values)
    for at, value in enumerate(values):
        if type(value) is str:
            values[at], texts[at] = None, value
        elif type(value) is not float:
            values[at] = float(value)
            texts[at] = None if values[at] == value else str(value)


def _quote_fragile_text(cells: Cells) -> None:
    for at, value in enumerate(cells["value"]):
        if type(value) is str and (quoted := long_form.quoted(value)):
            cells["value"][at], cells["type"][at] = quoted, long_form.QUOTED
