"""Writing trials as TensorBoard runs."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.interop.event_files import TEXT_SUFFIX, frame, messages
from skelly.postprocess.project import Project

_FILE_PREFIX = "events.out.tfevents.skelly."
_ROWS_AT_ONCE = 4096
_MAX_NAME_CHARS = 48  # At four bytes each, a name and an id still fit in 255.
_EXACT_IN_A_FLOAT = 2**53
_STATUSES = {
    "completed": "STATUS_SUCCESS",
    "dead": "STATUS_FAILURE",
    "failed": "STATUS_FAILURE",
    "running": "STATUS_RUNNING",
}


def write_events(
    project: Project,
    folder: Path,
    trial_ids: list[str],
    on_progress: Callable[[int, int], None] | None = None,
) -> int:
    """Write a run folder per trial, replacing what an earlier export wrote for that trial.

    Numbers become TensorBoard's 32-bit floats.

    Args:
        on_progress: Called with the trials done and their total.

    Returns:
        How many values were written.
    """
    messages("compat.proto.event_pb2")
    wanted = set(trial_ids)
    trials = [trial for trial in project.index.read(Reader.trials) if trial.id in wanted]
    index = copy.copy(project.index)
    index.max_age_s = math.inf  # Or each batch would look at every trial's files again.
    count = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path.name: path for path in folder.glob(f"*/{_FILE_PREFIX}*")}
        for done, trial in enumerate(trials, start=1):
            path = _place(folder, trial)
            count += _write_run(path, index, trial)
            _remove_if_renamed(earlier.get(path.name, path), path)
            if on_progress:
                on_progress(done, len(trials))
    except FileExistsError as error:
        raise SkellyError(f"{error.filename} is a file. Event files need a folder.") from None
    except OSError as error:
        raise SkellyError(f"Cannot write in {folder}: {error.strerror or error}.") from None
    return count


def _place(folder: Path, trial: TrialEntry) -> Path:
    """Name a run as the trial is named, with as much of its id as keeps it apart."""
    name = re.sub(r"[^\w.=,+-]+", "_", trial.name or "")[:_MAX_NAME_CHARS].strip("._")
    file_name = _FILE_PREFIX + trial.id
    if not name:
        return folder / trial.id / file_name
    short = folder / f"{name}-{trial.id[-6:]}"
    is_free = not short.exists() or (short / file_name).exists()
    return (short if is_free else folder / f"{name}-{trial.id}") / file_name


def _remove_if_renamed(earlier: Path, path: Path) -> None:
    if not earlier.samefile(path):
        earlier.unlink()
        with contextlib.suppress(OSError):  # It holds something of the user's.
            earlier.parent.rmdir()


def _write_run(path: Path, index: Index, trial: TrialEntry) -> int:
    new_event = messages("compat.proto.event_pb2").Event
    started_at = datetime.fromisoformat(trial.started_at).timestamp()
    count = 0
    path.parent.mkdir(exist_ok=True)
    # A draft keeps only the last suffix, so a running TensorBoard does not read it.
    with files.replacing(path) as draft, open(draft, "wb") as file:
        version = new_event(wall_time=started_at, file_version="brain.Event:2")
        file.write(frame(version.SerializeToString()))
        file.write(_session_event(started_at, "session_start_info", _start(trial, started_at)))
        for step, time, values in _rows(index, trial):
            event = new_event(wall_time=time, step=step)
            for name, value in values.items():
                _add_value(event.summary.value, name, value)
            file.write(frame(event.SerializeToString()))
            count += len(values)
        ended_at = started_at + trial.duration_s
        end = {"status": _STATUSES.get(trial.status), "end_time_secs": ended_at}
        file.write(_session_event(ended_at, "session_end_info", end))
    return count


def _rows(index: Index, trial: TrialEntry) -> Iterator[tuple[Value, Value, dict[str, Value]]]:
    for first in range(0, trial.row_count, _ROWS_AT_ONCE):
        numbers = range(first, min(first + _ROWS_AT_ONCE, trial.row_count))
        # A read for each batch, so that the database is free while the files are written.
        for values in index.read(functools.partial(_batch, trial_id=trial.id, numbers=numbers)):
            yield values.pop("iteration"), values.pop("logged_at"), values


def _batch(reader: Reader, trial_id: str, numbers: range) -> list[dict[str, Value]]:
    rows: defaultdict[int, dict[str, Value]] = defaultdict(dict)
    for name, series_id in reader.series_ids(trial_id).items():
        for number, value in reader.values_in(series_id, numbers).items():
            rows[number][name] = value
    if len(rows) < len(numbers):
        raise SkellyError(f"Trial {trial_id} was resumed or deleted meanwhile. Export again.")
    return [rows[number] for number in numbers]


def _add_value(items: Any, name: str, value: Value) -> None:
    if isinstance(value, str):
        tensor = {
            "dtype": "DT_STRING",
            "string_val": [value.encode()],
            "tensor_shape": {"dim": [{"size": 1}]},
        }
        metadata = {"plugin_data": {"plugin_name": "text"}}
        items.add(tag=name + TEXT_SUFFIX, tensor=tensor, metadata=metadata)
    else:
        items.add(tag=name, simple_value=float(value))


def _start(trial: TrialEntry, started_at: float) -> dict[str, Any]:
    hparams = {name: _hparam(value) for name, value in trial.params.items() if value is not None}
    return {"hparams": hparams, "start_time_secs": started_at}


def _hparam(value: Any) -> dict[str, Any]:
    """Return a parameter as one of the HParams tab's three types, without rounding it."""
    if isinstance(value, bool):
        return {"bool_value": value}
    is_exact = isinstance(value, int) and abs(value) <= _EXACT_IN_A_FLOAT
    if is_exact or (isinstance(value, float) and math.isfinite(value)):
        return {"number_value": value}
    is_text = isinstance(value, str)
    return {"string_value": value if is_text else json.dumps(value, ensure_ascii=False)}


def _session_event(time: float, kind: str, fields: dict[str, Any]) -> bytes:
    # With no "experiment" summary, TensorBoard works out the tab's columns from all the runs.
    data = messages("plugins.hparams.plugin_data_pb2").HParamsPluginData(**{kind: fields})
    plugin_data = {"plugin_name": "hparams", "content": data.SerializeToString()}
    summary = {"value": [{"tag": f"_hparams_/{kind}", "metadata": {"plugin_data": plugin_data}}]}
    event = messages("compat.proto.event_pb2").Event(wall_time=time, summary=summary)
    return frame(event.SerializeToString())
