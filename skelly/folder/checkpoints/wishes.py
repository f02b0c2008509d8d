"""What evaluation jobs ask of those who delete checkpoints.

An evaluator may be on another machine, where no lock reaches, so it changes none of the trainer's
files. It leaves files of its own: a hold on what it is reading, and a score for each checkpoint.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.base.values import decode, encode
from skelly.folder import liveness
from skelly.folder.checkpoints.records import CheckpointRecord, order_of
from skelly.folder.history import RowHistory
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.names import RECORDS
from skelly.folder.trial_dir import TrialDir


def new_hold(trial: TrialDir) -> Path:
    """Return an unused name for a hold."""
    return trial.records / f"hold-{os.urandom(6).hex()}.json"


def write_hold(path: Path, names: Collection[str]) -> None:
    """Hold the checkpoints with these records. It lapses, as a heartbeat does, unless rewritten."""
    _write(path, {"checkpoints": sorted(names), "at": time.time()})


def add_score(
    trial: TrialDir, record: CheckpointRecord, monitor: str, mode: Mode, value: float
) -> None:
    """Enter a checkpoint for the place of an evaluator's best."""
    name = f"score-{record.attempt}-{record.number}-{os.urandom(6).hex()}.json"
    _write(trial.records / name, {"monitor": monitor, "mode": mode, "value": value})


def has_scores(trial: TrialDir) -> bool:
    """Say whether an evaluator has monitored any checkpoint."""
    return any(_files(trial, Kind.SCORE))


def wished_for(trial: TrialDir, current: list[CheckpointRecord]) -> list[CheckpointRecord]:
    """Return those of `current` that an evaluator holds, or that are best by one's monitor."""
    held: set[str] = set()
    for path in _files(trial, Kind.HOLD):
        if hold := _read(path, checkpoints=list, at=float):
            if liveness.is_recent(hold["at"]):
                held.update(map(str, hold["checkpoints"]))
            else:
                with contextlib.suppress(OSError):
                    path.unlink()
    return [record for record in current if record.name in held] + _bests(trial, current)


def _bests(trial: TrialDir, current: list[CheckpointRecord]) -> list[CheckpointRecord]:
    by_order = {record.order: record for record in current}
    paths = [(order_of(path.name.rpartition("-")[0]), path) for path in _files(trial, Kind.SCORE)]
    scored = [(by_order[order], path) for order, path in sorted(paths) if order in by_order]
    corrections = RowHistory.of(trial).corrections if scored else None
    bests: dict[tuple[str, str], tuple[float, CheckpointRecord]] = {}
    in_doubt = []
    for record, path in scored:
        if not (score := _read(path, monitor=str, mode=str, value=int | float)):
            in_doubt.append(record)
            continue
        key, values = (score["monitor"], score["mode"]), [score["value"]]
        if corrections and (entry := corrections.entries.get((key[0], record.iteration))):
            values = decode(entry.values)
        for value in values:
            if isinstance(value, int | float) and value == value:
                merit = value if score["mode"] == "max" else -value
                if key not in bests or merit > bests[key][0]:
                    bests[key] = merit, record
    return in_doubt + [record for _, record in bests.values()]


def _files(trial: TrialDir, kind: Kind) -> Iterator[Path]:
    names = os.listdir(trial.records) if trial.records.is_dir() else []
    return (trial.records / name for name in names if kind_of(f"{RECORDS}/{name}") is kind)


def _write(path: Path, content: dict[str, Any]) -> None:
    with files.replacing(path) as draft:
        draft.write_bytes(orjson.dumps(encode(content), option=orjson.OPT_APPEND_NEWLINE))


def _read(path: Path, **types: Any) -> dict[str, Any] | None:
    try:
        stored: dict[str, Any] = decode(orjson.loads(path.read_bytes()))
        if not all(isinstance(stored[key], expected) for key, expected in types.items()):
            raise TypeError("a value has the wrong type")
    except FileNotFoundError:  # Its block has just ended.
        return None
    except (LookupError, OSError, TypeError, ValueError) as error:
        warn(f"{path} is damaged ({error}). Delete it.")
        return None
    return stored
