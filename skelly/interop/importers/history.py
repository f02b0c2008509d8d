"""Any history in CSV, TSV, JSON or JSON Lines, such as Keras's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from skelly.errors import warn
from skelly.interop.importers.column_names import PLURAL_STEPS, RUNS, STEPS, is_score, named, plain
from skelly.interop.importers.long_table import LongTable, is_export
from skelly.interop.importers.runs import Claim, Request, Run, Skipped, SourceRow, stamp_of
from skelly.interop.importers.survey import Columns, Table, survey
from skelly.interop.importers.tables import ROW_ORDER, Layout, is_named_like_a_history, open_table
from skelly.interop.importers.text_file import BadFile, NotAHistory, suffix_of
from skelly.text import brief

TOOL = "History files"

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TENSORBOARD_COLUMNS = {"walltime", "step", "value"}
_TENSORBOARD_NAME = re.compile(r"run[-_].*-tag-(.+)")


def claim(folder: Path, entries: list[Path], request: Request) -> Claim | None:
    """Claim a folder's tables, or the file that SOURCE names, whatever its extension."""
    files = [
        x for x in entries if (x == request.source or suffix_of(x) in _SUFFIXES) and x.is_file()
    ]
    return Claim((run for path in files for run in _runs(path, request)), files) if files else None


def _runs(path: Path, request: Request) -> Iterator[Run | Skipped]:
    """Damage in a file that was only come across is a failure if it seems to be a history."""
    is_meant = path == request.source
    seems_one = is_meant or is_named_like_a_history(path)
    try:
        stamp = stamp_of([path])
        table = open_table(path, request)
        _check_names(table, request.step, seems_one)
        seems_one = True
        yield from _runs_in(table, stamp, request)
    except BadFile as error:
        yield error.skipped(is_failure=is_meant if isinstance(error, NotAHistory) else seems_one)


def _check_names(table: Table, step: str | None, seems_one: bool) -> None:
    """Turn a data set away before reading it all."""
    names = table.columns
    if step and (seems_one or step in names or named(names, [plain(step)])):
        return
    has_scores = any(map(is_score, names))
    if not (named(names, STEPS) or (has_scores and (seems_one or named(names, PLURAL_STEPS)))):
        raise _no_history(table, seems_one)


def _no_history(table: Table, seems_one: bool) -> NotAHistory:
    if not seems_one:
        return NotAHistory(table.path, "no column is named like a step.")
    return NotAHistory(
        table.path,
        f"it has no step column and no score such as a loss, only {brief(table.columns, 100)}. "
        "If it is a history, name its step with --step COLUMN, or number its rows with "
        f"--step {ROW_ORDER}.",
    )


def _runs_in(table: Table, stamp: str, request: Request) -> Iterator[Run]:
    path = table.path
    is_untouched_export = is_export(table) and table.separator in ("", ",")
    columns = survey(table, request.decimal or ("." if is_untouched_export else None))
    layout = Layout(table, columns, request.step or ("iteration" if is_export(table) else None))
    metrics = [column for name, column in columns.items() if name not in layout.apart]
    if not any(column.is_filled for column in metrics):
        raise NotAHistory(path, "it has no rows with values.")
    if not any(column.is_numeric for column in metrics) and not is_export(table):
        raise NotAHistory(path, "it has no column of numbers. Is it a table with a header?")
    if layout.step is None and not request.step:
        warn(
            f"{path} has no step column of whole numbers, so its rows are numbered from 0. "
            "Name one with --step COLUMN."
        )
    layout.warn_of_words()
    if run_column := _run_column(columns, layout):
        yield from LongTable(table, columns, layout, run_column).runs(request.name_for(path), stamp)
        return

    def rows() -> Iterator[SourceRow]:
        tag = _tensorboard_tag(table)
        for step, time, values in layout.rows(table.records(), run.left_out):
            yield step, time, dict(zip([tag], values.values(), strict=False)) if tag else values
        run.left_out.update(table.left_out)

    run = Run(path, stamp, rows, name=request.name_for(path), params=table.params)
    yield run


def _run_column(columns: Columns, layout: Layout) -> str | None:
    names = (x for x in named(columns, RUNS) if x != layout.step and columns[x].is_filled)
    return next((x for x in names if columns[x].is_whole or not columns[x].is_numeric), None)


def _tensorboard_tag(table: Table) -> str | None:
    """Return the metric's name, which TensorBoard's download has only in its file's name."""
    match = _TENSORBOARD_NAME.fullmatch(table.path.stem)
    return match[1] if match and set(map(plain, table.columns)) == _TENSORBOARD_COLUMNS else None
