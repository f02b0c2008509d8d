"""A table that holds many runs, told apart by columns, as `skelly export` writes one."""

from __future__ import annotations

import contextlib
import functools
import marshal
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from skelly.base.metric_names import is_score
from skelly.base.values import RESERVED_NAMES, Value
from skelly.errors import BadFile
from skelly.folder.record import Status
from skelly.importers.literals import parameter_from_text
from skelly.importers.runs import SourceRow, SourceRun
from skelly.importers.tables.cells import unix_time
from skelly.importers.tables.column_names import INDEX, RATES, RUNS, is_result, named, plain
from skelly.importers.tables.layout import TableLayout
from skelly.importers.tables.survey import Columns, SourceTable
from skelly.postprocess.tables.spreadsheet import cell_text

MAX_RUNS = 100_000

_TRIALS_TABLE = frozenset({"trial_id", "status", "started_at", "duration_s"})

Cells = Mapping[str, Value]

_CHOICES = (
    *("model", "modelname", "arch", "architecture", "method", "algorithm", "algo", "variant"),
    *("config", "optimizer", "dataset", "env", "seed", "fold"),
)
_SIZES = ("batchsize", "hiddensize", "numlayers", "nlayers", "maxdepth", "nestimators")
# As MLflow's, Optuna's and Ray's tables of runs say how each ended.
_ENDINGS: dict[Value, Status] = {
    **dict.fromkeys(("FINISHED", "COMPLETE", "COMPLETED", "TERMINATED"), "completed"),
    **dict.fromkeys(("FAILED", "FAIL", "ERROR"), "failed"),
    "KILLED": "interrupted",
    "PRUNED": "pruned",
    "RUNNING": "running",
}


def id_column(columns: Columns, layout: TableLayout) -> str | None:
    """Return the column of run ids, if there is one."""
    names = (x for x in named(columns, RUNS) if x != layout.step and columns[x].is_filled)
    return next((x for x in names if columns[x].is_whole or not columns[x].is_numeric), None)


def setting_columns(table: SourceTable, columns: Columns, layout: TableLayout) -> list[str]:
    """Return the settings, such as `model` and `seed`, that differ among runs that have no ids."""
    known = named(columns, (*_CHOICES, *_SIZES, *RATES))
    varying = [x for x in known if columns[x].varies and x not in layout.apart]
    if layout.step is None or layout.step == INDEX or not columns[layout.step].varies:
        return varying if any(plain(x) not in RATES for x in varying) else []
    step = columns[layout.step]
    if not (varying and (step.goes_back or step.repeats)):
        return []
    if _start_together(table, varying, step.name):
        return varying
    # A column that only follows the steps, as each episode's seed does, starts no run again.
    return named(varying, _CHOICES) if step.goes_back else []


def _start_together(table: SourceTable, settings: list[str], step: str) -> bool:
    """Tell whether every combination of these settings first appears at the same step."""
    starts: dict[tuple[Value | None, ...], Value] = {}
    for _, record in table.records():
        key = tuple(map(record.get, settings))
        if step in record and key not in starts and any(x is not None for x in key):
            starts[key] = record[step]
            if record[step] != next(iter(starts.values())):
                return False
    return len(starts) > 1


def is_export(table: SourceTable) -> bool:
    """Recognise what `skelly export` wrote."""
    return RESERVED_NAMES.issubset(table.columns)


class LongTable:
    """Sorts a table's rows by run, on disk, and tells its parameters from its metrics.

    Args:
        keys: The column of run ids, or the settings that tell the runs apart.
    """

    def __init__(
        self, table: SourceTable, columns: Columns, layout: TableLayout, keys: list[str]
    ) -> None:
        self._table, self._columns, self._layout = table, columns, layout
        self._keys = keys
        self._has_ids = bool(named(keys, RUNS))
        self._is_export = is_export(table)
        self._firsts: dict[str, Cells] = {}
        self._varying: set[str] = set()
        self._repeated: set[str] = set()
        self._names = {name: self._own_name(name) for name in columns}
        layout.apart.update(keys)

    def runs(self, name: str, stamp: str) -> Iterator[SourceRun]:
        """Yield a run for each id, to be read before the next. One with no id gets `name`."""
        # With no name, SQLite makes a temporary file and deletes it.
        with contextlib.closing(sqlite3.connect("")) as spool:
            try:
                spool.execute("CREATE TABLE rows (run BLOB, record BLOB)")
                spool.executemany("INSERT INTO rows VALUES (?, ?)", self._keyed_records())
                spool.execute("CREATE INDEX by_run ON rows (run)")
            except sqlite3.Error as error:
                why = (
                    f"its rows cannot be sorted by run: {error}. Set TMPDIR to a folder with room."
                )
                raise BadFile.at(self._table.path, why) from None
            settings = [name for name in self._columns if self._is_setting(name)]
            self._layout.apart.update(settings)
            left_out = dict(self._table.left_out)
            for run_id, first in self._firsts.items():
                params = {
                    self._own_name(x): self._setting(x, first[x]) for x in settings if x in first
                }
                run = SourceRun(
                    self._table.path,
                    stamp,
                    functools.partial(self._rows, spool, run_id, left_out),
                    part=run_id,
                    name=self._text(run_id) or name,
                    params=self._table.params | params,
                    left_out=left_out,
                )
                if self._is_only_filler(run):
                    continue
                if _TRIALS_TABLE.issubset(self._columns):
                    _describe_trial(run)
                elif not self._is_export:
                    _take_status(run)
                yield run
                left_out = {}

    def _keyed_records(self) -> Iterator[tuple[bytes, bytes]]:
        run_id = ""
        for _, record in self._table.records():
            if not record:
                continue
            # In a spreadsheet, a run's name may stand only beside its first row.
            cells = (
                str(record[x]) if self._has_ids else f"{x}={record[x]}"
                for x in self._keys
                if x in record
            )
            run_id = ",".join(cells) or run_id
            first = self._firsts.setdefault(run_id, record)
            if first is not record:
                self._repeated.update(first)
                unsettled = (first.keys() | record.keys()) - self._varying
                self._varying.update(x for x in unsettled if first.get(x) != record.get(x))
            elif len(self._firsts) > MAX_RUNS:
                keys = " with ".join(map(repr, self._keys))
                why = f"{keys} names over {MAX_RUNS:,} runs, the limit. Split the file."
                raise BadFile.at(self._table.path, why)
            yield _key(run_id), marshal.dumps(dict(record))

    def _is_only_filler(self, run: SourceRun) -> bool:
        """Rows above the first id are a run only if they hold something."""
        return len(self._firsts) > 1 and not run.part and not run.params and not any(run.rows())

    def _is_setting(self, name: str) -> bool:
        """A parameter is the same in all of a run's rows."""
        layout = self._layout
        if name in self._keys:
            return not self._has_ids
        if name in self._varying or name in (*layout.apart, layout.label, layout.value):
            return False
        if self._is_export and self._own_name(name) != name:
            return name.startswith("param.")
        if self._is_export and f"metric.{name}" in self._columns:
            return True
        if name in _TRIALS_TABLE and _TRIALS_TABLE.issubset(self._columns):
            return True
        if name.startswith(("metrics.", "params.")):  # MLflow's search_runs says which is which.
            return name.startswith("params.")
        if name in self._repeated:
            return not (is_score(name) and self._columns[name].is_numeric)
        column = self._columns[name]
        return not is_result(
            name, (column.value(x[name]) for x in self._firsts.values() if name in x)
        )

    def _rows(
        self, spool: sqlite3.Connection, run_id: str, left_out: dict[str, int]
    ) -> Iterator[SourceRow]:
        found = spool.execute(
            "SELECT record FROM rows WHERE run = ? ORDER BY rowid", [_key(run_id)]
        )
        return self._read((marshal.loads(blob) for (blob,) in found), left_out)

    def _read(self, records: Iterator[Cells], left_out: dict[str, int]) -> Iterator[SourceRow]:
        rows = self._layout.rows(((0, record) for record in records), left_out)
        for iteration, time, values in rows:
            if self._is_export:
                values = {
                    self._names.get(x, x): self._text(v) if isinstance(v, str) else v
                    for x, v in values.items()
                }
            yield iteration, time, values

    def _setting(self, name: str, cell: Value) -> Any:
        if self._is_export and isinstance(cell, str):
            if not self._table.separator:
                return parameter_from_text(cell) if cell.startswith("[") else cell
            if self._table.separator != ";":  # A spreadsheet has not spelt its numbers anew.
                return parameter_from_text(cell) if cell == cell_text(cell) else cell_text(cell)
        value = self._columns[name].setting(cell)
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        return cell_text(text) if self._is_export and self._table.separator else text

    def _own_name(self, column: str) -> str:
        """Take off the prefix that an export gives a name that clashes."""
        prefix, _, name = column.partition(".")
        is_prefixed = self._is_export and prefix in ("param", "metric") and name in self._columns
        return self._text(name if is_prefixed else column)


def _describe_trial(run: SourceRun) -> None:
    """Take a trial's own columns in an export of the trials table out of its parameters."""
    run.name = cell_text(str(run.params.pop("name", run.name)))
    status, duration = run.params.pop("status", None), run.params.pop("duration_s", None)
    run.status = status if status in get_args(Status) else "completed"
    run.started_at = unix_time(str(run.params.pop("started_at", "")))
    if run.started_at and isinstance(duration, int | float):
        run.ended_at = run.started_at + duration


def _take_status(run: SourceRun) -> None:
    for name in named(run.params, ("status", "state")):
        if status := _ENDINGS.get(str(run.params[name])):
            run.status = status
            del run.params[name]


def _key(run_id: str) -> bytes:
    return run_id.encode("utf-8", "surrogatepass")
