"""Which trials a reader that polls a shared filesystem looks at each time."""

from __future__ import annotations

import bisect
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

CALLS_PER_TURN = 240  # Serving a poll takes about 200 more.

_PAUSE_S = 30.0
_MAX_LIVELY = 8


class Rota:
    """Goes round the finished trials, a few hundred system calls at a time.

    The last few that changed are looked at every time, since a `reopen` may still be logging.
    """

    def __init__(self) -> None:
        self._last = ""
        self._taken_at = -math.inf
        self._lively: deque[str] = deque(maxlen=_MAX_LIVELY)

    def take(self, finished: Sequence[str], calls_for: Callable[[str], int]) -> set[str]:
        """Return which of the sorted ids are due. After a pause in the polling, all are."""
        pause_s, self._taken_at = time.monotonic() - self._taken_at, time.monotonic()
        if pause_s > _PAUSE_S:
            return set(finished)
        due, calls = set(self._lively.copy()), 0
        start = bisect.bisect(finished, self._last)
        for place in range(start, start + len(finished)):
            if calls >= CALLS_PER_TURN:
                break
            self._last = finished[place % len(finished)]
            due.add(self._last)
            calls += calls_for(self._last)
        return due

    def note_changes(self, trial_ids: Iterable[str]) -> None:
        """Note which trials this look found changed, as it ends."""
        self._lively.extend([each for each in trial_ids if each not in self._lively])
        self._taken_at = time.monotonic()
