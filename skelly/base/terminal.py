"""What every display on a terminal shares: the rule for colour, and leaving in good order."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def new_console(*, stderr: bool = False) -> Console:
    """Return a console that takes text literally, and has no style at all under `$NO_COLOR`."""
    from rich.console import Console

    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        # By itself, rich would drop the colours and keep bold and dim.
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )


@contextlib.contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the block, as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # Not the main thread.
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield
