"""Rows that may yet change, kept as safe as those of a journal. See docs/reference/format.md.

Each is a file of one line with no newline, which readers pass over while its trial runs and take
for a row once that has ended.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.folder.journal import MAX_ROW_BYTES, Journal, Row, encode_row, has_reached

if TYPE_CHECKING:
    from skelly.tracking.media.writer import Items

_OVERWRITE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_PAGE_BYTES = 4096  # A kill can cut a write only between two pages.
_TICK_S = 1e-6


class Held(NamedTuple):
    """A row whose values are plain, and whose media are stored."""

    iteration: int
    values: dict[str, Value]
    items: Items | None = None


class LineFile:
    """A file whose one line is replaced in one step. An I/O fault warns; it never raises."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._length = 0
        self._unsynced = False

    def write(self, line: bytes) -> None:
        """Replace the line. With none, the file is blank."""
        try:
            if max(len(line), self._length) > _PAGE_BYTES:
                self.close()
                draft = files.aside(self._path)
                draft.write_bytes(line)
                files.move_into_place(draft, self._path)
                self._length = len(line)
            else:
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, _OVERWRITE, 0o666)
                self._length = _overwrite(self._descriptor, line.ljust(self._length))
            self._unsynced = True
        except OSError as error:
            warn(
                f"Cannot write to {self._path}: {error.strerror}. Training goes on, but a kill "
                "would lose the row that is still open.",
                key=str(self._path),
            )

    def sync(self) -> None:
        """Force the line onto the disk. Any thread may call it."""
        if self._unsynced:
            self._unsynced = False
            with contextlib.suppress(OSError):
                files.sync(self._path)

    def close(self) -> None:
        """Let go of the file, which stays."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def empty(self) -> None:
        """Leave nothing in the file. It is not deleted, since a reader may have listed it."""
        self._length = 0
        with contextlib.suppress(OSError):
            os.truncate(self._path, 0)


class HeldRows:
    """What one journal's writer holds: the rows that are still open, and a summary.

    Attributes:
        rows: Those that are yet to be appended to the journal.
        logged_at: When they last changed.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_releasing = path, False
        self._folder, self._journal = path.parent, Journal.from_name(path.name) or Journal(1)
        self._files: list[LineFile] = []
        self._in_use = 0
        self._summary = LineFile(self._folder / self._journal.summary.name)
        self.rows: list[Held] = []
        self.logged_at = 0.0

    def replace(self, rows: list[Held]) -> None:
        """Hold these in place of the last ones."""
        # Later than any row so far, or a reader might take one of those for their final form.
        now = max(time.time(), self.logged_at) + _TICK_S
        lines = [_line(row, now, unnumbered=False) for row in rows]
        self.rows, self.logged_at, self._is_releasing = rows, now, False
        for number, line in enumerate(lines):
            if number == len(self._files):
                self._files.append(LineFile(self._folder / self._journal.held(number).name))
            self._files[number].write(line)
        for spare in self._files[len(rows) : self._in_use]:
            spare.write(b"")
        self._in_use = len(rows)

    def to_release(self) -> list[Held]:
        """Return the rows to append. After a try that a signal cut short, the journal tells."""
        was_cut_short, self._is_releasing = self._is_releasing, True
        return (
            [row for row in self.rows if not self._has_reached(row)] if was_cut_short else self.rows
        )

    def _has_reached(self, held: Held) -> bool:
        row = Row(iteration=held.iteration, logged_at=self.logged_at, values=held.values)
        return has_reached({**row, "media": held.items}, self._path)

    def summarise(self, row: Held) -> None:
        """Replace the summary. Its iteration is marked as one that the script did not give."""
        is_empty = not (row.values or row.items)
        self._summary.write(b"" if is_empty else _line(row, time.time(), unnumbered=True))

    def sync(self) -> None:
        """Force them onto the disk."""
        for file in (*self._files, self._summary):
            file.sync()

    def empty(self) -> None:
        """Clear the files of the open rows, once those are all in the journal."""
        for file in self._files:
            file.empty()

    def close(self) -> None:
        """Let go of the files without writing."""
        for file in (*self._files, self._summary):
            file.close()
        self.rows, self._in_use = [], 0


def _line(row: Held, logged_at: float, *, unnumbered: bool) -> bytes:
    line = encode_row(row.iteration, logged_at, row.values, unnumbered, row.items)
    if len(line) > MAX_ROW_BYTES:
        raise SkellyError(
            f"This row takes {len(line):,} bytes, and the limit is {MAX_ROW_BYTES:,}. Save large "
            "data as a file.",
            kind="too_large",
        )
    return line[:-1]


def _overwrite(descriptor: int, data: bytes) -> int:
    if hasattr(os, "pwrite"):
        return os.pwrite(descriptor, data, 0)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return os.write(descriptor, data)
