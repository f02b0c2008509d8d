"""A progress line that is redrawn in a terminal or a notebook, and appended in a log file."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping
from time import monotonic
from typing import SupportsFloat

from skelly.base.text import duration_text, printable
from skelly.base.values import unwrapped
from skelly.training.ranks import is_first_rank

_REDRAW_EVERY_S = 0.25
_LOG_EVERY_S = 30.0
_BAR_WIDTH = 16


class Progress:
    """One pass over `total` batches, or an unknown number, shown on rank 0's standard output."""

    def __init__(self, total: int | None, label: str = "", *, visible: bool = True) -> None:
        self._visible = visible and sys.stdout is not None and is_first_rank()
        self._total = total
        self._label = label
        self._stream = sys.stdout
        in_terminal = self._visible and self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._redraws = in_terminal or type(self._stream).__module__.startswith("ipykernel")
        self._in_terminal = in_terminal
        self._started = self._shown = monotonic()
        self._open_width = 0

    def due(self) -> bool:
        """Say whether to `show` now, so that callers read their numbers only when they are seen."""
        if not self._visible:
            return False
        if self._redraws:
            return not self._open_width or monotonic() - self._shown >= _REDRAW_EVERY_S
        return monotonic() - self._shown >= _LOG_EVERY_S

    def show(self, done: int, message: str) -> None:
        """Show the pass so far, with the time that is left."""
        self._shown = monotonic()
        spent = self._shown - self._started
        if self._total and 0 < done <= self._total:
            timing = f"ETA {duration_text(spent / done * (self._total - done))}"
        else:
            timing = duration_text(spent)
        line = self._line(done, timing, message)
        if self._in_terminal:  # A line that wraps cannot be redrawn.
            line = line[: shutil.get_terminal_size().columns - 1]
        self._write(line, keep=not self._redraws)

    def finish(self, done: int, message: str) -> None:
        """Leave the line that sums up the pass."""
        timing = duration_text(monotonic() - self._started)
        self._write(self._line(done, timing, message), keep=True)

    def erase(self) -> None:
        """Blank an unfinished line, for the next one to take its place."""
        if self._open_width:
            print("\r" + " " * self._open_width, end="\r", file=self._stream, flush=True)
            self._open_width = 0

    def close(self) -> None:
        """End an unfinished line, so that a traceback starts on its own."""
        if self._open_width:
            self._open_width = 0
            print(file=self._stream, flush=True)

    def _line(self, done: int, timing: str, message: str) -> str:
        count = str(done)
        if self._total:
            filled = _BAR_WIDTH * done // self._total
            bar = ("=" * filled + ">").ljust(_BAR_WIDTH, ".")[:_BAR_WIDTH]
            count = f"{done:>{len(str(self._total))}}/{self._total} [{bar}]"
        head = " ".join(filter(None, [self._label, count, timing]))
        return printable(f"{head} - {message}" if message else head)

    def _write(self, line: str, *, keep: bool) -> None:
        if not self._visible:
            return
        start = "\r" if self._open_width else ""
        text = start + line.ljust(self._open_width)
        print(text, end="\n" if keep else "", file=self._stream, flush=True)
        self._open_width = 0 if keep else len(line)


def describe(values: Mapping[str, SupportsFloat]) -> str:
    """Lay out values for a progress line. This waits for any that are on a device."""
    return " - ".join(
        f"{name}: {_number(float(unwrapped(value)))}" for name, value in values.items()
    )


def _number(value: float) -> str:
    if 0 < abs(value) < 1e-3 or abs(value) >= 1e7:
        return f"{value:.2e}"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:.1f}"


# Older scripts call `progress_bar` with no object to hold the pass's start time.
_current: Progress | None = None


def progress_bar(index: int, total: int, message: str | None = None) -> None:
    """Show that batch `index`, counted from 0, of `total` is done."""
    global _current
    if _current is not None and index == 0:
        _current.close()
    if _current is None or index == 0:
        _current = Progress(total)
    if index + 1 >= total:
        _current.finish(index + 1, message or "")
        _current = None
    elif _current.due():
        _current.show(index + 1, message or "")
