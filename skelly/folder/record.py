"""`trial.json`: a trial's parameters, status and attempts. See docs/reference/format.md."""

from __future__ import annotations

import codecs
import os
import re
import time
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, Literal, TypedDict, get_args

import orjson

from skelly.base.document import Document, Key, Part
from skelly.base.files import StrPath
from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.errors import SkellyError
from skelly.folder.launch import Launch

FORMAT = 1

Status = Literal["running", "completed", "failed", "interrupted", "pruned", "dead"]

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


class _KeptIterations(TypedDict, total=False):
    restored: int  # That of the last of `checkpoints`.
    given_up: int | None  # The highest of any checkpoint saved after that one.


class Kept(_KeptIterations):
    """What an attempt inherits: leading lines of earlier journals, and checkpoint records."""

    lines: dict[str, int]
    checkpoints: list[str]


class UnreadableTrial(SkellyError):
    """A trial whose `trial.json` is missing, damaged or from a newer release."""

    kind = "damaged"


class Attempt(Document):
    """One process's stretch of work on a trial."""

    number = Key[int]()
    started_at = Key[str]()
    ended_at = Key[str | None]()
    status = Key[Status]()
    error = Key[str | None]()
    process = Key[Process | None]()
    changed_params = Key[dict[str, Any]]()
    kept = Key[Kept | None]()
    lost_rows = Key[int]()
    ranks = Key[int](1)  # How many processes trained it together.
    # Only an attempt that resumed the trial has these.
    launch = Part(Launch)
    provenance = Key[dict[str, Any] | None](None)

    @classmethod
    def new(cls, number: int, process: Process | None) -> Attempt:
        """Return an attempt that starts now."""
        return cls(
            {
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
        )


class Record(Document):
    """The whole file. Parameters are as JSON holds them: see `values.decode`."""

    id = Key[str]()
    name = Key[str | None]()
    tags = Key[list[str]]()
    edits = Key[object](None)  # Only `labels` reads it.
    status = Key[Status]()
    started_at = Key[str]()
    ended_at = Key[str | None]()
    params = Key[dict[str, Any]]()
    given_params = Key[dict[str, Any] | None]()
    monitors = Key[dict[str, Mode]]()
    launch = Part(Launch)
    provenance = Key[dict[str, Any]]()
    fork = Key[dict[str, Any] | None](None)  # Only `forks` reads it.
    wandb = Key[Mapping[str, Any]]({})  # Only the stand-in for W&B reads it.

    @classmethod
    def new(cls, attempt: Attempt) -> Record:
        """Return the record of a trial that has only its first attempt."""
        return cls(
            {
                "format": FORMAT,
                "id": new_trial_id(attempt.started_at),
                "name": None,
                "tags": [],
                "status": attempt.status,
                "started_at": attempt.started_at,
                "ended_at": attempt.ended_at,
                "params": {},
                "given_params": None,
                "monitors": {},
                "attempts": [attempt.raw],
                "launch": {},
                "provenance": {},
            }
        )

    @classmethod
    def parse(cls, text: bytes, path: StrPath) -> Record:
        """Check a record's text. `path` is for messages."""
        try:
            raw = orjson.loads(text.removeprefix(codecs.BOM_UTF8))
            if raw["format"] > FORMAT:
                raise UnreadableTrial(
                    f"{path} has format {raw['format']}, and this skelly reads up to format "
                    f"{FORMAT}. Upgrade skelly to read that trial.",
                    kind="newer_format",
                )
            _check(raw)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UnreadableTrial(
                f"{path} is damaged ({cause}). Restore it from a copy, or delete the trial's "
                "folder."
            ) from None
        return cls(raw)

    def encode(self) -> bytes:
        """Return the record as it is stored."""
        return orjson.dumps(self.raw, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Every attempt, oldest first."""
        return tuple(map(Attempt, self.raw["attempts"]))

    @property
    def latest(self) -> Attempt:
        """The newest attempt, whose status is the trial's."""
        return Attempt(self.raw["attempts"][-1])

    @property
    def is_done(self) -> bool:
        """Whether the work is over, and is not run again."""
        return self.status in DONE

    def attempt(self, number: int) -> Attempt:
        """Return the attempt with this number."""
        for attempt in self.attempts:
            if attempt.number == number:
                return attempt
        raise UnreadableTrial(f"Trial {self.id} has no attempt {number} in trial.json.")

    def add_attempt(self, attempt: Attempt) -> None:
        """Go on with another attempt."""
        self.raw["attempts"].append(attempt.raw)
        self.status, self.ended_at = attempt.status, attempt.ended_at

    def params_at(self, attempt: int) -> dict[str, Any]:
        """Return the stored parameters as an attempt had them, before later ones changed any."""
        params = dict(self.params)
        for later in (each for each in reversed(self.attempts) if each.number > attempt):
            for name, change in later.changed_params.items():
                params.pop(name, None)
                params |= {name: change["from"]} if "from" in change else {}
        return params

    def starting_params(self) -> dict[str, Any]:
        """Return the parameters that the trial started with, before any `update_params`."""
        stored = self.params if self.given_params is None else self.given_params
        return {name: decode(value) for name, value in stored.items()}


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


def _check(record: Any) -> None:
    """Raise a built-in error on anything that a reader would trip over later."""
    for part in (record, record["attempts"][0], *record["attempts"]):
        seconds(part["started_at"])
        seconds(part["ended_at"] or part["started_at"])
        if part["status"] not in get_args(Status):
            raise ValueError(f"unknown status {part['status']!r}")
    _expect(record, name=str | None, tags=list, params=dict, given_params=dict | None)
    _expect(record, monitors=dict, launch=dict, provenance=dict)
    _expect({"wandb": {}} | record, wandb=dict)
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
            numbers = {"restored": 0, "given_up": None} | attempt["kept"]
            _expect(numbers, restored=int, given_up=int | None)
            _expect(attempt["kept"]["lines"], **dict.fromkeys(attempt["kept"]["lines"], int))
    if (fork := record.get("fork")) is not None:
        _expect(fork, asked=str, restored=bool, checkpoint=dict)
        for ancestor in (fork["lineage"][0], *fork["lineage"]):
            _expect(ancestor, trial_id=str, iteration=int, params=dict, code=str | None, lines=dict)
            _expect({"changed_params": []} | ancestor, changed_params=list)
            if not re.fullmatch(r"[^./\\][^/\\]*", ancestor["trial_id"]):
                raise ValueError("its parent's id is a path")


def _expect(part: dict[str, Any], /, **types: Any) -> None:
    for key, expected in types.items():
        if not isinstance(part[key], expected):
            raise TypeError(f"{key!r} has the wrong type")
