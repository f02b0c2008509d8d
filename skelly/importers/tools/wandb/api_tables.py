"""Tables that people make with W&B's API: a row for each run, or the histories of several."""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.folder.record import Status
from skelly.importers.literals import printed_value
from skelly.importers.runs import ImportRequest, SourceRow, SourceRun
from skelly.importers.summaries import SAME_MOMENT_S
from skelly.importers.tables.cells import is_whole
from skelly.importers.tables.column_names import INDEX, named
from skelly.importers.tables.layout import TableLayout
from skelly.importers.tables.long_table import LongTable, setting_columns
from skelly.importers.tables.survey import Columns, SourceTable
from skelly.importers.tools import history
from skelly.importers.tools.wandb.flat_summaries import as_summaries, check_settings
from skelly.importers.tools.wandb.remains import unless_whole
from skelly.interop.wandb import naming

STATUSES: dict[str, Status] = {
    "finished": "completed",
    "failed": "failed",
    "crashed": "dead",
    "killed": "interrupted",
    "preempted": "interrupted",
    "running": "running",
}

_COUNTERS = ("_step", "_runtime", "_timestamp")
_IDS = ("runid", "id")
_NAMES = ("runname", "run", "name", "displayname")
# What differs from run to run, and so would keep seeds apart if it passed for a setting.
_PARTICULARS = re.compile(r"_wandb.*|_runtime|created_?at|heartbeat_?at|Unnamed: [0-9]+")
_ADDRESSES = ("url", "path")
_WANDB_ID = re.compile(r"(?![0-9]+$)[a-z0-9]{8}")
_WANDB_LABEL = re.compile(rf"{_WANDB_ID.pattern}|[a-z]+-[a-z]+-[0-9]+")  # As in calm-sun-1.
_RUN = "trial_id"
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

_Cells = Mapping[str, Value]


def has_counters(names: list[str]) -> bool:
    """Recognise a table of summaries or histories, by the columns that W&B adds to each row."""
    counters = set(_COUNTERS).intersection(names)
    return len(counters) > 1 or bool("_step" in counters and named(names, (*_IDS, *_NAMES)))


def has_dicts(names: list[str]) -> bool:
    """Recognise the table that W&B's manual makes, with its dicts whole or spread over columns."""
    return {"summary", "config"} <= {name.partition(".")[0] for name in names} and bool(
        named(names, (*_IDS, *_NAMES))
    )


class _Labels:
    """The columns that say which run a row is of, and what is known of that run."""

    def __init__(self, columns: Columns) -> None:
        filled = [name for name, column in columns.items() if column.is_filled]
        own = [
            x
            for x in filled
            if x[0] != "_"
            and (columns[x].is_whole or not columns[x].is_numeric or columns[x].words)
        ]
        self.id = next(iter(named(own, _IDS)), None)
        self.name = next(iter(named(own, _NAMES)), None)
        # `pd.concat(histories, keys=names)` leaves the names in the first column of its index.
        if not self.name and INDEX in own and "Unnamed: 1" in own:
            self.name = INDEX
        states = (x for x in named(filled, ["state"]) if columns[x].words <= STATUSES.keys())
        self.state = next((x for x in states if columns[x].words), None)
        self.tags = "tags" if "tags" in filled else None
        self._columns = columns

    def describe(self, run: SourceRun, record: _Cells, *, is_summary: bool) -> None:
        run_id, name = (str(record.get(x or "", "")) for x in (self.id, self.name))
        run.name = name or run_id or run.name
        run.status = STATUSES.get(str(record.get(self.state or "")), "completed")
        if self.tags and self.tags in record:
            tags = self._columns[self.tags].setting(record[self.tags])
            run.tags = list(map(str, tags)) if isinstance(tags, list) else [str(tags)]
        if is_summary and _WANDB_ID.fullmatch(run_id):
            run.own_id, run.rejoin = run_id, functools.partial(unless_whole, run)


class _Place(NamedTuple):
    """Where a row stands in its run. `start` is its time less its runtime."""

    step: float | None
    time: float | None
    start: float | None

    @classmethod
    def of(cls, record: _Cells, columns: Columns) -> _Place:
        found = columns.values_in(record, _COUNTERS)
        step, runtime, time = (
            x if isinstance(x := found.get(name), int | float) else None for name in _COUNTERS
        )
        return cls(step, time, None if runtime is None or time is None else time - runtime)

    def follows(self, other: _Place) -> bool:
        """Say whether it may be a later row of the same run, whose step never repeats."""
        if self.step is not None and other.step is not None and self.step <= other.step:
            return False
        return self.time is None or other.time is None or self.time >= other.time

    def shares_start(self, other: _Place) -> bool:
        if self.start is None or other.start is None:
            return False
        return abs(self.start - other.start) <= SAME_MOMENT_S

    def starts_after(self, other: _Place) -> bool:
        if self.start is None or other.time is None or self.shares_start(other):
            return False
        return self.start >= other.time - SAME_MOMENT_S


def _key_of(record: _Cells, keys: list[str]) -> str:
    return ",".join(str(record.get(key, "")) for key in keys)


class _Shape:
    """How many of a table's rows stand in each way to the row before them.

    Attributes:
        returning: How many go on from a row further back, as in histories that are shuffled.
    """

    def __init__(self, table: SourceTable, columns: Columns, keys: list[str]) -> None:
        self.pairs = self.in_order = self.same_start = self.later_start = self.returning = 0
        self.keys: set[str] = set()
        before, steps = None, dict[float, float]()
        for record in (record for _, record in table.records() if record):
            self.keys.add(_key_of(record, keys))
            place = _Place.of(record, columns)
            if before:
                self.pairs += 1
                self.in_order += place.follows(before)
                self.same_start += place.shares_start(before)
                self.later_start += place.starts_after(before)
            if place.start is not None and place.step is not None:
                earlier = steps.setdefault(round(place.start, 0), place.step)
                self.returning += earlier != place.step and not (
                    before and place.shares_start(before)
                )
            before = place


class _ByRun:
    """The table with a column that tells its runs apart, in place of those that describe them.

    Attributes:
        firsts: Each run's first record. Known, like `sizes`, once all records have been read.
    """

    def __init__(
        self, table: SourceTable, columns: Columns, labels: _Labels, has_step_flag: bool
    ) -> None:
        self.path, self.separator, self.params = table.path, table.separator, table.params
        self.left_out = table.left_out
        self.firsts: dict[str, _Cells] = {}
        self.sizes = Counter[str]()
        self._table, self._columns = table, columns
        key = labels.id or labels.name
        self._keys: list[str] = [key] if key else []
        shape = _Shape(table, columns, self._keys)
        if not key and shape.returning > shape.pairs / 2 and not has_step_flag:
            self._keys = setting_columns(table, columns, TableLayout(table, columns, None))
            if not self._keys:
                raise self._unsure("it seems to hold the rows of several runs in turn")
            shape = _Shape(table, columns, self._keys)
        is_unique = len(shape.keys) == shape.pairs + 1 > 1
        self._is_row_each = is_unique or (shape.later_start == shape.pairs > 0 and not labels.id)
        are_runs = all(_WANDB_LABEL.fullmatch(each) for each in shape.keys)
        if is_unique and not are_runs and shape.in_order == shape.pairs > shape.later_start:
            is_steady = shape.pairs > 1 and 2 * shape.same_start > shape.pairs
            if is_steady or has_step_flag:  # The script logged that column.
                self._keys, labels.id, labels.name = [], None, None
                self._is_row_each = False
            elif not (labels.id and labels.name):
                raise self._unsure(
                    f"each row has another {self._keys[0]!r}, yet '_step' only rises, so it may "
                    "be one run's history or a row for each run"
                )
        self._is_settled = bool(labels.id) or (has_step_flag and len(shape.keys) == 1)
        apart = {labels.id, labels.name, labels.state, labels.tags, INDEX}
        apart.update(x for x in _ADDRESSES if x in columns and not columns[x].is_numeric)
        self.columns = [x for x in columns if x not in apart and not _PARTICULARS.fullmatch(x)]

    def records(self) -> Iterator[tuple[int, _Cells]]:
        kept = set(self.columns)
        # By key: how many runs it has had, and the first and latest places of the last.
        stretches: dict[str, tuple[int, _Place, _Place]] = {}
        self.sizes.clear()
        for line, record in self._table.records():
            if not record:
                continue
            key, place = _key_of(record, self._keys), _Place.of(record, self._columns)
            count, first, latest = stretches.get(key, (0, place, place))
            if not count or self._starts_anew(place, first, latest, line):
                count, first = count + 1, place
            stretches[key] = count, first, place
            self.firsts.setdefault(run := f"{key} {count}", record)
            self.sizes[run] += 1
            yield line, {_RUN: run} | {x: cell for x, cell in record.items() if x in kept}
        if not self._is_settled and min(self.sizes.values()) == 1 < max(self.sizes.values()):
            raise self._unsure("some of its rows seem to be whole runs, and others a run's steps")

    def _starts_anew(self, place: _Place, first: _Place, latest: _Place, line: int) -> bool:
        if self._is_settled or self._is_row_each:
            return not self._is_settled
        if place.follows(latest):
            # Two lone rows with different starts are summaries. Among more, that is a resume.
            return latest is first and place.starts_after(latest)
        low, high = first.step or 0, latest.step or 0
        if latest is not first and (place.step or 0) > low + (high - low) / 4:
            raise self._unsure(
                f"at line {line}, '_step' neither goes on nor starts again, so its runs cannot be "
                "told apart"
            )
        return True

    def _unsure(self, why: str) -> BadFile:
        fix = "Add a column `id` with each row's run or, if it is all one run, give --step _step."
        return BadFile.at(self.path, f"{why}. {fix}")


def counted_runs(
    table: SourceTable, columns: Columns, stamp: str, request: ImportRequest
) -> Iterator[SourceRun]:
    """Yield the runs of a table that `has_counters`."""
    labels = _Labels(columns)
    by_run = _ByRun(table, columns, labels, bool(request.step))
    kept = Columns({name: columns[name] for name in by_run.columns})
    layout = TableLayout(by_run, kept, request.step or ("_step" if "_step" in kept else None))
    layout.apart.update(_COUNTERS)
    name, summaries = request.name_for(table.path), []
    for number, run in enumerate(LongTable(by_run, kept, layout, [_RUN]).runs(name, stamp), 1):
        first, is_alone = by_run.firsts[run.part], len(by_run.firsts) == 1
        is_plain = is_alone and not (labels.id or labels.name)
        is_summary = by_run.sizes.total() == len(by_run.firsts) and not is_plain
        run.name = name if is_alone else None if is_summary else f"{name}-{number}"
        run.started_at = _Place.of(first, columns).start
        labels.describe(run, first, is_summary=by_run.sizes[run.part] == 1)
        if is_summary:
            run.rows = list(run.rows()).copy
            summaries.append(run)
            continue
        if is_plain:  # It takes a config, and joins its copies, as any history does.
            run.tool, run.part = history.TOOL, ""
            run.rows = functools.partial(_all_rows, by_run, layout, run.left_out)
        yield run
    check_settings(summaries)
    yield from as_summaries(summaries)


def _all_rows(table: _ByRun, layout: TableLayout, left_out: dict[str, int]) -> Iterator[SourceRow]:
    return layout.rows(table.records(), left_out)


def dict_runs(
    table: SourceTable, columns: Columns, stamp: str, request: ImportRequest
) -> Iterator[SourceRun]:
    """Return a run for each row of a table that `has_dicts`, with its summary as one row."""
    labels, seen = _Labels(columns), Counter[str]()
    runs = []
    for record, config, summary in _dicts(table, columns):
        place = _Place.of({x: summary[x] for x in _COUNTERS if x in summary}, Columns())
        flat = {x: v for x, v in naming.flat_items(summary) if not x.startswith("_wandb.")}
        values = {
            x: _NOT_FINITE.get(v, v) if type(v) is str else v
            for x, v in flat.items()
            if not isinstance(v, list | tuple | dict | set | bytes | complex)
        }
        step = int(place.step) if place.step is not None and is_whole(place.step) else 0
        rows: list[SourceRow] = [(step, place.time, values)] if values else []
        run = SourceRun(table.path, stamp, rows.copy, params=config, started_at=place.start)
        run.left_out["lists and media in summaries"] = len(flat) - len(values)
        labels.describe(run, record, is_summary=True)
        seen[part := f"{run.name} {place.start}"] += 1
        run.part = f"{part} {seen[part]}"
        runs.append(run)
    return as_summaries(runs)


def _dicts(
    table: SourceTable, columns: Columns
) -> Iterator[tuple[_Cells, dict[str, Any], dict[str, Any]]]:
    for line, record in table.records():
        found: dict[str, dict[str, Any]] = {"config": {}, "summary": {}}
        for name, cell in record.items():
            holder, _, key = name.partition(".")
            if holder in found and key:
                read = columns[name].setting if holder == "config" else columns[name].value
                found[holder][key] = read(cell)
            elif holder in found:
                if not isinstance(parsed := printed_value(str(cell)), dict):
                    raise BadFile.at(
                        table.path,
                        f"{brief(cell)} under {name!r} is not a dict as Python or JSON prints "
                        "one. Export it again, with json.dumps around each.",
                        line,
                    )
                found[holder] |= parsed
        if any(name.partition(".")[0] in found for name in record):
            config = {
                str(k): x for k, x in found["config"].items() if not str(k).startswith("_wandb")
            }
            yield record, config, found["summary"]
