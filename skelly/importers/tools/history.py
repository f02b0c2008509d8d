"""Any history in CSV, TSV, JSON or JSON Lines, such as Keras's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from skelly.base.messages import warn
from skelly.base.metric_names import is_score
from skelly.base.text import brief
from skelly.errors import BadFile
from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.column_names import PLURAL_STEPS, STEPS, named, plain
from skelly.importers.tables.doubts import check_one_run
from skelly.importers.tables.layout import ROW_ORDER, TableLayout
from skelly.importers.tables.long_export import LongExport, long_columns
from skelly.importers.tables.long_table import LongTable, id_column, is_export, setting_columns
from skelly.importers.tables.survey import SourceTable, open_table, survey
from skelly.importers.text_file import NotAHistory, suffix_of

TOOL = "History files"

_CONFIGS = (
    *("args", "opt", "config", "hparams", "params", "hyperparameters", "hyperparams"),
    *("options", "cfg", "flags", "variant"),
)
# A config's lists, such as `steps: [30, 60]`, would pass for a history.
CONFIG_NAMES = tuple(stem + suffix for stem in _CONFIGS for suffix in (".yaml", ".yml", ".json"))
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".txt", ".log")
# Such as history.json or train_log.csv.
_HISTORY_NAME = re.compile("hist|metric|progress|loss|curve|(?<![a-z])logs?(?![a-z])")
# The Monitor of Gym and Stable-Baselines3 writes a row for each episode.
_MONITOR_NAMES = {"r": "reward", "l": "length", "t": "time"}
_TENSORBOARD_COLUMNS = {"walltime", "step", "value"}
_TENSORBOARD_NAME = re.compile(r"run[-_].*-tag-(.+)")


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim a folder's tables, or the file that SOURCE names, whatever its extension."""
    files = [x for x in entries if x.is_file() and _is_table(x, request)]
    return Claim((run for path in files for run in _runs(path, request)), files) if files else None


def _is_table(path: Path, request: ImportRequest) -> bool:
    """Most files such as log.txt hold prose, so look inside those."""
    if path == request.source or suffix_of(path) in _SUFFIXES:
        return path == request.source or path.name not in CONFIG_NAMES
    if suffix_of(path) not in _TEXT_SUFFIXES or not _HISTORY_NAME.search(path.name.lower()):
        return False
    try:
        table = open_table(path, request)
    except BadFile:
        return False
    return table.separator != " " and len(table.columns) > 1 and bool(named(table.columns, STEPS))


def _runs(path: Path, request: ImportRequest) -> Iterator[SourceRun | Skipped]:
    """Damage in a file that was only come across is a failure if it seems to be a history."""
    is_meant = path == request.source
    seems_one = is_meant or bool(_HISTORY_NAME.search(path.name.lower()))
    try:
        stamp = file_stamps([path])
        table = open_table(path, request)
        _check_names(table, request.step, seems_one)
        seems_one = is_meant or suffix_of(path) in _SUFFIXES
        yield from _runs_in(table, stamp, request)
    except BadFile as error:
        if is_meant if isinstance(error, NotAHistory) else seems_one:
            yield Skipped.failure(path, error)
        else:  # The account lists the files that share a reason together.
            yield Skipped(str(path), str(error).removeprefix(f"{path}: "))


def _check_names(table: SourceTable, step: str | None, seems_one: bool) -> None:
    """Turn a data set away before reading it all."""
    names = table.columns
    if _is_monitor(table):
        return
    if step and (seems_one or step in names or named(names, [plain(step)])):
        return
    has_scores = any(map(is_score, names))
    if named(names, STEPS) or (has_scores and (seems_one or named(names, PLURAL_STEPS))):
        return
    if not seems_one:
        raise NotAHistory.at(table.path, "no column is named like a step.")
    raise NotAHistory.at(
        table.path,
        f"it has no step column and no score such as a loss, only {brief(names, 100)}. "
        "If it is a history, name its step with --step COLUMN, or number its rows with "
        f"--step {ROW_ORDER}.",
    )


def _runs_in(table: SourceTable, stamp: str, request: ImportRequest) -> Iterator[SourceRun]:
    path = table.path
    long = long_columns(table)
    is_untouched_export = bool(long) or (is_export(table) and table.separator in ("", ","))
    columns = survey(table, request.decimal or ("." if is_untouched_export else None))
    own_step = "iteration" if is_export(table) else ROW_ORDER if _is_monitor(table) else None
    layout = TableLayout(table, columns, request.step or own_step)
    if long:
        yield from LongExport(table, columns, layout, long).runs(request.name_for(path), stamp)
        return
    if not is_export(table):
        layout.find_phase()
    metrics = [column for name, column in columns.items() if name not in layout.apart]
    if not any(column.is_filled for column in metrics):
        raise NotAHistory.at(path, "it has no rows with values.")
    if not any(column.is_numeric for column in metrics) and not is_export(table):
        raise NotAHistory.at(path, "it has no column of numbers. Is it a table with a header?")
    keys = [ids] if (ids := id_column(columns, layout)) else []
    if not keys and request.step != ROW_ORDER:
        keys = setting_columns(table, columns, layout)
    if not (keys or request.step or own_step):
        check_one_run(table, columns, layout)
    if layout.step is None and not (request.step or own_step or keys):
        warn(
            f"{path} has no step column of whole numbers, so its rows are numbered from 0. "
            "Name one with --step COLUMN."
        )
    layout.warn_of_words()
    if keys:
        yield from LongTable(table, columns, layout, keys).runs(request.name_for(path), stamp)
        return

    def rows() -> Iterator[SourceRow]:
        names = _own_names(table)
        for step, time, values in layout.rows(table.records(), run.left_out):
            yield step, time, {names.get(x, x): v for x, v in values.items()} if names else values
        run.left_out.update(table.left_out)

    run = SourceRun(path, stamp, rows, name=request.name_for(path), params=table.params)
    yield run


def _is_monitor(table: SourceTable) -> bool:
    return table.columns[:3] == list(_MONITOR_NAMES)


def _own_names(table: SourceTable) -> dict[str, str]:
    """Return better names for columns. TensorBoard's download has its own in the file's name."""
    match = _TENSORBOARD_NAME.fullmatch(table.path.stem)
    if match and set(map(plain, table.columns)) == _TENSORBOARD_COLUMNS:
        return dict.fromkeys(named(table.columns, ["value"]), match[1])
    return _MONITOR_NAMES if _is_monitor(table) else {}
