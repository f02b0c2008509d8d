"""The two CSV files that W&B's site exports: a chart's lines, and the table of runs."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from skelly.base.messages import warn
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.cells import is_whole, unix_time
from skelly.importers.tables.column_names import is_result, named, plain
from skelly.importers.tables.survey import Columns, SourceTable, open_table, survey
from skelly.importers.text_file import suffix_of
from skelly.importers.tools.wandb import api_tables
from skelly.importers.tools.wandb.flat_summaries import as_summaries, check_settings
from skelly.importers.tools.wandb.remains import unless_whole
from skelly.interop.wandb import naming

TOOL = naming.TOOL

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_TWINS = ("__min", "__max")
_JOINT = " - "

Reader = Callable[[SourceTable, Columns, str, ImportRequest], Iterator[SourceRun | Skipped]]

_USUAL = ("state", "created", "runtime", "tags", "sweep", "notes", "user")
# Only W&B's own are spelt so: an `id` or a `group` is the user's.
_OPTIONAL = ("ID", "Group", "Job Type", "Updated", "End Time", "Hostname", "Commit", "GitHub")
_KEPT_AS_TEXT = ("notes", "sweep", "group", "jobtype", "id", "commit")
_INTERNAL = ("_wandb", "_step", "_runtime", "_timestamp")
_BLANK = "-"


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim the tables whose header is one of W&B's, from its site or made with its API."""
    found = {}
    for path in entries:
        if suffix_of(path) in _SUFFIXES and path.is_file():
            try:
                table = open_table(path, request)
            except BadFile:
                continue  # The importer of histories comes next, and reports it.
            if table.columns and (read := _reader_for(table.columns)):
                found[path] = _runs(table, read, request)
    return Claim((run for runs in found.values() for run in runs), found) if found else None


def _reader_for(names: list[str]) -> Reader | None:
    lines = [name for name in names if name.lower().endswith(_TWINS) and _JOINT in name]
    if lines or (names[0] == "Step" and names[1:] and all(_JOINT in name for name in names[1:])):
        return _chart_runs
    if api_tables.has_dicts(names):
        return api_tables.dict_runs
    if _is_runs_table(names):
        return _table_runs
    return api_tables.counted_runs if api_tables.has_counters(names) else None


def _runs(
    table: SourceTable, read: Reader, request: ImportRequest
) -> Iterator[SourceRun | Skipped]:
    try:
        stamp = file_stamps([table.path])
        columns = survey(table, request.decimal)
        if not any(column.is_filled for column in columns.values()):
            raise BadFile.at(table.path, "it has a header but no rows. Export it again.")
        yield from read(table, columns, stamp, request)
    except BadFile as error:
        yield Skipped.failure(table.path, error)


def _chart_runs(
    table: SourceTable, columns: Columns, stamp: str, request: ImportRequest
) -> Iterator[SourceRun]:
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
        yield SourceRun(table.path, stamp, functools.partial(rows, metrics), part=name, name=name)


def _is_runs_table(names: list[str]) -> bool:
    usual = named(names, _USUAL)
    return bool(named(names, ["name"]) and len(usual) > 2 and named(usual, ["state", "created"]))


def _table_runs(
    table: SourceTable, columns: Columns, stamp: str, request: ImportRequest
) -> Iterator[SourceRun | Skipped]:
    """Yield a run for each row, with its summary as one row of metrics."""
    found = named(columns, ("name", *_USUAL)) + [name for name in _OPTIONAL if name in columns]
    own = {plain(name): name for name in reversed(found)}  # W&B's come before any namesake.
    others = [x for x in columns if x not in own.values() and not x.startswith(_INTERNAL)]
    results = _results(table, columns, others)
    seen, runs = Counter[str](), []
    for line, cells in table.records():
        record = {name: cell for name, cell in cells.items() if cell != _BLANK}
        about = {key: str(record[name]) for key, name in own.items() if name in record}
        if "state" not in about and "created" not in about:
            yield Skipped(f"line {line} of {table.path}", "it has no state or start, so is no run")
            continue
        started_at, ended_at = _times(record, own, columns)
        step = columns.values_in(record, ["_step"]).get("_step", 0)
        summary = columns.values_in(record, results)
        rows: list[SourceRow] = [(int(step) if is_whole(step) else 0, ended_at, summary)]
        params = {
            x: columns[x].setting(record[x]) for x in others if x in record and x not in results
        }
        part = f"{about.get('name', '')} {started_at}"
        seen[part] += 1
        run = SourceRun(
            table.path,
            stamp,
            (rows if summary else []).copy,
            own_id=about.get("id"),
            part=f"{part} {seen[part]}",
            name=about.get("name"),
            params=params | {f"wandb.{key}": about[key] for key in _KEPT_AS_TEXT if key in about},
            tags=[tag.strip() for tag in about.get("tags", "").split(",")],
            status=api_tables.STATUSES.get(about.get("state", "").lower(), "completed"),
            started_at=started_at,
            ended_at=ended_at,
        )
        run.rejoin = functools.partial(unless_whole, run) if run.own_id else None
        runs.append(run)
    check_settings(runs)
    yield from as_summaries(runs)


def _results(table: SourceTable, columns: Columns, names: list[str]) -> dict[str, None]:
    found = {
        name
        for _, record in table.records()
        for name, value in columns.values_in(record, names).items()
        if is_result(name, [value])
    }
    return dict.fromkeys(name for name in names if name in found)


def _times(
    record: Mapping[str, Value], own: dict[str, str], columns: Columns
) -> tuple[float | None, float | None]:
    created, runtime = own.get("created", ""), own.get("runtime", "")
    started_at = columns[created].time(record[created]) if created in record else None
    seconds = columns.values_in(record, [runtime]).get(runtime)
    if started_at and isinstance(seconds, int | float):
        return started_at, started_at + seconds
    return started_at, None
