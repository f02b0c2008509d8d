"""Making users' text safe to store and to print."""

from __future__ import annotations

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
