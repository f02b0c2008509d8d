"""Copying what Python prints into the current trial's `log.txt`.

The streams stay the objects they were, with only `write` overridden. So the terminal, `input()`,
debuggers and logging handlers made before the trial all work on, and there is no pipe to fill up.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from skelly.base import mounts, settings
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.errors import warn
from skelly.folder.names import LOG
from skelly.tracking.transcript import Transcript

_local = threading.local()
_tapped: dict[int, tuple[Any, Callable[[str], Any], Any]] = {}
_find_log: Callable[[], TrialLog | None] | None = None


class TrialLog:
    """One process's additions to a trial's log. A fault costs a warning, never the run."""

    def __init__(self, trial_dir: Path, writer: str) -> None:
        self._dir, self._writer = trial_dir, writer
        self._path: Path | None = None
        self._transcripts: dict[int, Transcript] = {}
        self._lock = threading.RLock()

    def capture(self, stream: object, text: str) -> None:
        """Take in what was written to a stream."""
        with self._lock:
            if id(stream) not in self._transcripts:
                self._transcripts[id(stream)] = Transcript()
            self.write(self._transcripts[id(stream)].feed(text))

    def finish(self) -> None:
        """Write unfinished lines, such as a progress bar's last state."""
        with self._lock:
            for transcript in list(self._transcripts.values()):
                self.write(transcript.finish())

    def write(self, lines: str) -> None:
        """Append whole lines, with secrets masked."""
        if not lines:
            return
        if self._path is None:
            # Appending from two processes is atomic only on a local disk.
            is_apart = self._writer and mounts.is_shared(self._dir)
            self._path = self._dir / (f"log.{self._writer}.txt" if is_apart else LOG)
        try:
            with open(self._path, "ab", buffering=0) as log:
                log.write(storable(scrub(lines)).encode())
        except OSError as error:
            with _uncaptured():
                warn(f"Cannot write to {self._path}: {error.strerror}.", key=str(self._path))


def tap(find_log: Callable[[], TrialLog | None]) -> None:
    """Send what is written to standard output and error to the log that `find_log` returns."""
    global _find_log
    if not settings.is_on(settings.CAPTURE):
        return
    _find_log = find_log
    _tap_streams()
    # After each cell, IPython puts back the `write` that it found before the cell.
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None and _tap_streams not in shell.events.callbacks["pre_execute"]:
        shell.events.register("pre_execute", _tap_streams)


def _tap_streams() -> None:
    if _find_log is None:
        return
    for stream in (sys.stdout, sys.stderr):
        if not hasattr(stream, "__dict__"):
            continue
        before = vars(stream).get("write")
        if id(stream) not in _tapped or _tapped[id(stream)][1] is not before:
            vars(stream)["write"] = write = _copying_write(stream, _find_log)
            _tapped[id(stream)] = stream, write, before


def untap() -> None:
    """Undo `tap`, except where someone has since wrapped `write` in turn."""
    global _find_log
    _find_log = None
    for stream, write, before in list(_tapped.values()):
        if vars(stream).get("write") is write:
            del _tapped[id(stream)]
            del vars(stream)["write"]
            if before is not None:
                vars(stream)["write"] = before


def _copying_write(stream: Any, find_log: Callable[[], TrialLog | None]) -> Callable[[str], Any]:
    original = stream.write

    def write(text: str) -> Any:
        # One stream may write to another, and the text belongs in the log once.
        if getattr(_local, "is_uncaptured", False) or not isinstance(text, str):
            return original(text)
        with _uncaptured():
            if log := find_log():
                log.capture(stream, text)
            return original(text)

    return write


@contextlib.contextmanager
def _uncaptured() -> Iterator[None]:
    before, _local.is_uncaptured = getattr(_local, "is_uncaptured", False), True
    try:
        yield
    finally:
        _local.is_uncaptured = before


def show(text: str) -> None:
    """Print without capturing, whatever the console's encoding, and if there is a console."""
    with _uncaptured(), contextlib.suppress(AttributeError, OSError, ValueError):
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
