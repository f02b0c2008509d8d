"""Choosing what goes into a report file, whose room is limited."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from skelly.dashboard import data
from skelly.errors import SkellyError
from skelly.index.queries import TrialEntry
from skelly.postprocess.findings import Question
from skelly.postprocess.selection import Ranking
from skelly.postprocess.view import View

_MAX_FILE_BYTES = 500_000


class Room:
    """The bytes that are left. After `patience` refusals it is full, so that reading can stop."""

    def __init__(self, size: int, patience: int = 50) -> None:
        self.left, self._patience = size, patience

    @property
    def is_full(self) -> bool:
        return self._patience <= 0

    def admits(self, value: Any) -> bool:
        """Take the room for a value, if there is enough."""
        text = data.to_json({"key": value})
        # Each "<" becomes six characters in the page.
        if (size := len(text) + 5 * text.count(b"<")) > self.left:
            self._patience -= 1
            return False
        self.left -= size
        return True


def data_address(file: Path, family: str = "") -> str | None:
    """Return a file as a `data:` address, or None if it is too large or no browser shows it."""
    kind = data.CONTENT_TYPES.get(file.suffix.lower())
    if kind is None or not kind.startswith(family) or file.stat().st_size > _MAX_FILE_BYTES:
        return None
    return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"


def ranked(view: View, question: Question) -> Ranking | None:
    """Rank by the metric that `at` names, if any, since that is what picks a checkpoint."""
    try:
        criterion = view.criterion(question)
        if criterion.at_mode:
            return view.rank(criterion.at, criterion.at_mode)
        return view.rank(criterion.metric, question.mode)
    except SkellyError:
        return None


def best_first(view: View, question: Question) -> list[TrialEntry]:
    """Return the trials as the page lists them, which is the order in which they get room."""
    ranking = ranked(view, question)
    return [entry.trial for entry in ranking.entries] if ranking else list(reversed(view.trials))
