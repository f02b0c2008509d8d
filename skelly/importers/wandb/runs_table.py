"""W&B's table of runs, in which nothing marks a column as config or as summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from skelly.base.values import Value
from skelly.folder.record import Status
from skelly.importers.runs import Run, Skipped, SourceRow
from skelly.importers.tables.column_names import is_result, named, plain
from skelly.importers.tables.survey import Columns, Table, is_whole

_STATUSES: dict[str, Status] = {
    "failed": "failed",
    "crashed": "dead",
    "killed": "interrupted",
    "preempted": "interrupted",
    "running": "running",
}
_USUAL = ("state", "created", "runtime", "tags", "sweep", "notes", "user")
# Only W&B's own are spelt so: an `id` or a `group` is the user's.
_OPTIONAL = ("ID", "Group", "Job Type", "Updated", "End Time", "Hostname", "Commit", "GitHub")
_KEPT_AS_TEXT = ("notes", "sweep", "group", "jobtype", "id", "commit")
_INTERNAL = ("_wandb", "_step", "_runtime", "_timestamp")
_BLANK = "-"


def is_runs_table(names: list[str]) -> bool:
    """Recognise the header."""
    usual = named(names, _USUAL)
    return bool(named(names, ["name"]) and len(usual) > 2 and named(usual, ["state", "created"]))


def table_runs(table: Table, columns: Columns, stamp: str) -> Iterator[Run | Skipped]:
    """Yield a run for each row, with its summary as one row of metrics."""
    found = named(columns, ("name", *_USUAL)) + [name for name in _OPTIONAL if name in columns]
    own = {plain(name): name for name in reversed(found)}  # W&B's come before any namesake.
    others = [x for x in columns if x not in own.values() and not x.startswith(_INTERNAL)]
    results = _results(table, columns, others)
    seen = Counter[str]()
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
        yield Run(
            table.path,
            stamp,
            (rows if summary else []).copy,
            own_id=about.get("id"),
            part=f"{part} {seen[part]}",
            name=about.get("name"),
            params=params | {f"wandb.{key}": about[key] for key in _KEPT_AS_TEXT if key in about},
            tags=[tag.strip() for tag in about.get("tags", "").split(",")],
            status=_STATUSES.get(about.get("state", "").lower(), "completed"),
            started_at=started_at,
            ended_at=ended_at,
        )


def _results(table: Table, columns: Columns, names: list[str]) -> dict[str, None]:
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
