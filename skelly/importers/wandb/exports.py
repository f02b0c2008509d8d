"""The two CSV files that W&B exports: a chart's lines, and the table of runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from skelly.errors import warn
from skelly.importers.runs import Claim, Request, Run, Skipped, SourceRow, stamp_of
from skelly.importers.tables.column_names import plain
from skelly.importers.tables.moments import unix_time
from skelly.importers.tables.opening import open_table
from skelly.importers.tables.survey import Columns, Table, is_whole, survey
from skelly.importers.text_file import BadFile, suffix_of
from skelly.importers.wandb.runs_table import is_runs_table, table_runs

TOOL = "W&B"

_TWINS = ("__min", "__max")
_JOINT = " - "

Reader = Callable[[Table, Columns, str], Iterator[Run | Skipped]]


def claim(folder: Path, entries: list[Path], request: Request) -> Claim | None:
    """Claim the CSV files whose header is one of W&B's."""
    found = {}
    for path in entries:
        if suffix_of(path) in (".csv", ".tsv") and path.is_file():
            try:
                table = open_table(path, request)
            except BadFile:
                continue  # The importer of histories comes next, and reports it.
            if read := _reader_for(table.columns):
                found[path] = _runs(table, read, request)
    return Claim((run for runs in found.values() for run in runs), found) if found else None


def _reader_for(names: list[str]) -> Reader | None:
    lines = [name for name in names if name.lower().endswith(_TWINS) and _JOINT in name]
    if lines or (names[0] == "Step" and names[1:] and all(_JOINT in name for name in names[1:])):
        return _chart_runs
    return table_runs if is_runs_table(names) else None


def _runs(table: Table, read: Reader, request: Request) -> Iterator[Run | Skipped]:
    try:
        stamp = stamp_of([table.path])
        columns = survey(table, request.decimal)
        if not any(column.is_filled for column in columns.values()):
            raise BadFile(table.path, "it has a header but no rows. Export it again.")
        yield from read(table, columns, stamp)
    except BadFile as error:
        yield error.skipped()


def _chart_runs(table: Table, columns: Columns, stamp: str) -> Iterator[Run]:
    """Yield a run for each line. Its minimum and maximum only describe W&B's own thinning."""
    axis = next((name for name in columns if _JOINT not in name), table.columns[0])
    lines = [x for x in columns if _JOINT in x and x != axis and not x.lower().endswith(_TWINS)]
    by_run: dict[str, dict[str, str]] = {}
    for line in lines:
        run, _, metric = line.rpartition(_JOINT)
        by_run.setdefault(run, {})[metric] = line
    is_time = "time" in plain(axis) and "timestep" not in plain(axis)
    is_step = columns[axis].is_whole and not is_time
    if not is_step and not all("_step" in metrics for metrics in by_run.values()):
        warn(f"{table.path}: {axis!r} counts no steps, so a run's points are numbered from 0.")

    def rows(metrics: dict[str, str]) -> Iterator[SourceRow]:
        count = 0
        for _, record in table.records():
            cells = columns.values_in(record, metrics.values())
            values = {metric: cells[line] for metric, line in metrics.items() if line in cells}
            own_step = values.pop("_step", None)
            if not values:
                continue
            x = columns[axis].value(record.get(axis, ""))
            step = x if is_step else own_step
            time = unix_time(x) if is_time and x is not None else None
            if not is_step and time is None and x is not None:
                values[axis] = x
            yield int(step) if step is not None and is_whole(step) else count, time, values
            count += 1

    for name, metrics in by_run.items():
        yield Run(table.path, stamp, functools.partial(rows, metrics), part=name, name=name)
