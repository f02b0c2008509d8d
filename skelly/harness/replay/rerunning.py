"""In a process that `skelly rerun` started: which of the script's calls is the one to replace.

The script runs from the top, so that whatever it sets up is there. The first time it hands the
recorded function to skelly, the recorded trial runs instead, and then the process ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from skelly.harness.environment import origin_of
from skelly.harness.replay.recorded import Recorded


class Rerun(NamedTuple):
    """The trial to run again, and any flags to lay over its parameters."""

    recorded: Recorded
    flags: list[str]


_awaited: list[Rerun] = []


def expect(rerun: Rerun) -> None:
    """Have the next call of the trial's function replaced."""
    _awaited[:] = [rerun]


def claim(function: Callable[..., Any]) -> Rerun | None:
    """Return the rerun that this function is to make, once."""
    if _awaited and _awaited[0].recorded.launch["function"] == origin_of(function)["function"]:
        return _awaited.pop()
    return None
