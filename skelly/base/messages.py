"""How skelly prints an error, and its one way to warn."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from skelly.base.text import printable
from skelly.errors import SkellyError

_warned: set[str] = set()


def print_error(message: str) -> None:
    """Print an error for a command line, keeping any user text in it inert."""
    lines = "\n".join(map(printable, message.split("\n")))
    print(f"skelly: error: {lines}", file=sys.stderr)


def say(message: str) -> None:
    """Print what skelly is doing. A closed pipe must not change how a trial ends."""
    with contextlib.suppress(OSError, ValueError):
        print(f"skelly: {printable(message)}", file=sys.stderr, flush=True)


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


@contextlib.contextmanager
def only_warning() -> Iterator[None]:
    """Keep training alive when something cannot be recorded."""
    try:
        yield
    except (SkellyError, OSError) as error:
        warn(f"Training goes on, but this is not recorded: {error}")
