"""Text that is safe to store and to print, and short forms for people."""

from __future__ import annotations

import re
from collections.abc import Sequence

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: chr(code).encode("unicode_escape").decode() for code in _CONTROLS}


def storable(text: str) -> str:
    """Spell out lone surrogates (from undecodable file names), which UTF-8 cannot hold."""
    return text.encode("utf-8", "backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out line breaks, escape sequences and direction overrides, so they stay text."""
    return storable(text).translate(_ESCAPES)


def brief(value: object, width: int = 60) -> str:
    """Return a `repr` short enough for an error message."""
    text = repr(value)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def first_few(items: Sequence[str], most: int = 4) -> str:
    """Write "a, b" or "a, b and 3 more"."""
    more = len(items) - most
    return ", ".join(items[:most]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    """Write "1 trial" or "1,200 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(seconds: float | None) -> str:
    """Write a duration in its two largest units."""
    if seconds is None:
        return ""
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def words_of(name: str) -> list[str]:
    """Split a name such as `apiKey` or `val/step_time` into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def natural_key(name: str) -> list[str | int]:
    """Sort `version_10` after `version_9`."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
