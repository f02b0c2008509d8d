"""Showing a failure on a command line: skelly's as one message, the script's as its traceback."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import TracebackType

from skelly.errors import SkellyError
from skelly.tracking import runtime

# Frames that only carry the call to the user's function.
_PLUMBING = (
    "skelly.harness.",
    "skelly.cli.",
    "skelly.__main__.",
    "runpy.",
    "contextlib.",
    "importlib.",
)


@contextlib.contextmanager
def shown_as_the_scripts() -> Iterator[None]:
    """End the program on a script's own exception, as if Python had run the script itself."""
    try:
        yield
    except (SkellyError, BrokenPipeError):
        raise
    except Exception as error:  # noqa: BLE001  The script's own, which is shown here.
        runtime.note_failing_exit()
        entry = error.__traceback__ = user_traceback(error.__traceback__)
        sys.excepthook(type(error), error, entry)
        raise SystemExit(1) from None


def user_traceback(entry: TracebackType | None) -> TracebackType | None:
    """Return a copy of a traceback without the harness's frames."""
    kept = None
    for each in reversed(_entries(entry)):
        if not f"{each.tb_frame.f_globals.get('__name__')}.".startswith(_PLUMBING):
            kept = TracebackType(kept, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return kept


def user_location(error: BaseException) -> str:
    """Return ` (train.py, line 3)` for the last line of the user's own code that an error left."""
    for entry in reversed(_entries(error.__traceback__)):
        package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
        path = entry.tb_frame.f_code.co_filename
        if (
            package != "skelly"
            and package not in sys.stdlib_module_names
            and "-packages" not in path
        ):
            return f" ({os.path.basename(path)}, line {entry.tb_lineno})"
    return ""


def _entries(entry: TracebackType | None) -> list[TracebackType]:
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries
