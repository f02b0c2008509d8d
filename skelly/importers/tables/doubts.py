"""Refusing a table whose rows may not be the steps of one run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from skelly.base.metric_names import is_score, is_setting, may_be_timing
from skelly.base.text import words_of
from skelly.base.values import Value
from skelly.importers.tables.column_names import INDEX, PLURAL_STEPS, RATES, STEPS, named, plain
from skelly.importers.tables.layout import ROW_ORDER, TableLayout
from skelly.importers.tables.survey import Columns, SourceTable, SurveyedColumn
from skelly.importers.text_file import NotAHistory

# Last words of a column that says which thing a row is about. `support` is a class's size.
_LABELS = frozenset(("name", "id", "class", "label", "category", "support"))
_SHAPES = frozenset(("width", "depth", "layers", "hidden", "units", "heads", "dim", "kernel", "k"))
# As Optuna, scikit-learn, MLflow and Ray name the settings, or the folds' times, in their tables.
_OF_A_SEARCH = re.compile(r"(h?params?|config)[_./].|(mean_)?fit_time$")
_COUNTS = frozenset((*STEPS, *PLURAL_STEPS, "batch", "minibatch", "idx", "index", "i", "it", "t"))
_MAX_GROUPS = 1_000
_FEWEST_ANNEALED = 8


def check_one_run(table: SourceTable, columns: Columns, layout: TableLayout) -> None:
    """Raise if a table that has no column of runs may hold several, or no steps at all."""
    ignored = (*layout.apart, layout.label, layout.value)
    others = [column for name, column in columns.items() if column.varies and name not in ignored]
    step = columns[layout.step] if layout.step else None
    is_stepless = not (step and step.varies and named([step.name], STEPS))
    is_unsteady = bool(step and (step.goes_back or step.repeats))
    if step is None:
        _check_lists(table, others)
    labels = [x.name for x in others if _is_label(x)]
    if is_stepless:
        choices = (x for x in others if _is_choice(x.name))
        suspects = labels + [x.name for x in choices if not _is_annealed(table, x)]
    else:  # Each row may be a run, with the step at which it ended.
        suspects = [x for x in labels if is_unsteady and _are_unique(_cells(table, x))]
    if step and step.varies and is_unsteady:
        suspects += _restarting(table, step.name, [x.name for x in others if _may_group(x.name)])
    if suspects:
        option = layout.step if layout.step and layout.step != INDEX else ROW_ORDER
        raise NotAHistory.at(
            table.path,
            f"its rows differ in {suspects[0]!r}, so they may be several runs or things, and not "
            "one run's steps. If they are runs, add a column `run` that names each. If they are "
            f"one run's steps, say so with --step {option}.",
        )


def _check_lists(table: SourceTable, columns: list[SurveyedColumn]) -> None:
    for column in columns:
        if is_score(column.name) and column.words and all(x[:1] == "[" for x in column.words):
            why = f"{column.name!r} holds a list in each record, which may be a run's whole curve."
            raise NotAHistory.at(table.path, f"{why} Write a record for each step of each `run`.")
    counts = [x.name for x in columns if x.is_whole and not x.goes_back and _is_count(x.name)]
    if len(counts) > 1:
        raise NotAHistory.at(
            table.path,
            f"both {counts[0]!r} and {counts[1]!r} may be steps, each of its own metrics. Choose "
            "one for all with --step COLUMN, or write a record for each step.",
        )


def _is_label(column: SurveyedColumn) -> bool:
    words = words_of(column.name)
    is_named_so = not _LABELS.isdisjoint(words[-1:]) and {"ckpt", "checkpoint"}.isdisjoint(words)
    return is_named_so and _may_group(column.name) and not _is_fractional(column)


def _is_fractional(column: SurveyedColumn) -> bool:
    return column.is_numeric and not column.is_whole and not column.words


def _cells(table: SourceTable, name: str) -> list[Value]:
    cells = (record[name] for _, record in table.records() if name in record)
    return list(itertools.islice(cells, _MAX_GROUPS))


def _are_unique(cells: list[Value]) -> bool:
    return len(set(cells)) == len(cells)


def _is_annealed(table: SourceTable, column: SurveyedColumn) -> bool:
    """Recognise a schedule, which goes one way through more values than a grid has."""
    if _OF_A_SEARCH.match(column.name) or not _is_fractional(column):
        return False
    values = [
        x for x in map(column.value, _cells(table, column.name)) if isinstance(x, int | float)
    ]
    return len(set(values)) >= _FEWEST_ANNEALED and sorted(values) in (values, values[::-1])


def _is_choice(name: str) -> bool:
    if _OF_A_SEARCH.match(name):
        return True
    is_rate = plain(name) in RATES or not {"lr", "rate"}.isdisjoint(words_of(name))
    is_shape = not is_score(name) and not _SHAPES.isdisjoint(words_of(name)[-1:])
    return (is_setting(name) and not is_rate) or is_shape


def _is_count(name: str) -> bool:
    return not _COUNTS.isdisjoint(words_of(name)[-1:])


def _may_group(name: str) -> bool:
    """A batch's number comes again in each epoch, and starts no run."""
    return not (is_score(name) or may_be_timing(name)) and _COUNTS.isdisjoint(words_of(name))


def _restarting(table: SourceTable, step: str, names: list[str]) -> Iterator[str]:
    """Yield the columns of which every value starts at the first step, and several go on."""
    goes_on: dict[str, dict[Value, bool]] = {name: {} for name in names}
    first = None
    for _, record in table.records():
        if not goes_on:
            return
        if step not in record:
            continue
        first = record[step] if first is None else first
        for name in [name for name in goes_on if name in record]:
            groups, cell = goes_on[name], record[name]
            if record[step] == first and len(groups) < _MAX_GROUPS:
                groups.setdefault(cell, False)
            elif cell in groups:
                groups[cell] = True
            else:
                del goes_on[name]
    yield from (name for name, groups in goes_on.items() if sum(groups.values()) > 1)
