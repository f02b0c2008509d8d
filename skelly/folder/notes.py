"""A trial's notes. Each is a file that never changes, so copies of a trial unite them."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import brief, storable
from skelly.errors import UsageError
from skelly.folder import names
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.labels import label
from skelly.folder.record import seconds, timestamp
from skelly.folder.trial_dir import TrialDir


@dataclass(frozen=True)
class TrialNote:
    """Something that a person or a script wrote about a trial.

    Attributes:
        written_at: When, as a datetime in UTC.
        text: What, with secrets masked.
    """

    written_at: datetime
    text: str

    def __str__(self) -> str:
        return self.text

    def document(self) -> dict[str, Any]:
        """Return it as JSON holds it."""
        return vars(self) | {"written_at": self.written_at.isoformat(timespec="microseconds")}


def checked_text(text: object) -> str:
    """Return a note's text as it is stored, or raise if there is none."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"A note needs some text, such as 'lr too high', not {brief(text)}.")
    if (masked := label(text)) != storable(text):
        warn("A note held what looks like a secret, and is recorded with that masked.")
    return masked.strip()


def add_note(trial: TrialDir, text: str) -> TrialNote:
    """Write a note with text from `checked_text`. It needs no lock, so the trial may be running."""
    note = TrialNote(datetime.fromisoformat(timestamp()), text)
    trial.records.mkdir(exist_ok=True)
    # It follows every note that is here, even one from a machine whose clock is ahead.
    clock = max([time.time_ns() // 1000, *(clock + 1 for clock, _ in _files(trial))])
    with files.replacing(trial.records / f"note-{clock}-{os.urandom(4).hex()}.json") as draft:
        draft.write_bytes(orjson.dumps(note.document(), option=orjson.OPT_APPEND_NEWLINE))
    return note


def read_notes(trial: TrialDir) -> list[TrialNote]:
    """Return the notes, oldest first. A damaged one is left out, with a warning."""
    stored = (read_dated(path, "note", text=str) for _, path in _files(trial))
    return [TrialNote(**fields) for fields in stored if fields]


def read_dated(path: Path, noun: str, **types: Any) -> dict[str, Any] | None:
    """Return `written_at` and these fields of a note or an alert, or warn that it is damaged."""
    try:
        stored = orjson.loads(path.read_bytes())
        written_at = datetime.fromtimestamp(seconds(stored["written_at"]), timezone.utc)
        for key, expected in types.items():
            if not isinstance(stored[key], expected):
                raise TypeError(f"its {key} has the wrong type")
    except (LookupError, OSError, OverflowError, TypeError, ValueError) as error:
        warn(f"The {noun} {path} cannot be read ({error}). Restore it or delete it.")
        return None
    return {"written_at": written_at} | {key: stored[key] for key in types}


def _files(trial: TrialDir) -> list[tuple[int, Path]]:
    return sorted(
        (int(path.name.split("-")[1]), path)
        for path in trial.records.glob("note-*.json")
        if kind_of(f"{names.RECORDS}/{path.name}") is Kind.NOTE and files.is_inside(path, trial)
    )
