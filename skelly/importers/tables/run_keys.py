"""Which columns tell a table's runs apart."""

from __future__ import annotations

from skelly.base.values import Value
from skelly.importers.tables.column_names import INDEX, RUNS, named, plain
from skelly.importers.tables.layout import Layout
from skelly.importers.tables.survey import Columns, Table

_CHOICES = (
    *("model", "modelname", "arch", "architecture", "method", "algorithm", "algo", "variant"),
    *("config", "optimizer", "dataset", "env", "seed", "fold"),
)
_SIZES = ("batchsize", "hiddensize", "numlayers", "nlayers", "maxdepth", "nestimators")
# A schedule may change these within one run.
_RATES = ("lr", "learningrate", "weightdecay", "momentum", "dropout")


def id_column(columns: Columns, layout: Layout) -> str | None:
    """Return the column of run ids, if there is one."""
    names = (x for x in named(columns, RUNS) if x != layout.step and columns[x].is_filled)
    return next((x for x in names if columns[x].is_whole or not columns[x].is_numeric), None)


def setting_columns(table: Table, columns: Columns, layout: Layout) -> list[str]:
    """Return the settings, such as `model` and `seed`, that differ among runs that have no ids."""
    known = named(columns, (*_CHOICES, *_SIZES, *_RATES))
    varying = [x for x in known if columns[x].varies and x not in layout.apart]
    if layout.step is None or layout.step == INDEX or not columns[layout.step].varies:
        return varying if any(plain(x) not in _RATES for x in varying) else []
    step = columns[layout.step]
    if not (varying and (step.goes_back or step.repeats)):
        return []
    if _start_together(table, varying, step.name):
        return varying
    # A column that only follows the steps, as each episode's seed does, starts no run again.
    return named(varying, _CHOICES) if step.goes_back else []


def _start_together(table: Table, settings: list[str], step: str) -> bool:
    """Tell whether every combination of these settings first appears at the same step."""
    starts: dict[tuple[Value | None, ...], Value] = {}
    for _, record in table.records():
        key = tuple(map(record.get, settings))
        if step in record and key not in starts and any(x is not None for x in key):
            starts[key] = record[step]
            if record[step] != next(iter(starts.values())):
                return False
    return len(starts) > 1
