"""Ray Tune's results: a folder for each trial, with `result.json` or `progress.csv`."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from skelly.base.values import same
from skelly.errors import BadFile
from skelly.folder.record import Status
from skelly.importers.literals import parameter_from_text
from skelly.importers.result_files import (
    flat_items,
    is_empty,
    json_lines,
    json_object,
    scalars,
)
from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.cells import is_whole
from skelly.importers.tables.delimited import DelimitedTable
from skelly.importers.tables.survey import survey
from skelly.importers.text_file import TextFile

TOOL = "Ray Tune"

_RESULTS, _PROGRESS, _PARAMS, _ERROR = "result.json", "progress.csv", "params.json", "error.txt"
_EXPERIMENT_FILES = re.compile(
    r"(experiment_state|basic-variant-state|search_gen_state|searcher-state|callback-states)-.*"
    r"|(tuner|trainable|trainer)\.pkl"
)
# Of what Ray adds to a result, only the totals of time, timesteps and episodes are metrics.
_BOOKKEEPING = frozenset(
    (
        *("checkpoint_dir_name", "config", "date", "done", "experiment_id", "experiment_tag"),
        *("hostname", "iterations_since_restore", "node_ip", "pid", "should_checkpoint"),
        *("time_since_restore", "time_this_iter_s", "timestamp", "timesteps_since_restore"),
        *("training_iteration", "trial_id", "warmup_time"),
    )
)
_DEFAULT_FOLDER_NAME = re.compile(
    r"(?P<name>.+?_(?:[0-9a-f]{5}_\d{5}|[0-9a-f]{8}))_.*\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d.*"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MAX_ERROR_BYTES = 20_000

_STATUSES: dict[str, Status] = {
    "TERMINATED": "completed",
    "ERROR": "failed",
    "PAUSED": "interrupted",
    "PENDING": "running",
    "RUNNING": "running",
}


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Recognise one trial's folder, or an experiment's."""
    if (folder / _RESULTS in entries or folder / _PROGRESS in entries) and _is_trial(folder):
        return Claim(_runs(folder.parent, [folder], request), entries)
    trials = [entry for entry in entries if entry.is_dir() and _is_trial(entry)]
    if not trials:
        return None
    own_files = [entry for entry in entries if _EXPERIMENT_FILES.fullmatch(entry.name)]
    return Claim(_runs(folder, trials, request), [*trials, *own_files])


def _is_trial(folder: Path) -> bool:
    """Many scripts use these file names, so look for what only Ray writes."""
    try:
        history = _history_file(folder)
        if not history.is_file():
            return False
        if _DEFAULT_FOLDER_NAME.fullmatch(folder.name):
            return True
        if is_empty(history):
            return (folder / _PARAMS).exists() and (folder / "params.pkl").exists()
        with contextlib.closing(TextFile(history).lines()) as lines:
            line = next(filter(str.strip, lines), "")
    except (OSError, BadFile):
        return False
    return "training_iteration" in line and "time_total_s" in line


def _history_file(folder: Path) -> Path:
    """Prefer the JSON, since the CSV has only the columns of the first result."""
    results, progress = folder / _RESULTS, folder / _PROGRESS
    return progress if is_empty(results) and progress.exists() else results


def _runs(
    experiment: Path, trials: list[Path], request: ImportRequest
) -> Iterator[SourceRun | Skipped]:
    try:
        states = _trial_states(experiment)
    except (OSError, BadFile) as error:
        states = {}
        yield Skipped(f"the statuses of {experiment}", f"{error} They were inferred instead.")
    for folder in trials:
        yield _run(folder, states.get(folder.name, _TrialState()), request)


def _run(folder: Path, state: _TrialState, request: ImportRequest) -> SourceRun:
    history = _history_file(folder)
    default_name = _DEFAULT_FOLDER_NAME.fullmatch(folder.name)

    def rows() -> Iterator[SourceRow]:
        run.left_out = {"checkpoints": sum(path.is_dir() for path in folder.glob("checkpoint_*"))}
        if (folder / _PARAMS).exists():
            run.params = json_object(folder / _PARAMS)
        if history.name == _RESULTS:
            results = json_lines(history, run.left_out)
        else:
            results = _csv_results(history, request, run.left_out)
        result: dict[str, Any] = {}
        mutated: set[str] = set()
        for number, result in enumerate(results, 1):
            yield _row(result, number, run, mutated)
        _settle(run, state, is_done=result.get("done") is True)

    run = SourceRun(
        origin=folder,
        stamp=f"{file_stamps([history, folder / _PARAMS, folder / _ERROR])} {state.status}",
        rows=rows,
        # A trial's id alone has too few random digits to be unique among experiments.
        own_id=folder.name if default_name else None,
        name=state.name or (default_name["name"] if default_name else folder.name),
        tags=[folder.parent.name],
        started_at=state.started_at,
    )
    return run


def _row(result: dict[str, Any], number: int, run: SourceRun, mutated: set[str]) -> SourceRow:
    reported = {name: value for name, value in result.items() if name not in _BOOKKEEPING}
    values = scalars(flat_items(reported, "/"), run.left_out)
    # Ray writes the NaN of NumPy's narrow floats as this text.
    values.update({name: math.nan for name, value in values.items() if value == "null"})
    if isinstance(config := result.get("config"), dict):
        run.params = run.params or config
        if mutated or config != run.params:
            values.update(_mutations(config, run.params, mutated))
    iteration, time = result.get("training_iteration"), result.get("timestamp")
    return (
        iteration if type(iteration) is int else number,
        time if isinstance(time, int | float) else None,
        values,
    )


def _mutations(
    config: dict[str, Any], params: dict[str, Any], mutated: set[str]
) -> dict[str, int | float]:
    """Follow the numbers that a scheduler changes during a trial, as in population training."""
    final = dict(flat_items(params, "/"))
    numbers = {name: v for name, v in flat_items(config, "/") if isinstance(v, int | float)}
    mutated.update(name for name, v in numbers.items() if not same(v, final.get(name, v)))
    return {f"config/{name}": value for name, value in numbers.items() if name in mutated}


def _settle(run: SourceRun, state: _TrialState, *, is_done: bool) -> None:
    """Set the status. A snapshot can be stale, and a retried trial keeps its old errors."""
    error_file = run.origin / _ERROR
    if is_done and state.status != "failed":
        run.status = "completed"
    else:
        run.status = state.status or ("failed" if error_file.exists() else "completed")
    if run.status == "failed" and error_file.exists():
        with error_file.open("rb") as file:
            file.seek(max(0, error_file.stat().st_size - _MAX_ERROR_BYTES))
            run.error = _COLOUR.sub("", file.read().decode(errors="replace")).strip()


def _csv_results(
    path: Path, request: ImportRequest, left_out: dict[str, int]
) -> Iterator[dict[str, Any]]:
    if is_empty(path):
        return
    table = DelimitedTable(TextFile(path, request.encoding), request.separator, None)
    columns = survey(table, request.decimal)
    step = columns["training_iteration"]
    strays = 0
    for _, cells in table.records():
        if step.is_numeric and not is_whole(step.value(cells.get(step.name, ""))):
            strays += 1
            continue
        yield {
            name: parameter_from_text(cell) if cell.startswith("[") else columns[name].value(cell)
            for name, cell in cells.items()
        }
    left_out.update(table.left_out)
    if strays:
        left_out[f"rows of {_PROGRESS} whose {step.name!r} is not a number"] = strays


@dataclass(frozen=True)
class _TrialState:
    """A trial at the experiment's last snapshot. None stands for what is not known."""

    status: Status | None = None
    name: str | None = None
    started_at: int | None = None


def _trial_states(experiment: Path) -> dict[str, _TrialState]:
    """Return the states by the name of each trial's folder."""
    states = {}
    # Each restart writes a file of its own, and their names sort by time.
    for path in sorted(experiment.glob("experiment_state-*.json")):
        snapshot = json_object(path)
        try:
            for entry in snapshot.get("trial_data") or snapshot.get("checkpoints") or ():
                fields = _fields(entry)
                # This kind of path splits at the separators of every system.
                folder = PureWindowsPath(
                    fields.get("relative_logdir") or fields.get("logdir") or ""
                )
                started_at = fields.get("start_time")
                states[folder.name] = _TrialState(
                    _STATUSES.get(fields["status"]),
                    fields.get("custom_trial_name"),
                    int(started_at) if started_at else None,  # Results have whole seconds too.
                )
        except (KeyError, TypeError, ValueError):
            raise BadFile(f"{path} is not in a layout that skelly knows.") from None
    return states


def _fields(entry: Any) -> dict[str, Any]:
    """Releases store a trial as an object, as JSON text, or as a pair of JSON texts."""
    fields: dict[str, Any] = {}
    for part in entry if isinstance(entry, list) else [entry]:
        fields.update(json.loads(part) if isinstance(part, str) else part)
    return fields
