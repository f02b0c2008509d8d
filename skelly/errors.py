"""The errors that skelly raises, and its one way to warn."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable

from skelly.text import printable

_MAX_LISTED_NAMES = 12
_warned: set[str] = set()


class SkellyError(Exception):
    """Bad input, or a state that the user must mend. The message names the cause and the fix."""


class UsageError(SkellyError):
    """A bad flag or config file, found before any trial starts."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known names nearest to a wrong one."""
    import difflib

    names = sorted(set(known))
    if not names:
        return "There are none yet."
    wanted = name.casefold()
    close = difflib.get_close_matches(wanted, {known.casefold() for known in names}, n=4)
    near = [known for match in close for known in names if known.casefold() == match]
    near += [known for known in names if wanted and wanted in known.casefold()]
    if near:
        return f"Did you mean {' or '.join(map(repr, list(dict.fromkeys(near))[:4]))}?"
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    unlisted = len(names) - _MAX_LISTED_NAMES
    return f"Choose from {listed}{f' and {unlisted} more' if unlisted > 0 else ''}."


def print_error(message: str) -> None:
    """Print an error for a command line, keeping any user text in it inert."""
    lines = "\n".join(map(printable, message.split("\n")))
    print(f"skelly: error: {lines}", file=sys.stderr)


def warn(message: str, *, key: str | None = None) -> None:
    """Print a warning, once per process for each `key` (by default, each message).

    The `warnings` module is not used: under `-W error` it would end the training run that the
    warning exists to keep alive.
    """
    key = key or message
    if key not in _warned and sys.stderr is not None:
        _warned.add(key)
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(f"skelly: warning: {printable(message)}\n")
            sys.stderr.flush()
