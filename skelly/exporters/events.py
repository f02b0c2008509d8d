"""Writing trials as TensorBoard runs."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.exporters.event_media import MediaSummaries
from skelly.exporters.stretches import read_stretches
from skelly.index.index import Index, OnProgress
from skelly.index.media import MediaReader
from skelly.index.queries import Reader, TrialEntry
from skelly.interop.event_files import TEXT_SUFFIX, frame, messages
from skelly.postprocess.media import Logged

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
    index: Index,
    folder: Path,
    trials: Sequence[TrialEntry],
    on_progress: OnProgress | None = None,
    left_out: Counter[str] | None = None,
) -> int:
    """Write a run folder per trial, replacing what an earlier export wrote for that trial.

    Numbers become TensorBoard's 32-bit floats.

    Args:
        on_progress: Called with the trials done and their total.
        left_out: Gets a count of whatever TensorBoard cannot show, by a plural noun phrase.

    Returns:
        How many values were written.
    """
    messages("compat.proto.event_pb2")
    count = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path.name: path for path in folder.glob(f"*/{_FILE_PREFIX}*")}
        for done, trial in enumerate(trials, start=1):
            path = _place(folder, trial)
            count += _write_run(path, index, trial, Counter() if left_out is None else left_out)
            _remove_if_renamed(earlier.get(path.name, path), path)
            if on_progress:
                on_progress(done, len(trials))
    except FileExistsError as error:
        raise SkellyError(
            f"{error.filename} is a file. Event files need a folder.", kind="io"
        ) from None
    except OSError as error:
        raise SkellyError(
            f"Cannot write in {folder}: {error.strerror or error}.", kind="io"
        ) from None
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


def _write_run(path: Path, index: Index, trial: TrialEntry, left_out: Counter[str]) -> int:
    new_event = messages("compat.proto.event_pb2").Event
    started_at = datetime.fromisoformat(trial.started_at).timestamp()
    count = 0
    path.parent.mkdir(exist_ok=True)
    # A draft keeps only the last suffix, so a running TensorBoard does not read it.
    with files.replacing(path) as draft, open(draft, "wb") as file:
        version = new_event(wall_time=started_at, file_version="brain.Event:2")
        file.write(frame(version.SerializeToString()))
        file.write(_session_event(started_at, "session_start_info", _start(trial, started_at)))
        for (stretch,) in read_stretches(index, [trial], _ROWS_AT_ONCE):
            for values in stretch.records():
                event = new_event(wall_time=values.pop("logged_at"), step=values.pop("iteration"))
                for name, value in values.items():
                    _add_value(event.summary.value, name, value)
                file.write(frame(event.SerializeToString()))
                count += len(values)
        for first, summaries in _media(index, trial.id, left_out):
            event = new_event(
                wall_time=first.logged_at, step=first.iteration, summary={"value": summaries}
            )
            file.write(frame(event.SerializeToString()))
            count += len(summaries)
        ended_at = started_at + trial.duration_s
        end = {"status": _STATUSES.get(trial.status), "end_time_secs": ended_at}
        file.write(_session_event(ended_at, "session_end_info", end))
    return count


def _media(
    index: Index, trial_id: str, left_out: Counter[str]
) -> Iterator[tuple[Logged, list[dict[str, Any]]]]:
    """Yield the summaries of each name at each iteration, after the first item that they hold."""
    index = copy.copy(index)
    index.max_age_s = math.inf  # Or each read would look at every trial's files again.
    totals, taken = index.read(functools.partial(_names_of, trial_id))
    summaries = MediaSummaries(index.project.trial(trial_id), left_out)
    for name, kind, *_ in totals:
        tag = name
        while tag in taken:  # A tag is of one kind.
            tag += f"/{kind}"
        taken.add(tag)
        logged = index.read(functools.partial(_history, trial_id, name, kind))
        # TensorBoard keeps only the last summary of a tag at a step.
        for _, group in itertools.groupby(logged, key=lambda each: each.iteration):
            together = list(group)
            if made := list(summaries.of(tag, [each.item for each in together])):
                yield together[0], made


def _names_of(trial_id: str, reader: Reader) -> tuple[list[tuple[str, str, int, int]], set[str]]:
    totals = MediaReader(reader.connection).totals(trial_id)
    return totals, set(reader.series_ids(trial_id) if totals else ())


def _history(trial_id: str, name: str, kind: str, reader: Reader) -> list[Logged]:
    found = MediaReader(reader.connection).items(trial_id, name, kind, None)
    return [Logged(trial_id, iteration, time, name, item) for iteration, time, item in found]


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
