"""`trial.json`: a trial's parameters, status and attempts. See docs/format.md."""

from __future__ import annotations

import codecs
import contextlib
import os
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal, TypedDict, cast, get_args

import orjson

from skelly import paths
from skelly.errors import SkellyError
from skelly.store.locking import locked as locked

FORMAT = 1

Status = Literal["running", "completed", "failed", "interrupted", "pruned", "dead"]
Mode = Literal["min", "max"]

# Work with one of these statuses is not run again.
DONE: tuple[Status, ...] = ("completed", "pruned")


class _WithoutTicks(TypedDict, total=False):
    created: float


class Process(_WithoutTicks):
    """Enough to tell, on the same machine, whether a process still lives."""

    host: str
    machine: str
    pid: int
    start: str | None


class Kept(TypedDict):
    """What an attempt inherits: leading lines of earlier journals, and checkpoint records."""

    lines: dict[str, int]
    checkpoints: list[str]


class _OnlyWhenResumed(TypedDict, total=False):
    launch: dict[str, Any]
    provenance: dict[str, Any]


class Attempt(_OnlyWhenResumed):
    """One process's stretch of work on a trial."""

    number: int
    started_at: str
    ended_at: str | None
    status: Status
    error: str | None
    process: Process | None
    changed_params: dict[str, Any]
    kept: Kept | None
    lost_rows: int


class TrialRecord(TypedDict):
    """The whole file, kept as plain JSON so that unknown keys survive an update."""

    format: int
    id: str
    name: str | None
    tags: list[str]
    status: Status
    started_at: str
    ended_at: str | None
    params: dict[str, Any]
    given_params: dict[str, Any] | None
    monitors: dict[str, Mode]
    attempts: list[Attempt]
    launch: dict[str, Any]
    provenance: dict[str, Any]


class UnreadableTrial(SkellyError):
    """A trial whose `trial.json` is missing, damaged or from a newer release."""


def timestamp(unix_time: float | None = None) -> str:
    """Format a moment, by default now, as `trial.json` stores it."""
    moment = datetime.fromtimestamp(time.time() if unix_time is None else unix_time, timezone.utc)
    return moment.isoformat(timespec="microseconds")


def seconds(stamp: str) -> float:
    """Return a stored moment as Unix time."""
    return datetime.fromisoformat(stamp).timestamp()


def new_trial_id(started_at: str) -> str:
    """Return an id that sorts by start time and ends in six random characters."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    first, *rest = os.urandom(6)
    # A leading letter keeps the short form from reading as a number.
    suffix = letters[first % 23] + "".join((letters + "23456789")[byte % 31] for byte in rest)
    return f"{datetime.fromisoformat(started_at):%Y%m%d-%H%M%S-%f}-{suffix}"


def new_attempt(number: int, process: Process | None) -> Attempt:
    """Return an attempt that starts now."""
    return {
        "number": number,
        "started_at": timestamp(),
        "ended_at": None,
        "status": "running",
        "error": None,
        "process": process,
        "changed_params": {},
        "kept": None,
        "lost_rows": 0,
    }


def new_record(attempt: Attempt) -> TrialRecord:
    """Return the record of a trial that has only its first attempt."""
    return {
        "format": FORMAT,
        "id": new_trial_id(attempt["started_at"]),
        "name": None,
        "tags": [],
        "status": attempt["status"],
        "started_at": attempt["started_at"],
        "ended_at": attempt["ended_at"],
        "params": {},
        "given_params": None,
        "monitors": {},
        "attempts": [attempt],
        "launch": {},
        "provenance": {},
    }


def read_record(trial_dir: Path) -> TrialRecord:
    """Read and check a trial's record."""
    path = trial_dir / paths.TRIAL_FILE
    try:
        return parse_record(path.read_bytes(), path)
    except OSError as error:
        raise UnreadableTrial(f"Cannot read {path}: {error.strerror}.") from None


def parse_record(text: bytes, path: paths.StrPath) -> TrialRecord:
    """Check a record's text. `path` is for messages."""
    try:
        record = orjson.loads(text.removeprefix(codecs.BOM_UTF8))
        if record["format"] > FORMAT:
            raise UnreadableTrial(
                f"{path} has format {record['format']}, and this skelly reads up to format "
                f"{FORMAT}. Upgrade skelly to read that trial."
            )
        _check(record)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UnreadableTrial(
            f"{path} is damaged ({cause}). Restore it from a copy, or delete the trial's folder."
        ) from None
    return cast(TrialRecord, record)


def _check(record: Any) -> None:
    """Raise a built-in error on anything that a reader would trip over later."""
    for part in (record, record["attempts"][0], *record["attempts"]):
        seconds(part["started_at"])
        seconds(part["ended_at"] or part["started_at"])
        if part["status"] not in get_args(Status):
            raise ValueError(f"unknown status {part['status']!r}")
    _expect(record, name=str | None, tags=list, params=dict, given_params=dict | None)
    _expect(record, monitors=dict, launch=dict, provenance=dict)
    if not all(isinstance(tag, str) for tag in record["tags"]):
        raise ValueError("a tag is not text")
    if not all(mode in get_args(Mode) for mode in record["monitors"].values()):
        raise ValueError("a monitor's mode is not min or max")
    for attempt in record["attempts"]:
        _expect(attempt, number=int, error=str | None, changed_params=dict, lost_rows=int)
        if attempt["process"] is not None:
            _expect(attempt["process"], host=str, machine=str, pid=int, start=str | None)
            _expect({"created": 0} | attempt["process"], created=int | float)
        if attempt["kept"] is not None:
            _expect(attempt["kept"], lines=dict, checkpoints=list)
            _expect(attempt["kept"]["lines"], **dict.fromkeys(attempt["kept"]["lines"], int))


def _expect(part: dict[str, Any], /, **types: Any) -> None:
    for key, expected in types.items():
        if not isinstance(part[key], expected):
            raise TypeError(f"{key!r} has the wrong type")


def write_record(trial_dir: Path, record: TrialRecord) -> None:
    """Replace a trial's record atomically."""
    with paths.replacing(trial_dir / paths.TRIAL_FILE) as draft:
        draft.write_bytes(encode_record(record))


def encode_record(record: TrialRecord) -> bytes:
    """Return a record as it is stored."""
    return orjson.dumps(record, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


@contextlib.contextmanager
def updating(trial_dir: Path) -> Iterator[TrialRecord]:
    """Yield the record to change, then write it back, keeping others' changes meanwhile out."""
    with locked(trial_dir):
        record = read_record(trial_dir)
        yield record
        write_record(trial_dir, record)


def mark_dead(trial_dir: Path) -> None:
    """Record that a running trial's machine is gone, so that nobody waits out its heartbeat."""
    if not (trial_dir / paths.TRIAL_FILE).exists():
        return
    with locked(trial_dir):
        record = read_record(trial_dir)
        if record["status"] == "running":
            attempt = record["attempts"][-1]
            record["status"] = attempt["status"] = "dead"
            record["ended_at"] = attempt["ended_at"] = timestamp()
            write_record(trial_dir, record)


def attempt_of(record: TrialRecord, number: int) -> Attempt:
    """Return the attempt with this number."""
    for attempt in record["attempts"]:
        if attempt["number"] == number:
            return attempt
    raise UnreadableTrial(f"Trial {record['id']} has no attempt {number} in {paths.TRIAL_FILE}.")
