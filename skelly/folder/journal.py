"""Journals: append-only files with one JSON line per row. See docs/reference/format.md."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import orjson

from skelly.base.values import INT64, Value, encode

MAX_ROW_BYTES = 16 * 2**20

# The first attempt's own journal has no number.
JOURNAL_NAME = r"metrics(?:\.(?!1\.jsonl)(0|[1-9][0-9]*)(?:\.([\w-]+))?)?\.jsonl"

# A file of one row that its writer may yet change: one that is still open, or the summary.
HELD_NAME = r"metrics\.[1-9][0-9]*\.([\w-]+-)?(held-[0-9]+|summary)\.jsonl"

_NAME = re.compile(JOURNAL_NAME)
_HELD = re.compile(r"(?:(.+)-)?held-[0-9]+")
_SUMMARY = "summary"
_REOPENED = "reopen-"
_UNNUMBERED = "unnumbered"
_MEDIA_KEY = b'"media"'
_SCAN_BYTES = 2**16
_LAST_SECOND = 2**33  # In the year 2242; a later time is damage, and would overflow a frame.


class _PlainRow(TypedDict):
    iteration: int
    logged_at: float
    values: dict[str, Any]


class Row(_PlainRow, total=False):
    """One line of a journal. Its values are still encoded, and its media not yet checked."""

    media: Any


class Journal(NamedTuple):
    """A journal's place in its trial. Sorts by attempt, then the owner first."""

    attempt: int
    writer: str = ""

    @classmethod
    def of_guest(cls, attempt: int, *, reopened: bool = False) -> Journal:
        """Return a fresh journal for a process that does not own the trial."""
        role = _REOPENED if reopened else f"pid{os.getpid()}-"
        return cls(attempt, role + os.urandom(4).hex())

    @classmethod
    def from_name(cls, name: str) -> Journal | None:
        """Return the journal that a file name stands for, if any."""
        match = _NAME.fullmatch(name)
        return match and cls(int(match[1] or 1), match[2] or "")

    @property
    def name(self) -> str:
        """The file's name."""
        if self.writer:
            return f"metrics.{self.attempt}.{self.writer}.jsonl"
        return "metrics.jsonl" if self.attempt == 1 else f"metrics.{self.attempt}.jsonl"

    @property
    def is_reopened(self) -> bool:
        """Whether `reopen` wrote it."""
        return self.writer.startswith(_REOPENED)

    def held(self, number: int) -> Journal:
        """Return where this journal's writer keeps a row that is still open."""
        return Journal(self.attempt, f"{self.writer}-held-{number}".lstrip("-"))

    @property
    def holder(self) -> Journal | None:
        """The journal that this one's row is to be appended to, if it is such a place."""
        match = _HELD.fullmatch(self.writer)
        return match and Journal(self.attempt, match[1] or "")

    @property
    def summary(self) -> Journal:
        """Where this journal's writer keeps values that belong to no iteration."""
        return Journal(self.attempt, f"{self.writer}-{_SUMMARY}".lstrip("-"))

    @property
    def is_summary(self) -> bool:
        """Whether it is such a place."""
        return self.writer.rpartition("-")[2] == _SUMMARY

    @property
    def is_held(self) -> bool:
        """Whether it is one line with no newline, which its writer replaces."""
        return self.is_summary or self.holder is not None


def is_valid_time(unix_time: float) -> bool:
    """Say whether a row may have this time."""
    return 0 <= unix_time < _LAST_SECOND


def exact_json(value: Any) -> bytes:
    """Return the JSON of `encode(value)`, walking through the value only if that is needed."""
    try:
        text = orjson.dumps(value)
        if text.find(b"null") < 0:  # As orjson spells NaN and the infinities.
            return text
    except TypeError:  # A very wide integer.
        pass
    return orjson.dumps(encode(value))


def encode_row(
    iteration: int,
    logged_at: float,
    values: dict[str, Value],
    unnumbered: bool = False,
    media: Mapping[str, list[Any]] | None = None,
) -> bytes:
    """Return the line for a row of plain values.

    Args:
        unnumbered: Whether skelly chose the iteration, which then points to no weights.
        media: The row's items by name, each stored already. See `skelly.folder.media`.
    """
    row = {"iteration": iteration, "logged_at": logged_at, "values": values}
    if media:
        row["media"] = dict(media)
    return exact_json(row | {_UNNUMBERED: True} if unnumbered else row) + b"\n"


def is_only_media(row: Row) -> bool:
    """Say whether a line has media and nothing else, and so is no row to readers of numbers."""
    return not row["values"] and "media" in row


def media_in(row: Row) -> dict[str, Any]:
    """Return a row's media by name, not yet checked."""
    media = row.get("media")
    return media if type(media) is dict else {}


def may_hold_media(path: Path) -> bool:
    """Search a journal or a correction for the key of media, far quicker than parsing it."""
    with open(path, "rb") as file:
        before = b""
        while chunk := file.read(_SCAN_BYTES):
            if _MEDIA_KEY in before + chunk:
                return True
            before = chunk[-len(_MEDIA_KEY) :]
    return False


def unnumbered_rows(path: Path) -> Iterator[Row]:
    """Yield the rows of a reopened journal, or of a summary, that were given no iteration."""
    with open(path, "rb") as file:
        likely = (parse_line(line) for line in file if _UNNUMBERED.encode() in line)
        yield from (row for row in likely if row and _UNNUMBERED in row)


def parse_line(line: bytes) -> Row | None:
    """Return a line's row, or None if the line is blank or damaged."""
    try:
        row: Row = orjson.loads(line)
    except orjson.JSONDecodeError:
        return parse_line(line[3:]) if line.startswith(codecs.BOM_UTF8 + b"{") else None
    try:
        iteration, logged_at = row["iteration"], row["logged_at"]
        if type(iteration) is int and iteration in INT64 and is_valid_time(logged_at):
            return row if type(row["values"]) is dict else None
    except (KeyError, TypeError):
        pass
    return None


def parse_lines(lines: list[bytes]) -> list[Row | None]:
    """Do `parse_line` to each line. Damage is rare, so look for it in all of them at once."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        rows = list(map(orjson.loads, lines))
        iterations = [row["iteration"] for row in rows]
        times = [row["logged_at"] for row in rows]
        if (
            set(map(type, iterations)) == {int}
            and max(iterations) in INT64
            and is_valid_time(min(times))
            and is_valid_time(max(times))
            and {type(row["values"]) for row in rows} == {dict}
        ):
            return rows
    return list(map(parse_line, lines))


def read_lines(path: Path, offset: int, size: int, *, closed: bool) -> list[bytes]:
    """Read about `size` bytes of whole lines from `offset`.

    A last line with no newline may still be being written, so it is returned only if the journal
    is `closed`. A run of bytes too long to be a row comes back in pieces, as damaged lines.
    """
    with open(path, "rb") as file:
        file.seek(offset)
        lines = io.BytesIO(file.read(size)).readlines()
        if file.tell() == offset + size and not lines[-1].endswith(b"\n"):
            lines[-1] += file.readline(MAX_ROW_BYTES)
    if lines and not (closed or lines[-1].endswith(b"\n")) and len(lines[-1]) < MAX_ROW_BYTES:
        lines.pop()
    return lines


def count_lines(path: Path, offset: int = 0) -> tuple[int, int]:
    """Return how many newlines follow `offset`, and the offset at which counting stopped."""
    count = 0
    with open(path, "rb") as file:
        file.seek(offset)
        while chunk := file.read(_SCAN_BYTES):
            count += chunk.count(b"\n")
        return count, file.tell()


def offset_after(path: Path, lines: int | None) -> int:
    """Return the offset at which the first `lines` lines end; None means all of them."""
    if lines is None:
        return path.stat().st_size
    with open(path, "rb") as file:
        while (chunk := file.read(_SCAN_BYTES)) and (count := chunk.count(b"\n")) < lines:
            lines -= count
        start = file.tell() - len(chunk)
    return start + sum(map(len, io.BytesIO(chunk).readlines()[:lines]))


def rows_after(path: Path, lines: int) -> Iterator[Row | None]:
    """Yield the rows that follow the first `lines` lines, with None for a damaged line."""
    with open(path, "rb") as file:
        file.seek(offset_after(path, lines))
        yield from map(parse_line, file)


def has_reached(held: Row, path: Path) -> bool:
    """Say whether a row that was held has been appended to a journal, as it was or with more."""
    names = {*held["values"], *media_in(held)}
    rows = rows_backwards(path, None) if path.exists() else ()
    return any(
        row["iteration"] == held["iteration"] and names <= {*row["values"], *media_in(row)}
        for row in itertools.takewhile(lambda row: row["logged_at"] >= held["logged_at"], rows)
    )


def training_rows_backwards(path: Path, lines: int | None) -> Iterator[Row]:
    """As `rows_backwards`, without the rows of only media, which may be counted another way."""
    return itertools.filterfalse(is_only_media, rows_backwards(path, lines))


def rows_backwards(path: Path, lines: int | None) -> Iterator[Row]:
    """Yield the rows of the first `lines` lines (None: all), newest first."""
    end = offset_after(path, lines)
    rest = b""
    with open(path, "rb") as file:
        while end:
            start = max(0, end - max(_SCAN_BYTES, len(rest)))
            file.seek(start)
            whole = (file.read(end - start) + rest).split(b"\n")
            rest = whole.pop(0) if start else b""
            yield from filter(None, map(parse_line, reversed(whole)))
            end = start
