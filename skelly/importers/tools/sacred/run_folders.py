"""The folders of Sacred's FileStorageObserver: one for each run, with its `run.json`."""

from __future__ import annotations

import heapq
import json
import operator
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from skelly.base.messages import warn
from skelly.base.metric_names import is_score
from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.folder.record import Status
from skelly.importers.result_files import flat_items, json_object
from skelly.importers.runs import (
    Claim,
    ImportRequest,
    Skipped,
    SourceMedia,
    SourcePoint,
    SourceRow,
    SourceRun,
    file_stamps,
    joined_rows,
)
from skelly.importers.tables.cells import is_whole, unformatted
from skelly.importers.text_file import TextFile
from skelly.importers.tools.sacred.pickled import plain, without_objects

TOOL = "Sacred"

_RUN, _CONFIG, _METRICS, _INFO = "run.json", "config.json", "metrics.json", "info.json"
_CONSOLE = "cout.txt"
_OWN_FILES = (_RUN, _CONFIG, _METRICS, _INFO, _CONSOLE)
_STORES = ("_sources", "_resources")
_STATUSES: dict[str, Status] = {"COMPLETED": "completed", "FAILED": "failed", "RUNNING": "running"}
# PyMARL keeps a series in `info`, and its steps beside it under this ending.
_STEPS_ENDING = "_T"
_MAX_RESULTS = 100


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Recognise one run's folder, a file of it, or the folder that the observer was given."""
    if any(entry.name in _OWN_FILES for entry in entries) and _is_run(folder):
        run = _run(folder)
        if isinstance(run, Skipped):
            return Claim(iter([run]), entries)
        # What the script itself wrote there, such as events, is left for the other importers.
        own = (*_OWN_FILES, *_part(_read(folder / _RUN), "artifacts", list))
        return Claim(iter([run]), [entry for entry in entries if entry.name in own])
    stores = [entry for entry in entries if entry.name in _STORES]
    return Claim(iter([]), stores) if stores and any(map(_is_run, entries)) else None


def _is_run(folder: Path) -> bool:
    """A record that a kill has cut short is known by the files beside it."""
    if not (folder / _RUN).is_file():
        return False
    try:
        record = json_object(folder / _RUN)
    except BadFile:
        return (folder / _CONFIG).is_file() and (folder / _CONSOLE).is_file()
    has_files = (folder / _CONFIG).is_file() and _holds_series(folder / _METRICS)
    is_described = isinstance(record.get("experiment"), dict) or has_files
    return is_described and str(record.get("status")).isupper()


def _holds_series(path: Path) -> bool:
    try:
        return path.is_file() and '"steps"' in TextFile(path).start
    except BadFile:
        return False


def _run(folder: Path) -> SourceRun | Skipped:
    try:
        stamp = file_stamps(folder / name for name in _OWN_FILES)
        record = _read(folder / _RUN)
    except (OSError, BadFile) as error:
        return Skipped.failure(folder, error)
    status = str(record["status"])
    if status == "QUEUED":
        return Skipped(str(folder), "it is queued in Sacred, and has not started")
    experiment, meta = _part(record, "experiment", dict), _part(record, "meta", dict)
    name, command = _part(experiment, "name", str), _part(record, "command", str)

    def rows() -> Iterator[SourceRow | SourceMedia]:
        dropped: list[str] = []
        run.params = without_objects(_read(folder / _CONFIG), dropped)
        left_out = Counter({"parameters that are objects or very long": len(dropped)})
        yield from _rows(folder, record.get("result"), run.ended_at, left_out)
        left_out["artifacts"] = len(_part(record, "artifacts", list))
        run.left_out = dict(left_out)

    tags = [name, *(f"config={x}" for x in _part(meta, "named_configs", list))]
    tags += [f"command={command}"] * (command not in ("", "main"))
    given = meta.get("tags")
    tags += [x for x in (given if isinstance(given, list) else [given]) if isinstance(x, str)]
    started = record.get("start_time")
    run = SourceRun(
        origin=folder,
        stamp=stamp,
        rows=rows,
        # Every observer counts from 1.
        own_id=f"{name} {folder.name} {started}" if started else None,
        name=f"{name}/{folder.name}" if name else folder.name,
        tags=tags,
        status=_STATUSES.get(status, "interrupted"),
        error=_error(record, status),
        started_at=_time(started),
        ended_at=_time(record.get("stop_time") or record.get("heartbeat")),
        provenance=_provenance(record),
        notes=[comment] if (comment := _part(meta, "comment", str)) else [],
    )
    if (folder / _CONSOLE).is_file() and not (folder / _CONSOLE).is_symlink():
        run.console = lambda: _console(folder / _CONSOLE)
    return run


def _read(path: Path) -> dict[str, Any]:
    """Sacred writes some files only once it has something for them."""
    if not path.exists():
        return {}
    return json_object(path, lambda text: plain(json.loads(text)))


def _series_in(path: Path) -> dict[str, Any]:
    try:
        return _read(path)
    except BadFile as error:
        raise BadFile(
            f"{error} Sacred rewrites it at each heartbeat. If the run has ended and there is no "
            "copy, delete the file to import the rest."
        ) from None


def _part(record: dict[str, Any], key: str, kind: type) -> Any:
    return value if isinstance(value := record.get(key), kind) else kind()


def _console(path: Path) -> Iterator[str]:
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        yield from file


def _time(text: object) -> float | None:
    """Sacred's times are in UTC, and do not say so."""
    try:
        moment = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (OverflowError, ValueError):
        return None


def _error(record: dict[str, Any], status: str) -> str | None:
    if status == "FAILED":
        trace = record.get("fail_trace") or ""
        return ("".join(map(str, trace)) if isinstance(trace, list) else str(trace)) or None
    # TIMEOUT, or the status of a script's own SacredInterrupt.
    return None if status in (*_STATUSES, "INTERRUPTED") else f"Sacred's status is {status}."


def _provenance(record: dict[str, Any]) -> dict[str, Any]:
    experiment, host = _part(record, "experiment", dict), _part(record, "host", dict)
    versions = (str(x).partition("==") for x in _part(experiment, "dependencies", list))
    sources = (x for x in _part(experiment, "sources", list) if isinstance(x, list) and len(x) == 2)
    found = {
        # A stored copy's name ends in the MD5 of its content.
        "code": {str(name): Path(str(copy)).stem[-16:] for name, copy in sources},
        "host": _part(host, "hostname", str),
        "python": _part(host, "python_version", str),
        "packages": {name.lower(): version for name, _, version in versions if version},
    }
    # There is an entry for each source file, and nothing says which is the script's.
    gits = _part(experiment, "repositories", list)
    if gits and isinstance(git := gits[0], dict) and all(other == git for other in gits):
        found["git"] = {
            "commit": _part(git, "commit", str) or None,
            "branch": None,
            "remote": _part(git, "url", str) or None,
            "dirty": _part(git, "dirty", bool),
        }
    return {key: value for key, value in found.items() if value}


def _rows(
    folder: Path, result: Any, ended_at: float | None, left_out: Counter[str]
) -> Iterator[SourceRow | SourceMedia]:
    """Yield the metrics, then the series in `info`, then the result at the last iteration."""
    metrics, info = _series_in(folder / _METRICS), _series_in(folder / _INFO)
    logged = [_logged(folder / _METRICS, name, x, left_out) for name, x in metrics.items()]
    finals = {} if result is None else dict(_results("result", result))
    kept = []
    for name, value in flat_items(info, "."):
        # Some scripts put every value in both places.
        if name.removesuffix(_STEPS_ENDING) in metrics or _are_steps(name, info):
            continue
        steps = info.get(name + _STEPS_ENDING)
        if isinstance(value, list) and isinstance(steps, list) and all(map(is_whole, steps)):
            kept.append(_points(name, steps, value, [0.0] * len(steps), left_out))
        elif is_score(name) and isinstance(value, list) and all(map(_is_value, value)):
            kept.append(_points(name, list(range(len(value))), value, [0.0] * len(value), left_out))
        elif is_score(name) and isinstance(value, int | float):
            finals[name] = value
        else:
            left_out["entries of Sacred's info that are no score and no series"] += 1
    last = 0
    for series in (logged, kept):
        for row in joined_rows(heapq.merge(*series, key=operator.itemgetter(0, 1))):
            last = last if isinstance(row, SourceMedia) else max(last, row[0])
            yield row
    values: dict[str, Value] = {name: unformatted(x) for name, x in finals.items() if _is_value(x)}
    left_out["results that are objects or long lists"] = len(finals) - len(values)
    if values:
        yield last, ended_at, values


def _are_steps(name: str, info: dict[str, Any]) -> bool:
    return name.endswith(_STEPS_ENDING) and name.removesuffix(_STEPS_ENDING) in info


def _is_value(value: object) -> bool:
    return isinstance(value, int | float | str)


def _results(name: str, result: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(result, list) and len(result) <= _MAX_RESULTS:
        result = dict(enumerate(result))
    if isinstance(result, dict):
        for key, item in result.items():
            yield from _results(f"{name}.{key}", item)
    elif result is not None:
        yield name, result


def _logged(path: Path, name: str, series: Any, left_out: Counter[str]) -> Iterator[SourcePoint]:
    series = series if isinstance(series, dict) else {}
    steps, values, times = (series.get(key) for key in ("steps", "values", "timestamps"))
    times = [None] * len(steps) if times is None and isinstance(steps, list) else times
    if not (
        isinstance(steps, list)
        and isinstance(values, list)
        and isinstance(times, list)
        and len(steps) == len(values) == len(times)
    ):
        why = f"{brief(name)} lacks a step and a time for each value. Restore the file from a copy."
        raise BadFile.at(path, why)
    if not all(map(is_whole, steps)):
        warn(
            f"{path}: the steps of {brief(name)} are not all whole numbers, so its values are "
            "numbered from 0."
        )
        steps = list(range(len(values)))
    return _points(name, steps, values, [_time(x) or 0.0 for x in times], left_out)


def _points(
    name: str, steps: list[Any], values: list[Any], times: list[float], left_out: Counter[str]
) -> Iterator[SourcePoint]:
    # A heartbeat may save `info` between a step and its value.
    for time, step, value in zip(times, steps, values, strict=False):
        if _is_value(value):
            yield time, int(step), name, unformatted(value)
        elif value is not None:
            left_out["values that are lists or objects"] += 1
