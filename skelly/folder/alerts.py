"""A trial's alerts. As with notes, each is a file that never changes.

A file is named by what it says, so of several processes with the same news just one records it.
That takes no lock. The files lie in the trial's own folder, where the index sees them arrive.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import orjson

from skelly.base import files
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.folder import names
from skelly.folder.notes import TrialNote, read_dated
from skelly.folder.trial_dir import TrialDir

LEVELS = ("info", "warn", "error")


@dataclass(frozen=True)
class TrialAlert(TrialNote):
    """Something about a trial that wants a person's attention.

    Attributes:
        written_at: When it was raised, as a datetime in UTC.
        title: What happened, in a line, with secrets masked.
        text: Any details, with secrets masked.
        level: "info", "warn" or "error".
        kind: "script" for `skelly.alert`. skelly's own are "non_finite", "failed", "dead",
            "stalled" and "too_many".
        iteration: That of the last row before it, or None if there was none.
        attempt: The attempt's number, from 1.
    """

    title: str
    level: str
    kind: str
    iteration: int | None
    attempt: int

    def __str__(self) -> str:
        return f"{self.title}: {self.text}" if self.text else self.title

    @property
    def heading(self) -> str:
        """Its level, title and iteration, in a line."""
        return _heading(self.level, self.title, self.iteration)

    @property
    def details(self) -> str:
        """Its text, unless that is a traceback, which is shown with the trial's error."""
        return "" if self.kind == "failed" else self.text

    @property
    def severity(self) -> int:
        """Its level as a number that rises with it."""
        return LEVELS.index(self.level) if self.level in LEVELS else len(LEVELS)


class Headline(NamedTuple):
    """What a list of trials says of one trial's alerts: their number, and the one to read first.

    Attributes:
        is_past: Whether the trial has been resumed since.
    """

    total: int
    level: str
    title: str
    written_at: str
    iteration: int | None
    is_past: bool

    @property
    def heading(self) -> str:
        """The alert's level, title and iteration, in a line."""
        return _heading(self.level, self.title, self.iteration)


def _heading(level: str, title: str, iteration: int | None) -> str:
    return f"[{level}] {title}{'' if iteration is None else f' (iteration {iteration})'}"


def check_alert(title: object, text: object, level: object) -> None:
    """Raise if these are not what `skelly.alert` takes."""
    if not isinstance(title, str) or not title.strip():
        raise SkellyError(f"An alert needs a title, such as 'Loss spiked', not {brief(title)}.")
    if not isinstance(text, str):
        raise SkellyError(f"An alert's text must be a string, not {brief(text)}. Pass str() of it.")
    if not isinstance(level, str) or level not in LEVELS:
        raise SkellyError(f"level must be 'info', 'warn' or 'error', not {brief(level)}.")


def headline(alerts: Sequence[TrialAlert], latest_attempt: int) -> Headline | None:
    """Pick the gravest alert of the last attempt that had any, and of those the first."""
    if not alerts:
        return None
    top = max(alerts, key=lambda alert: (alert.attempt, alert.severity))
    when, is_past = top.document()["written_at"], top.attempt < latest_attempt
    return Headline(len(alerts), top.level, top.title, when, top.iteration, is_past)


def read_alerts(trial: TrialDir) -> list[TrialAlert]:
    """Return the alerts, oldest first. A damaged one is left out, with a warning."""
    alerts = filter(None, read_by_file(trial).values())
    return sorted(alerts, key=lambda alert: (alert.attempt, alert.written_at))


def read_by_file(trial: TrialDir) -> dict[str, TrialAlert | None]:
    """Return what each alert's file holds, with None for a damaged one."""
    try:
        with os.scandir(trial) as entries:
            found = [e for e in entries if re.fullmatch(names.ALERT, e.name) and not e.is_symlink()]
    except FileNotFoundError:
        return {}
    return {entry.name: _read(Path(entry)) for entry in found}


def _read(path: Path) -> TrialAlert | None:
    words = dict.fromkeys(("text", "title", "level", "kind"), str)
    fields = read_dated(path, "alert", **words, iteration=int | None, attempt=int)
    return TrialAlert(**fields) if fields else None


def file_name(news: Sequence[object], count: int) -> str:
    """Name the file for some news, given how many times it has been recorded before."""
    import hashlib

    return f"alert.{hashlib.sha256(orjson.dumps(news)).hexdigest()[:16]}-{count + 1}.json"


def add_alert(trial: TrialDir, name: str, alert: TrialAlert) -> bool:
    """Write an alert durably, and say False if another process has taken its file's name."""
    path = trial.path / name
    draft = files.aside(path)
    try:
        draft.write_bytes(orjson.dumps(alert.document(), option=orjson.OPT_APPEND_NEWLINE))
        files.sync(draft)
        try:
            os.link(draft, path)  # Unlike a rename it never replaces, on NFS too.
        except OSError:  # The name is taken, or the filesystem has no hard links.
            if path.exists():
                return False
            draft.rename(path)
    finally:
        files.remove(draft)
    files.sync(trial.path)
    return True


def claim_posting(trial: TrialDir, name: str) -> bool:
    """Say whether this process is the first that would post the alert in a file."""
    trial.records.mkdir(exist_ok=True)
    try:
        (trial.records / f"posted-{name.split('.')[1]}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
