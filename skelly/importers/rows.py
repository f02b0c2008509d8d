"""Writing a run's rows as a journal, and comparing that with one from an earlier import."""

from __future__ import annotations

import enum
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson

from skelly.base.text import brief, storable
from skelly.base.values import INT64, MAX_INTEGER_BITS, MAX_NAME_CHARS, RESERVED_NAMES, Value
from skelly.errors import BadFile
from skelly.folder.journal import MAX_ROW_BYTES, encode_row, is_valid_time, parse_line
from skelly.importers.runs import SourceRow, SourceRun, cannot_read

_ROWS_PER_REPORT = 5_000


@dataclass
class WrittenRows:
    """What was written.

    Attributes:
        first_time: The first row's own time, or None if no row has one.
        opening: A checksum of the first row without its time, to look up moved copies by.
    """

    rows: int = 0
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
        for iteration, time, values in _rows_of(run):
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


def _rows_of(run: SourceRun) -> Iterator[SourceRow]:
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


def _line(run: SourceRun, iteration: int, time: float, values: dict[str, Value]) -> bytes:
    if not INT64.start <= iteration < INT64.stop:
        raise BadFile(f"{run.origin} has the step {brief(iteration)}, which is past 64 bits.")
    fitted = {name: x if type(x) is float else _fitted(x) for name, x in values.items()}
    line = encode_row(iteration, time, fitted)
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
    LONGER = enum.auto()  # The earlier lines, then more.
    FULLER = enum.auto()  # Every earlier value, in lines that differ.
    SHORTER = enum.auto()
    OTHER = enum.auto()


def compare(earlier: Path, later: Path, *, timed: bool) -> Relation:
    """Compare two journals. Unless `timed`, their times are made up and do not count."""
    is_fuller = False
    with open(earlier, "rb") as old_lines, open(later, "rb") as new_lines:
        for old_line in old_lines:
            new_line = new_lines.readline()
            if not new_line:
                return Relation.SHORTER
            if new_line == old_line:
                continue
            old, new = parse_line(old_line), parse_line(new_line)
            if not old or not new or old["iteration"] != new["iteration"]:
                return Relation.OTHER
            if timed and old["logged_at"] != new["logged_at"]:
                return Relation.OTHER
            if any(new["values"].get(name) != value for name, value in old["values"].items()):
                return Relation.OTHER
            is_fuller |= orjson.dumps(old["values"]) != orjson.dumps(new["values"])
        if is_fuller:
            return Relation.FULLER
        return Relation.LONGER if new_lines.readline() else Relation.SAME
