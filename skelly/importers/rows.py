"""Writing a run's rows as a journal, and comparing that with one from an earlier import."""

from __future__ import annotations

import enum
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.text import brief, storable
from skelly.base.values import INT64, MAX_INTEGER_BITS, MAX_NAME_CHARS, RESERVED_NAMES, Value
from skelly.errors import BadFile
from skelly.folder import media
from skelly.folder.journal import (
    MAX_ROW_BYTES,
    encode_row,
    is_valid_time,
    may_hold_media,
    parse_line,
)
from skelly.folder.trial_dir import TrialDir
from skelly.importers.runs import SourceMedia, SourceRow, SourceRun, cannot_read

_ROWS_PER_REPORT = 5_000
_ONLY_MEDIA = b'"values":{},"media":'  # Text in a row has its quotes escaped.


@dataclass
class WrittenRows:
    """What was written.

    Attributes:
        rows: How many rows of values.
        media: How many items of media.
        first_time: The first row's own time, or None if no row has one.
        opening: A checksum of the first row without its time, to look up moved copies by.
    """

    rows: int = 0
    media: int = 0
    first_time: float | None = None
    latest_time: float = 0.0
    opening: int = 0


def write_rows(
    run: SourceRun, journal: Path, clock: float, on_rows: Callable[[int], None]
) -> WrittenRows:
    """Write a run's rows. One with no time takes that of the row before it, at first `clock`."""
    done = WrittenRows()
    good_names: set[str] = set()
    with open(journal, "wb") as file:
        for row in _rows_of(run):
            if isinstance(row, SourceMedia):
                file.write(_media_line(run, row, TrialDir(journal.parent), clock, done))
                continue
            iteration, time, values = row
            if not good_names.issuperset(values):
                values = _renamed(values)
                good_names.update(values)
            if time is not None and is_valid_time(time):
                clock = float(time)
                if done.first_time is None:
                    done.first_time = clock
                if clock > done.latest_time:
                    done.latest_time = clock
            file.write(_line(run, iteration, clock, values))
            if not done.rows:
                done.opening = zlib.crc32(_line(run, iteration, 0.0, values))
            done.rows += 1
            if not done.rows % _ROWS_PER_REPORT:
                on_rows(done.rows)
    return done


def _media_line(
    run: SourceRun, row: SourceMedia, trial: TrialDir, clock: float, done: WrittenRows
) -> bytes:
    for content, suffix in row.files:
        media.store(trial, content, suffix)
    items = [
        item if content is None else item | {"file": media.store(trial, content, suffix)}
        for item, content, suffix in row.attachments
    ]
    done.media += len(items)
    if row.time is not None and is_valid_time(row.time):
        clock = row.time
        done.latest_time = max(done.latest_time, clock)
    (name,) = _renamed({row.name: 0})
    return _line(run, row.iteration, clock, {}, {name: items})


def _rows_of(run: SourceRun) -> Iterator[SourceRow | SourceMedia]:
    try:
        yield from run.rows()
    except OSError as error:
        raise cannot_read(run.origin, error) from None


def _renamed(values: dict[str, Value]) -> dict[str, Value]:
    """Give a name that a metric may not have the nearest one that it may."""
    renamed: dict[str, Value] = {}
    for name, value in values.items():
        allowed = storable(name)[:MAX_NAME_CHARS] or "unnamed"
        while allowed in RESERVED_NAMES or (allowed != name and allowed in values | renamed):
            allowed = f"source.{allowed}"
        renamed[allowed] = value
    return renamed


def _line(
    run: SourceRun,
    iteration: int,
    time: float,
    values: dict[str, Value],
    items: dict[str, list[Any]] | None = None,
) -> bytes:
    if not INT64.start <= iteration < INT64.stop:
        raise BadFile(f"{run.origin} has the step {brief(iteration)}, which is past 64 bits.")
    fitted = {name: x if type(x) is float else _fitted(x) for name, x in values.items()}
    line = encode_row(iteration, time, fitted, media=items)
    if len(line) > MAX_ROW_BYTES:
        raise BadFile(
            f"{run.origin} has a row of {len(line):,} bytes at step {iteration}; the limit is "
            f"{MAX_ROW_BYTES:,}. Remove its long values from a copy, and import that.",
            kind="too_large",
        )
    return line


def _fitted(value: Value) -> Value:
    if type(value) is int and value.bit_length() > MAX_INTEGER_BITS:
        return str(value)
    return storable(value) if type(value) is str else value


class Relation(enum.Enum):
    """How a run's rows stand to those that an earlier import wrote."""

    SAME = enum.auto()
    LONGER = enum.auto()  # The earlier rows, then more; and likewise the media.
    FULLER = enum.auto()  # Every earlier value, in lines that differ.
    SHORTER = enum.auto()
    OTHER = enum.auto()


def compare(earlier: Path, later: Path, *, timed: bool) -> Relation:
    """Compare two journals. Unless `timed`, their times are made up and do not count."""
    relation = _compare_lines(_lines(earlier), _lines(later), timed)
    if relation is not Relation.OTHER or not may_hold_media(later):
        return relation
    # An earlier import may have left the media out, or had them before a row that was not whole.
    parts = {
        _compare_lines(_lines(earlier, of_media), _lines(later, of_media), timed)
        for of_media in (False, True)
    }
    if Relation.OTHER in parts:
        return Relation.OTHER
    by_weight = (Relation.SHORTER, Relation.FULLER, Relation.LONGER, Relation.SAME)
    return next(relation for relation in by_weight if relation in parts)


def put_new_lines_last(earlier: Path, later: Path) -> None:
    """Make a `LONGER` journal begin with the earlier one, although its media lie in between.

    Rows that `reopen` added, and its corrections, then keep their places.
    """
    if not may_hold_media(later):
        return
    seen: Counter[bool] = Counter()
    with files.replacing(later) as draft, open(draft, "wb") as file:
        for line in _lines(earlier):
            seen[_ONLY_MEDIA in line] += 1
            file.write(line)
        for line in _lines(later):
            seen[of_media := _ONLY_MEDIA in line] -= 1
            if seen[of_media] < 0:
                file.write(line)
    files.sync(later)


def _lines(path: Path, of_media: bool | None = None) -> Iterator[bytes]:
    """Yield all lines, or only those of media, or only the others."""
    with open(path, "rb") as file:
        yield from (line for line in file if of_media in (None, _ONLY_MEDIA in line))


def _compare_lines(old_lines: Iterator[bytes], new_lines: Iterator[bytes], timed: bool) -> Relation:
    is_fuller = False
    for old_line in old_lines:
        new_line = next(new_lines, None)
        if not new_line:
            return Relation.SHORTER
        if new_line == old_line:
            continue
        old, new = parse_line(old_line), parse_line(new_line)
        if not old or not new or old["iteration"] != new["iteration"]:
            return Relation.OTHER
        if (timed and old["logged_at"] != new["logged_at"]) or old.get("media") != new.get("media"):
            return Relation.OTHER
        if any(new["values"].get(name) != value for name, value in old["values"].items()):
            return Relation.OTHER
        is_fuller |= orjson.dumps(old["values"]) != orjson.dumps(new["values"])
    if is_fuller:
        return Relation.FULLER
    return Relation.LONGER if next(new_lines, None) else Relation.SAME
