"""The `trainer_state.json` files of Hugging Face's Trainer. An output folder is one run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelly.base.metric_names import contradicts_name, warn_if_contrary
from skelly.errors import BadFile
from skelly.importers.evidence import RunSample, begin_apart
from skelly.importers.result_files import count_files
from skelly.importers.runs import Claim, ImportRequest, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.cells import is_whole, unformatted
from skelly.importers.tables.json_table import flatten, read_documents
from skelly.importers.text_file import TextFile
from skelly.importers.tools.tensorboard import event_folders as tensorboard

TOOL = "Hugging Face"

_STATE, _EVENTS = "trainer_state.json", "runs"
_OPENING_ROWS = 2
_CHECKPOINT = re.compile(r"checkpoint-([0-9]{1,18})")
# What the Trainer and its example scripts save beside the state. None holds another run.
_COMPANION = re.compile(
    r"(\w+_results|(\w+_)?config|tokenizer|vocab|special_tokens_map|added_tokens|.*\.index)"
    r"\.json|trainer_log\.jsonl"
)
_SETTINGS = (
    "max_steps",
    "num_train_epochs",
    "train_batch_size",
    "logging_steps",
    "eval_steps",
    "save_steps",
)


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim an output folder's states, and the events that repeat them."""
    finals = [entry for entry in entries if entry.name.lower() == _STATE]
    numbered = {int(match[1]): x for x in entries if (match := _CHECKPOINT.fullmatch(x.name))}
    saved = [
        numbered[step] / _STATE for step in sorted(numbered) if (numbered[step] / _STATE).is_file()
    ]
    if not finals and not saved:
        return None
    # Each state holds the whole history so far, so only the last two can be the fullest.
    states = saved[-1:] + finals

    def rows() -> Iterator[SourceRow]:
        state, path = max(
            ((_read(path, request), path) for path in states), key=lambda x: _extent(x[0])
        )
        run.params = {name: state[name] for name in _SETTINGS if state.get(name) is not None}
        if isinstance(state.get("trial_params"), dict):
            run.params |= state["trial_params"]
        run.status = "completed" if _has_finished(state) else "interrupted"
        run.ended_at = path.stat().st_mtime
        run.left_out = {"checkpoint files": sum(map(count_files, numbered.values()))}
        _check_direction(state, path)
        step = 0
        for entry in state["log_history"]:
            values = {name: unformatted(x) for name, x in flatten(entry, run.left_out).items()}
            step = int(values.pop("step")) if is_whole(values.get("step")) else step
            if values:
                yield step, None, values

    run = SourceRun(folder, file_stamps(states), rows, name=request.name_for(folder))
    run.started_at = min(path.stat().st_mtime for path in saved + finals)
    twins = [x for x in entries if _COMPANION.fullmatch(x.name)]
    twins += _own_events(folder / _EVENTS, run, request) if folder / _EVENTS in entries else []
    return Claim(iter([run]), [*finals, *numbered.values(), *twins])


def _own_events(events: Path, run: SourceRun, request: ImportRequest) -> list[Path]:
    """The Trainer logs to `runs/<date>_<host>`, a folder for each start.

    One that resumed goes on from a later step. One that began anew with other values is another
    run, whose state this one has overwritten.
    """
    starts = {path.parent for path in events.glob("*/*tfevents*")}
    if len(starts) < 2:
        return [events] * len(starts)
    own = _opening(run)
    return [x for x in starts if not begin_apart(own, _opening(tensorboard.read_run(x, request)))]


def _opening(run: SourceRun) -> RunSample:
    try:
        return RunSample(itertools.islice(run.rows(), _OPENING_ROWS))
    except BadFile:
        return RunSample([])


def _read(path: Path, request: ImportRequest) -> dict[str, Any]:
    state, *_ = read_documents(TextFile(path, request.encoding)) or [None]
    history = state.get("log_history") if isinstance(state, dict) else None
    if not isinstance(history, list) or not all(isinstance(entry, dict) for entry in history):
        raise BadFile.at(path, "it is not a Trainer's state: it has no log_history of records.")
    return dict(state)


def _check_direction(state: dict[str, Any], path: Path) -> None:
    """The state does not name its monitor, but `best_metric` is an extreme of that metric."""
    best, history = state.get("best_metric"), state["log_history"]
    if not isinstance(best, int | float):
        return
    modes = {}
    for name in {name for entry in history for name in entry if name.startswith("eval_")}:
        scores = [
            x for entry in history if isinstance(x := entry.get(name), int | float) and x == x
        ]
        if best in scores:
            is_end = min(scores) < max(scores) and best in (min(scores), max(scores))
            modes[name] = ("max" if best == max(scores) else "min") if is_end else None
    if all(mode and contradicts_name(name, mode) for name, mode in modes.items()):
        for name, mode in modes.items():
            remedy = f"ignore its best_model_checkpoint, and set greater_is_better={mode == 'min'}"
            warn_if_contrary(name, str(mode), f"The Trainer of {path}", remedy)


def _count(state: dict[str, Any], name: str) -> int:
    return int(state[name]) if is_whole(state.get(name)) else 0


def _extent(state: dict[str, Any]) -> tuple[int, int]:
    return _count(state, "global_step"), len(state["log_history"])


def _has_finished(state: dict[str, Any]) -> bool:
    """A run that stopped early on purpose has logged its closing summary all the same."""
    step = _count(state, "global_step")
    closing = (entry for entry in state["log_history"] if "train_runtime" in entry)
    return step >= _count(state, "max_steps") or any(x.get("step") == step for x in closing)
