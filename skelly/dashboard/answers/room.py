"""Choosing what goes into a report file, whose room is limited."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from skelly.dashboard import data
from skelly.errors import SkellyError
from skelly.index.queries import TrialEntry
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View

_MAX_FILE_BYTES = 500_000
_MAX_REFUSALS = 50


class Room:
    """The bytes that are left. It is full once much has been refused, so that reading can stop."""

    def __init__(self, size: int) -> None:
        self.left, self._refusals = size, 0

    @property
    def is_full(self) -> bool:
        return self._refusals >= _MAX_REFUSALS

    def admits(self, value: Any) -> bool:
        """Take the room for a value, if there is enough."""
        text = data.to_json({"key": value})
        # Each "<" becomes six characters in the page.
        if (size := len(text) + 5 * text.count(b"<")) > self.left:
            self._refusals += 1
            return False
        self.left -= size
        return True


def data_address(file: Path, family: str = "") -> str | None:
    """Return a file as a `data:` address, or None if it is too large or no browser shows it."""
    kind = data.CONTENT_TYPES.get(file.suffix.lower())
    if kind is None or not kind.startswith(family) or file.stat().st_size > _MAX_FILE_BYTES:
        return None
    return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"


def best_first(view: View, question: Question) -> list[TrialEntry]:
    """Return the trials in the order in which they get room: the newest first, if none is best."""
    try:
        return [entry.trial for entry in view.rank(question.metric, question.mode).entries]
    except SkellyError:
        return list(reversed(view.trials))
