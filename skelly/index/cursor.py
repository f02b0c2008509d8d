"""Reading a trial's journals in order, a batch at a time, from where the last batch ended."""

from __future__ import annotations

import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from skelly.folder.history import Abandoned, RowHistory
from skelly.folder.journal import (
    MAX_ROW_BYTES,
    Journal,
    Row,
    is_only_media,
    parse_lines,
    read_lines,
)
from skelly.folder.trial_dir import TrialDir
from skelly.index.batch import MediaRow, RowBatch

if TYPE_CHECKING:
    from skelly.folder.corrections import Corrections

_BATCH_BYTES = 2**19
_MIN_CHUNK_BYTES = 2**13
# A batch of many names is stretched, up to so many times the usual bytes.
_MAX_STRETCH = 32
# Each read gives up the GIL several times, so it takes in more than a few long lines.
_ENOUGH_LINES = 64
# Lines that are parsed and dropped in pieces this small stay in the CPU's cache, and are too few
# to start the garbage collector.
_PIECE_BYTES = 2**15
_PIECE_LINES = 256
_CRC_BYTES = 5 * 2**10
# Stored apart, since readers of format 1 take a position with no further keys.
_LATER_FIELDS = ("inode", "tail", "rows", "leading_rows", "abandoned", "only_media")
_OPTIONAL_FIELDS = ("corrected_as", "shifts", "media_rows", "unsound_media")
_KEYS_OF_A_ROW = 3


# Each method that a dataclass generates is compiled at every trial's start.
@dataclass(eq=False, repr=False)
class Position:
    """How much of one journal has been read.

    Attributes:
        clock: The latest time in that part.
        tail: The length and the checksum of its last line.
        rows: How many of its lines gave a row.
        leading_rows: How many did so before the first that gave none.
        abandoned: What was left out of a journal that counts row by row.
        only_media: How many of `rows` hold nothing but media, and so have no row number.
    """

    offset: int = 0
    lines: int = 0
    crc: int = 0
    clock: float = 0.0
    damaged: int = 0
    is_overlong: bool = False
    modified_ns: int = 0
    inode: int = 0
    tail: tuple[int, int] = (0, 0)
    rows: int = 0
    leading_rows: int = 0
    abandoned: Abandoned | None = None
    only_media: int = 0

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Position:
        """Return the position that `Cursor.to_json` stored."""
        position = cls(**{"rows": fields["lines"] - fields["damaged"]} | fields)
        position.abandoned = position.abandoned and Abandoned(*position.abandoned)
        return position

    def still_holds(self, path: Path) -> bool:
        """Say whether the part that was read is unchanged, so far as is cheap to know."""
        stat = path.stat()
        is_same_file = stat.st_ino == self.inode
        if stat.st_size < self.offset or not (stat.st_size == self.offset or self._goes_on(path)):
            return False
        is_untouched = stat.st_size > self.offset or stat.st_mtime_ns == self.modified_ns
        if not (is_same_file and is_untouched) and self._crc_of(path) != self.crc:
            return False
        self.inode, self.modified_ns = stat.st_ino, stat.st_mtime_ns
        return True

    def _goes_on(self, path: Path) -> bool:
        """Say whether a longer file has the last line that was read, and that line had ended."""
        length, crc = self.tail
        with open(path, "rb") as file:
            file.seek(max(0, self.offset - (length or 1)))
            line = file.read(length or 1)
        is_ended = self.is_overlong or line.endswith(b"\n")
        return self.offset == 0 or (is_ended and (not length or zlib.crc32(line) == crc))

    def _crc_of(self, path: Path) -> int:
        crc = 0
        with open(path, "rb") as file:
            while chunk := file.read(min(_BATCH_BYTES, self.offset - file.tell())):
                crc = zlib.crc32(chunk, crc)
        return crc


def _crc(data: bytes, crc: int = 0) -> int:
    """Stay under the size at which zlib gives up the GIL, which a busy loop returns after 5 ms."""
    view = memoryview(data)
    for start in range(0, len(data), _CRC_BYTES):
        crc = zlib.crc32(view[start : start + _CRC_BYTES], crc)
    return crc


def _media_row(journal: str, line: int, row: Row, is_alone: bool = False) -> MediaRow:
    return MediaRow(journal, line, row["iteration"], row["logged_at"], row["media"], is_alone)


class _Chunk(NamedTuple):
    """Unread lines of one journal and, once they are parsed, the clock after each."""

    journal: Journal
    lines: list[bytes]
    has_more: bool
    stat: os.stat_result
    abandoned: Abandoned | None
    rows: Sequence[Row | None] = ()
    clocks: Sequence[float] = ()
    may_have_media: bool = False


def _pieces(chunk: _Chunk) -> Iterator[list[_Chunk]]:
    """Cut up a chunk that has no other to be merged with."""
    lines = chunk.lines
    step = min(_PIECE_LINES, 1 + _PIECE_BYTES * len(lines) // sum(map(len, lines)))
    for start in range(0, len(lines), step):
        yield [chunk._replace(lines=lines[start : start + step])]


@dataclass(eq=False, repr=False)
class Cursor:
    """Merges journals by attempt, then time, then name, never reordering within a journal.

    Attributes:
        positions: How far each journal has been read.
        last: The sort key of the last row handed out.
        disordered: Whether a row turned up after one that should follow it, which happens when
            several processes write while the trial is read.
        corrected_as: The corrections that the rows were read with, as `RowHistory` names them.
        shifts: By journal, each row that corrections added (1) or emptied (-1), after its line
            and its iteration. Rows that come before all others are under "".
        media_rows: How many `MediaRow`s were handed out.
        unsound_media: How many of their items the index left out.
    """

    positions: dict[str, Position] = field(default_factory=dict)
    last: tuple[int, float, str] = (0, 0.0, "")
    disordered: bool = False
    corrected_as: str = ""
    shifts: dict[str, list[tuple[int, int, int]]] = field(default_factory=dict)
    media_rows: int = 0
    unsound_media: int = 0

    @classmethod
    def from_json(cls, text: str) -> Cursor:
        """Undo `to_json`."""
        saved = orjson.loads(text)
        positions = {
            name: Position.from_fields(fields | saved.get("later", {}).get(name, {}))
            for name, fields in saved["positions"].items()
        }
        optional = {key: saved[key] for key in _OPTIONAL_FIELDS if key in saved}
        return cls(positions, tuple(saved["last"]), saved["disordered"], **optional)

    def to_json(self) -> str:
        """Return the text to store with the rows that were read."""
        positions = {name: dict(vars(position)) for name, position in self.positions.items()}
        later = {
            name: {key: fields.pop(key) for key in _LATER_FIELDS}
            for name, fields in positions.items()
        }
        saved = vars(self) | {"positions": positions, "later": later}
        return orjson.dumps(saved, default=list).decode()

    @property
    def bytes_read(self) -> int:
        """How much of all journals has been read."""
        return sum(position.offset for position in self.positions.values())

    def still_holds(self, trial: TrialDir, history: RowHistory) -> bool:
        """Say whether everything read so far still counts and is still on disk."""
        limits = {journal.name: limit for journal, limit in history.to_read.items()}
        return (
            (self.corrected_as == history.corrected_as or not (self.positions or self.shifts))
            and all(
                name in limits and position.lines <= (limits[name] or position.lines)
                for name, position in self.positions.items()
            )
            and self.is_on_disk(trial)
            and all(self._fits(trial, journal, history) for journal in history.to_read)
        )

    def _fits(self, trial: TrialDir, journal: Journal, history: RowHistory) -> bool:
        """Say whether a reopened journal was read by today's rule, and has no rows to slot in."""
        position, abandoned = self._position(journal), history.reopened.get(journal)
        if position.lines and position.abandoned != abandoned:
            return False
        is_passed = abandoned is not None and journal.attempt < self.last[0]
        return not is_passed or position.offset == trial.journal(journal).stat().st_size

    def is_on_disk(self, trial: TrialDir) -> bool:
        """Say whether everything read so far is unchanged, so far as is cheap to know."""
        try:
            return all(at.still_holds(trial.path / name) for name, at in self.positions.items())
        except FileNotFoundError:
            return False

    def fill(self, batch: RowBatch, trial: TrialDir, history: RowHistory, *, closed: bool) -> bool:
        """Add the next rows to a batch, and say whether more are waiting."""
        limit = self.bytes_read + _BATCH_BYTES * _MAX_STRETCH
        while more := self._read_into(batch.add, batch.media, trial, history, closed):
            if self.bytes_read >= limit or batch.is_enough():
                break
        return more

    def read(self, trial: TrialDir, history: RowHistory, *, closed: bool) -> tuple[list[Row], bool]:
        """Return the next rows of values of a trial, and whether more are waiting."""
        rows: list[Row] = []
        return rows, self._read_into(rows.extend, [], trial, history, closed)

    def media(self, trial: TrialDir, history: RowHistory) -> Iterator[MediaRow]:
        """Yield the media of all further rows."""
        has_more = True
        while has_more:
            found: list[MediaRow] = []
            has_more = self._read_into(lambda _: None, found, trial, history, True)
            yield from found

    def _read_into(
        self,
        take: Callable[[list[Row]], None],
        media: list[MediaRow],
        trial: TrialDir,
        history: RowHistory,
        closed: bool,
    ) -> bool:
        self.corrected_as, corrections = history.corrected_as, history.corrections
        if corrections and "" not in self.shifts and corrections.has_leading_rows:
            leading, new_media = corrections.leading_rows(), corrections.media_after("", 0)
            self.shifts[""] = [(0, row["iteration"], 1) for row in leading]
            take(leading)
            media += (_media_row("", 0, row) for row in new_media)
            self.media_rows += len(new_media)
            return True
        unread = {
            journal: stat
            for journal, limit in history.to_read.items()
            if (position := self._position(journal)).lines != limit
            and position.offset < (stat := trial.journal(journal).stat()).st_size
        }
        for attempt, group in itertools.groupby(unread, key=lambda journal: journal.attempt):
            journals = list(group)
            size = max(_MIN_CHUNK_BYTES, _BATCH_BYTES // len(journals))
            ended = closed or attempt < history.attempt
            chunks = [
                self._chunk(trial, j, history, unread[j], self._stretched(j, size), ended)
                for j in journals
            ]
            if chunks := [chunk for chunk in chunks if chunk.lines]:
                for some in _pieces(chunks[0]) if len(chunks) == 1 else [chunks]:
                    take(self._merge(list(map(self._parsed, some)), corrections, media))
                return attempt != max(unread).attempt or any(c.has_more for c in chunks)
        return False

    def _position(self, journal: Journal) -> Position:
        return self.positions.get(journal.name) or Position()

    def _stretched(self, journal: Journal, size: int) -> int:
        position = self._position(journal)
        enough = _ENOUGH_LINES * position.offset // max(1, position.lines)
        return min(max(size, enough), max(size, size * _MAX_STRETCH // 4))

    def _chunk(
        self,
        trial: TrialDir,
        journal: Journal,
        history: RowHistory,
        stat: os.stat_result,
        size: int,
        closed: bool,
    ) -> _Chunk:
        path, position = trial.journal(journal), self._position(journal)
        abandoned = history.reopened.get(journal)
        limit = None if abandoned else history.journals[journal]
        lines = read_lines(path, position.offset, size, closed=closed)
        has_more = sum(map(len, lines)) >= size
        if limit is not None and position.lines + len(lines) >= limit:
            lines, has_more = lines[: limit - position.lines], False
        return _Chunk(journal, lines, has_more, stat, abandoned)

    def _parsed(self, chunk: _Chunk) -> _Chunk:
        position, rows = self._position(chunk.journal), parse_lines(chunk.lines)
        times = [row["logged_at"] if row else 0.0 for row in rows]
        if times and (times[0] < position.clock or times != sorted(times)):
            times = list(itertools.accumulate(times, max, initial=position.clock))[1:]
        has_more_keys = sum(map(len, filter(None, rows))) != _KEYS_OF_A_ROW * len(rows)
        return chunk._replace(
            rows=rows, clocks=times, may_have_media=has_more_keys or not all(rows)
        )

    def _merge(
        self, chunks: list[_Chunk], corrections: Corrections | None, media: list[MediaRow]
    ) -> list[Row]:
        attempt = chunks[0].journal.attempt
        if min((attempt, c.clocks[0], c.journal.writer) for c in chunks) < self.last:
            self.disordered = True
        if len(chunks) == 1 and corrections is None and not chunks[0].may_have_media:
            return list(filter(None, self._take(chunks[0], len(chunks[0].lines))))
        # Rows past the end of a partly read journal must wait for that journal's next chunk.
        horizon = min(
            ((c.clocks[-1], c.journal.writer) for c in chunks if c.has_more), default=None
        )
        timed: list[tuple[float, Row | None]] = []
        found: list[tuple[float, MediaRow]] = []
        for chunk in chunks:
            writer = chunk.journal.writer
            count = sum(horizon is None or (clock, writer) <= horizon for clock in chunk.clocks)
            before = self._position(chunk.journal).lines
            taken = zip(chunk.clocks, self._take(chunk, count), strict=False)
            if corrections or chunk.may_have_media:
                timed += self._parted(corrections, chunk.journal.name, before, taken, found)
            else:
                timed += taken
        timed.sort(key=lambda entry: entry[0])
        media += (row for _, row in sorted(found, key=lambda entry: entry[0]))
        self.media_rows += len(found)
        return [row for _, row in timed if row]

    def _parted(
        self,
        corrections: Corrections | None,
        journal: str,
        lines_before: int,
        timed: Iterable[tuple[float, Row | None]],
        media: list[tuple[float, MediaRow]],
    ) -> Iterator[tuple[float, Row | None]]:
        """Yield the corrected rows of values, and add their corrected media to a list."""
        for line, (clock, row) in enumerate(timed, lines_before + 1):
            if not row:
                continue
            corrected, added = corrections.applied(journal, line, row) if corrections else (row, [])
            is_alone = is_only_media(row) and not (corrected and corrected["values"])
            own = corrections.with_media(journal, line, row) if corrections else row
            if "media" in own:
                media.append((clock, _media_row(journal, line, own, is_alone)))
            for new in corrections.media_after(journal, line) if corrections else ():
                media.append((clock, _media_row(journal, line, new)))
            if is_alone:
                self.positions[journal].only_media += 1
            elif corrected is None:
                self.shifts.setdefault(journal, []).append((line, row["iteration"], -1))
            else:
                yield clock, corrected
            for new in added:
                self.shifts.setdefault(journal, []).append((line, new["iteration"], 1))
                yield clock, new

    def _take(self, chunk: _Chunk, count: int) -> Sequence[Row | None]:
        if not count:
            return []
        lines, rows = chunk.lines[:count], chunk.rows[:count]
        data = b"".join(lines)
        position = self.positions.setdefault(chunk.journal.name, Position())
        position.offset += len(data)
        position.crc = _crc(data, position.crc)
        position.clock = chunk.clocks[count - 1]
        position.is_overlong = len(lines[-1]) >= MAX_ROW_BYTES
        position.inode, position.modified_ns = chunk.stat.st_ino, chunk.stat.st_mtime_ns
        position.tail = len(lines[-1]), _crc(lines[-1])
        if not all(rows):
            pairs = zip(lines, rows, strict=True)
            position.damaged += sum(not row and not line.isspace() for line, row in pairs)
        if abandoned := chunk.abandoned:
            numbered = enumerate(rows, position.lines)
            rows = [
                None if row and abandoned.covers(at, row["iteration"]) else row
                for at, row in numbered
            ]
        position.abandoned = abandoned
        gaps = rows.count(None) if not all(rows) else 0
        if position.leading_rows == position.lines:
            position.leading_rows += rows.index(None) if gaps else count
        position.lines += count
        position.rows += count - gaps
        self.last = max(self.last, (chunk.journal.attempt, position.clock, chunk.journal.writer))
        return rows
