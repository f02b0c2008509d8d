"""Projects of the `track` library: `trials/<id>_param_map.json` and `trials/<id>_result.json`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelly.errors import BadFile
from skelly.importers.result_files import (
    count_files,
    flat_items,
    json_lines,
    json_object,
    scalars,
)
from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.cells import unix_time

TOOL = "track"

_PARAMS_SUFFIX, _RESULTS_SUFFIX = "_param_map.json", "_result.json"
_BOOKKEEPING = frozenset(
    (
        *("end_time", "git_hash", "git_pretty", "git_repo", "invocation", "max_iteration"),
        *("start_time", "trial_completed", "trial_id"),
    )
)
# track writes a float's repr(), which is not JSON for infinity, nor for NumPy 2's floats.
_TEXT_OR_REPR = re.compile(r'"(?:[^"\\]|\\.)*"|np\.float64\((?P<number>[^()]*)\)|(?P<bare>inf)')


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Recognise a project's folder, its `trials` folder, or one trial's file there."""
    records = folder / "trials"
    if records in entries:
        entries = sorted(records.glob(f"[!.]*{_PARAMS_SUFFIX}"))
    else:
        records = folder
    named = (_trial_id(entry) for entry in entries)
    ids = [id for id in dict.fromkeys(named) if id and (records / f"{id}{_PARAMS_SUFFIX}").exists()]
    if not ids:
        return None
    files = [records / f"{id}{end}" for id in ids for end in (_PARAMS_SUFFIX, _RESULTS_SUFFIX)]
    used = files if records == folder else [records, *(folder / id for id in ids)]
    return Claim((_run(records, id) for id in ids), used)


def _trial_id(path: Path) -> str | None:
    for suffix in (_PARAMS_SUFFIX, _RESULTS_SUFFIX):
        if path.name.endswith(suffix):
            return path.name.removesuffix(suffix)
    return None


def _run(records: Path, trial_id: str) -> SourceRun | Skipped:
    params_file = records / f"{trial_id}{_PARAMS_SUFFIX}"
    results_file = records / f"{trial_id}{_RESULTS_SUFFIX}"
    try:
        stamp = file_stamps([params_file, results_file])
        record = json_object(params_file, _parse)
    except (OSError, BadFile) as error:
        return Skipped.failure(f"trial {trial_id}", error)

    def rows() -> Iterator[SourceRow]:
        run.left_out = {"artifacts": count_files(records.parent / trial_id)}
        yield from _rows(results_file, run.left_out)

    run = SourceRun(
        origin=params_file,
        stamp=stamp,
        rows=rows,
        # The id is a part of the clock's reading, and comes round again within two days.
        own_id=f"{trial_id} {record.get('start_time')}",
        name=trial_id,
        params={name: value for name, value in record.items() if name not in _BOOKKEEPING},
        status="completed" if record.get("trial_completed", True) else "running",
        # In this machine's zone, as track records none.
        started_at=unix_time(str(record.get("start_time"))),
        ended_at=unix_time(str(record.get("end_time"))),
    )
    return run


def _rows(path: Path, left_out: dict[str, int]) -> Iterator[SourceRow]:
    iteration = -1
    for result in json_lines(path, left_out, _parse):
        result.pop("trial_id", None)
        given = result.pop("iteration", None)
        # track writes NaN as null, and reads null back as NaN.
        items = ((name, math.nan if v is None else v) for name, v in flat_items(result, ":"))
        values = scalars(items, left_out)
        if type(given) is int or (type(given) is float and given.is_integer()):
            iteration = int(given)
        else:
            iteration += 1
            values.update(scalars([("given_iteration", given)], left_out))
        yield iteration, None, values


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return json.loads(_TEXT_OR_REPR.sub(_as_json, text))


def _as_json(match: re.Match[str]) -> str:
    number = match["number"] or match["bare"]
    return number.replace("inf", "Infinity") if number else match[0]
