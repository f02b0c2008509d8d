"""What evaluation jobs ask of those who delete checkpoints.

An evaluator may be on another machine, where no lock reaches, so it changes none of the trainer's
files. It leaves files of its own: a hold on what it is reading, and a score for each checkpoint.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.base.values import decode, encode
from skelly.folder import liveness
from skelly.folder.checkpoints.records import CheckpointRecord, order_of, ranked
from skelly.folder.history import RowHistory
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.names import RECORDS
from skelly.folder.record import Record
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
    name = "score-{}-{}-{}.json".format(*record.order, os.urandom(6).hex())
    _write(trial.records / name, {"monitor": monitor, "mode": mode, "value": value})


def monitors_of(trial: TrialDir, record: Record) -> dict[str, Mode]:
    """Return the direction of each of a trial's monitors: its record's, then its scores'."""
    monitors = dict(record.monitors)
    for _, score in _scores(trial):
        if score:
            monitors.setdefault(score["monitor"], score["mode"])
    return monitors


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
    scores = [(by_order[order], score) for order, score in _scores(trial, by_order)]
    corrections = RowHistory.of(trial).corrections if scores else None
    entries = corrections.entries if corrections else {}
    entered: dict[tuple[str, Mode], list[CheckpointRecord]] = defaultdict(list)
    for record, score in scores:
        if score:
            entry = entries.get((score["monitor"], record.iteration))
            entered[score["monitor"], score["mode"]] += [
                dataclasses.replace(record, monitor=score["monitor"], value=value)
                for value in (decode(entry.values) if entry else [score["value"]])
                if isinstance(value, int | float)
            ]
    bests = [best for goal, each in entered.items() for best in ranked(each, *goal)[:1]]
    in_doubt = [record for record, score in scores if not score]
    return in_doubt + [by_order[best.order] for best in bests]


def _scores(
    trial: TrialDir, only: Collection[tuple[int, int]] | None = None
) -> Iterator[tuple[tuple[int, int], dict[str, Any] | None]]:
    """Yield the `order` of each score's checkpoint, oldest first, and the score unless damaged."""
    paths = ((order_of(path.name.rpartition("-")[0]), path) for path in _files(trial, Kind.SCORE))
    for order, path in sorted(paths):
        if only is None or order in only:
            score = _read(path, monitor=str, mode=str, value=int | float)
            yield order, score if score and score["mode"] in ("min", "max") else None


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
