"""Rows that may yet change, kept as safe as those of a journal. See docs/reference/format.md.

Each is a file of one line with no newline, which readers pass over while its trial runs and take
for a row once that has ended. A row that grows has blanks before its closing braces, which further
values overwrite, so that they cost the same however many it has.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.folder.journal import MAX_ROW_BYTES, Journal, Row, encode_row, exact_json, has_reached

if TYPE_CHECKING:
    from skelly.tracking.media.writer import Items

_OVERWRITE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_PAGE_BYTES = 4096  # A kill can cut a write only between two pages.
_TICK_S = 1e-6
_GROWTH = 4
_MAX_ROOMY_BYTES = MAX_ROW_BYTES - 64  # Its time may take more digits once it is appended.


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

    def write(self, line: bytes) -> bool:
        """Replace the line, and say if that went well. With none, the file is blank."""
        if max(len(line), self._length) <= _PAGE_BYTES:
            self._length = max(len(line), self._length)
            return self.overwrite(line.ljust(self._length), 0)
        self.close()
        try:
            draft = files.aside(self._path)
            draft.write_bytes(line)
            files.move_into_place(draft, self._path)
        except OSError as error:
            return self._failed(error)
        self._length, self._unsynced = len(line), True
        return True

    def overwrite(self, data: bytes, offset: int) -> bool:
        """Replace bytes that lie in one page, and say if that went well."""
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, _OVERWRITE, 0o666)
            self._unsynced = True
            return _overwrite(self._descriptor, data, offset) == len(data)
        except OSError as error:
            return self._failed(error)

    def _failed(self, error: OSError) -> bool:
        warn(
            f"Cannot write to {self._path}: {error.strerror}. Training goes on, but a kill "
            "would lose the row that is still open.",
            key=str(self._path),
        )
        return False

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


class _Gap:
    """The blanks after a line's values, or after its media."""

    def __init__(self, file: LineFile, start: int, size: int) -> None:
        self.file, self._start, self._end = file, start, start + size

    def take(self, size: int) -> int | None:
        """Return where so many bytes can go, all in one page, if they can."""
        left_in_page = -self._start % _PAGE_BYTES
        offset = self._start if size <= left_in_page else self._start + left_in_page
        if size > _PAGE_BYTES or offset + size > self._end:
            return None
        self._start = offset + size
        return offset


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
        self._in_use: list[int] = []
        self._gaps: dict[tuple[int, bool], _Gap] = {}  # By row, and whether it is for media.
        self._summary = LineFile(self._folder / self._journal.summary.name)
        self.rows: list[Held] = []
        self.logged_at = 0.0

    def replace(self, rows: list[Held], *, may_grow: bool = False) -> None:
        """Hold these in place of the last ones.

        The first row's file is written last, and the others count only if they have its time. So
        a kill leaves all the old rows or all the new, even where a value moves between them.
        """
        # Later than any row so far, or a reader might take one of those for their final form.
        now = max(time.time(), self.logged_at) + _TICK_S
        lines = [_line(row, now, unnumbered=False) for row in rows]
        self._gaps = {}
        self.rows, self.logged_at, self._is_releasing = rows, now, False
        if len(rows) == 1 == len(self._in_use) and not may_grow:  # As in most steps of a loop.
            self._files[0].write(lines[0])
            return
        stale, numbers = self._in_use, [0] if rows else []
        if len(rows) > 1:
            free = (number for number in itertools.count(1) if number not in stale)
            numbers += itertools.islice(free, len(rows) - 1)
        for index in range(len(rows) - 1, -1, -1):
            if may_grow:
                self._write_with_gaps(self._file(numbers[index]), index, len(lines[index]))
            else:
                self._file(numbers[index]).write(lines[index])
        self._in_use = numbers
        for number in stale[bool(rows) :]:
            self._files[number].write(b"")

    def _file(self, number: int) -> LineFile:
        while number >= len(self._files):
            self._files.append(LineFile(self._folder / self._journal.held(len(self._files)).name))
        return self._files[number]

    def _write_with_gaps(self, file: LineFile, index: int, length: int) -> None:
        iteration, values, items = self.rows[index]
        whole = _PAGE_BYTES if length <= _PAGE_BYTES else min(_GROWTH * length, _MAX_ROOMY_BYTES)
        size = max(0, whole - length) // (bool(values) + bool(items))
        line, gaps = encode_row(iteration, self.logged_at, values).removesuffix(b"}}\n"), {}
        if values:
            gaps[index, False] = _Gap(file, len(line), size)
            line += b" " * size
        if items:
            line += b'},"media":' + exact_json(items)[:-1]
            gaps[index, True] = _Gap(file, len(line), size)
            line += b" " * size
        if file.write(line + b"}}"):
            self._gaps |= gaps

    def extend(self, additions: dict[tuple[int, bool], dict[str, Any]]) -> bool:
        """Add to the rows where they lie, and say whether that could be done.

        Args:
            additions: By the place of their row in `rows`, and whether they are media.
        """
        writes = []
        for place, added in additions.items():
            text, gap = b"," + exact_json(added)[1:-1], self._gaps.get(place)
            if gap is None or self._is_releasing or (offset := gap.take(len(text))) is None:
                return False
            writes.append((place, gap.file, text, offset))
        self.logged_at = max(time.time(), self.logged_at) + _TICK_S
        for (index, is_media), file, text, offset in writes:
            row = self.rows[index]
            members: Any = row.items if is_media else row.values
            members.update(additions[index, is_media])
            if not file.overwrite(text, offset):
                return False
        return True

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
        self.rows, self._in_use, self._gaps = [], [], {}


def _line(row: Held, logged_at: float, *, unnumbered: bool) -> bytes:
    line = encode_row(row.iteration, logged_at, row.values, unnumbered, row.items)
    if len(line) > MAX_ROW_BYTES:
        raise SkellyError(
            f"This row takes {len(line):,} bytes, and the limit is {MAX_ROW_BYTES:,}. Save large "
            "data as a file.",
            kind="too_large",
        )
    return line[:-1]


def _overwrite(descriptor: int, data: bytes, offset: int) -> int:
    if hasattr(os, "pwrite"):
        return os.pwrite(descriptor, data, offset)
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.write(descriptor, data)
