"""How often alerts may come, so that one in a loop floods neither the disk nor the webhook.

The limits grow looser with time and never close for good, and the alerts of one title cannot use
up the room of the others.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from skelly.folder.alerts import TrialAlert

# The same news within this time is a repeat, as it is when every rank has it.
REPEAT_S = 60.0

_FREE_OF_A_TITLE = 10
_FREE_OF_A_LEVEL = 30
_MAX_DOUBLINGS = 8  # From a minute to about four hours.

# A level, and a title without its numbers. With no title, it stands for the whole level.
Family = tuple[str, str | None]


def families(level: str, title: str) -> tuple[Family, Family]:
    """Return the two groups whose limits an alert counts against."""
    return (level, re.sub(r"\d+", "0", title)), (level, None)


def closed_until(family: Family, earlier: Sequence[TrialAlert]) -> float:
    """Return the Unix time from which a family takes another alert."""
    times = [a.written_at.timestamp() for a in earlier if family in families(a.level, a.title)]
    beyond = len(times) - (_FREE_OF_A_LEVEL if family[1] is None else _FREE_OF_A_TITLE)
    return max(times) + REPEAT_S * 2.0 ** min(beyond, _MAX_DOUBLINGS) if beyond >= 0 else 0.0
