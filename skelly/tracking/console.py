"""Copying what Python prints into the current trial's `log.txt`.

The streams stay the objects they were, with only `write` overridden. So the terminal, `input()`,
debuggers and logging handlers made before the trial all work on, and there is no pipe to fill up.
"""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from skelly.base import mounts, settings
from skelly.base.messages import warn
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import runtime
from skelly.tracking.runtime import printing, tapped_streams

_MAX_LINE_CHARS = 2**16
_MAX_REDRAWN_LINES = 100
_CONTROL = re.compile(
    r"(\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor moves.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x08+|[\x00-\x07\n-\x1f\x7f-\x9f])"
)
_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,32})?\Z")


class ShownLines:
    """The lines that a stream ends up showing: a progress bar leaves one, and colours none."""

    def __init__(self) -> None:
        self._lines = [""]
        self._row = 0
        self._at_line_start = True
        # Once a display has moved the cursor up, that many finished lines may still be redrawn.
        self._reach = 0
        self._unfinished = ""

    def feed(self, text: str) -> str:
        """Take in more output; return the lines that can no longer change."""
        text, self._unfinished = self._unfinished + text, ""
        if "\x1b" in text and (cut := _UNFINISHED_ESCAPE.search(text)):
            text, self._unfinished = text[: cut.start()], cut[0]
        for position, piece in enumerate(_CONTROL.split(text)):
            if position % 2:
                self._obey(piece)
            elif piece:
                before = "" if self._at_line_start else self._lines[self._row]
                self._lines[self._row], self._at_line_start = before + piece, False
        if len(self._lines[self._row]) > _MAX_LINE_CHARS:
            self._obey("\n")
        settled = max(0, min(self._row, len(self._lines) - 1 - self._reach))
        self._row -= settled
        return self._take(settled)

    def finish(self) -> str:
        """Return whatever is left."""
        while self._lines and not self._lines[-1].strip():
            self._lines.pop()
        rest = self._take(len(self._lines))
        self._lines, self._row = [""], 0
        return rest

    def _take(self, count: int) -> str:
        taken = "".join(f"{line.rstrip()}\n" for line in self._lines[:count])
        del self._lines[:count]
        return taken

    def _obey(self, control: str) -> None:
        if control == "\n":
            self._row, self._at_line_start = self._row + 1, True
            if self._row == len(self._lines):
                self._lines.append("")
        elif control in ("\r", "\x1b[G", "\x1b[0G", "\x1b[1G"):
            self._at_line_start = True
        elif control[0] == "\b":
            self._lines[self._row] = self._lines[self._row][: -len(control)]
        elif control == "\x1b[2K" or (control in ("\x1b[K", "\x1b[0K") and self._at_line_start):
            self._lines[self._row] = ""
        elif up := _UP.fullmatch(control):
            missing = max(0, min(int(up[1] or 1), _MAX_REDRAWN_LINES) - self._row)
            self._lines[:0] = [""] * missing  # The first frame's lines have been written already.
            self._row = max(0, self._row + missing - int(up[1] or 1))
            self._reach = min(
                max(self._reach, len(self._lines) - 1 - self._row), _MAX_REDRAWN_LINES
            )
            self._at_line_start = True


class TrialLog:
    """One process's additions to a trial's log. A fault costs a warning, never the run."""

    def __init__(self, trial: TrialDir, writer: str) -> None:
        self._trial, self._writer = trial, writer
        self._path: Path | None = None
        self._shown: dict[int, ShownLines] = {}
        self._lock = threading.RLock()

    def capture(self, stream: object, text: str) -> None:
        """Take in what was written to a stream."""
        with self._lock:
            if id(stream) not in self._shown:
                self._shown[id(stream)] = ShownLines()
            self.write(self._shown[id(stream)].feed(text))

    def finish(self) -> None:
        """Write unfinished lines, such as a progress bar's last state."""
        with self._lock:
            for shown in list(self._shown.values()):
                self.write(shown.finish())

    def write(self, lines: str) -> None:
        """Append whole lines, with secrets masked."""
        if not lines:
            return
        if self._path is None:
            # Appending from two processes is atomic only on a local disk.
            is_apart = self._writer and mounts.is_shared(self._trial.path)
            self._path = self._trial.log(self._writer if is_apart else "")
        try:
            with open(self._path, "ab", buffering=0) as log:
                log.write(storable(scrub(lines)).encode())
        except OSError as error:
            with _uncaptured():
                warn(f"Cannot write to {self._path}: {error.strerror}.", key=str(self._path))


def tap(find_log: Callable[[], TrialLog | None]) -> None:
    """Send what is written to standard output and error to the log that `find_log` returns."""
    if not settings.is_on(settings.CAPTURE):
        return
    runtime.find_log = find_log
    _tap_streams()
    # After each cell, IPython puts back the `write` that it found before the cell.
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None and _tap_streams not in shell.events.callbacks["pre_execute"]:
        shell.events.register("pre_execute", _tap_streams)


def _tap_streams() -> None:
    if runtime.find_log is None:
        return
    for stream in (sys.stdout, sys.stderr):
        if not hasattr(stream, "__dict__"):
            continue
        before = vars(stream).get("write")
        if id(stream) not in tapped_streams or tapped_streams[id(stream)][1] is not before:
            vars(stream)["write"] = write = _copying_write(stream, runtime.find_log)
            tapped_streams[id(stream)] = stream, write, before


def untap() -> None:
    """Undo `tap`, except where someone has since wrapped `write` in turn."""
    runtime.find_log = None
    for stream, write, before in list(tapped_streams.values()):
        if vars(stream).get("write") is write:
            del tapped_streams[id(stream)]
            del vars(stream)["write"]
            if before is not None:
                vars(stream)["write"] = before


def _copying_write(stream: Any, find_log: Callable[[], TrialLog | None]) -> Callable[[str], Any]:
    original = stream.write

    def write(text: str) -> Any:
        # One stream may write to another, and the text belongs in the log once.
        if getattr(printing, "is_uncaptured", False) or not isinstance(text, str):
            return original(text)
        with _uncaptured():
            if log := find_log():
                log.capture(stream, text)
            return original(text)

    return write


@contextlib.contextmanager
def _uncaptured() -> Iterator[None]:
    before, printing.is_uncaptured = getattr(printing, "is_uncaptured", False), True
    try:
        yield
    finally:
        printing.is_uncaptured = before


def show(text: str) -> None:
    """Print without capturing, whatever the console's encoding, and if there is a console."""
    with _uncaptured(), contextlib.suppress(AttributeError, OSError, ValueError):
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
