"""Opening a table of any format, and learning what each column holds before any cell is read."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.importers.literals import parameter_from_text
from skelly.importers.runs import ImportRequest
from skelly.importers.tables.cells import (
    BOOLEANS,
    Number,
    day_first_options,
    differ,
    is_ambiguous_date,
    is_gap,
    is_whole,
    readings,
    unix_time,
)
from skelly.importers.tables.column_names import TIMES, plain
from skelly.importers.tables.delimited import DelimitedTable
from skelly.importers.tables.json_table import JsonTable, is_json
from skelly.importers.text_file import NotAHistory, TextFile

MAX_COLUMNS = 100_000
# Most cells are like this, and need no closer look.
_USUAL_FLOAT = re.compile(r"-?(?:0\.[0-9]+|[0-9]+\.[0-9]{4,})(?:e-?[0-9]+)?")
_WORDS_KEPT = 10
_OFTEN_DURATIONS = ("time", "walltime")
# At the start of a line, or straight after a progress bar.
_PRINTED_DICT = re.compile(r"(?:^|[\]\r]) *\{'[^'\n]+': ", re.MULTILINE)


class SourceTable(Protocol):
    """Rows in a file.

    Attributes:
        columns: The names in its header, or in its first records.
        separator: Empty for JSON.
        params: What the file holds beside its rows.
        left_out: What the last pass over the rows could not keep.
    """

    path: Path
    columns: list[str]
    separator: str
    params: dict[str, object]
    left_out: dict[str, int]

    def records(self) -> Iterator[tuple[int, Mapping[str, Value]]]:
        """Yield each row's line number and its cells, without the empty ones."""


def open_table(path: Path, request: ImportRequest) -> SourceTable:
    """Look at the start of a CSV, TSV, JSON or JSON Lines file."""
    file = TextFile(path, request.encoding)
    if _PRINTED_DICT.search(file.start) and not file.start.lstrip().startswith(('{"', "[{")):
        raise NotAHistory.at(
            path,
            "it holds printed Python dicts, which are not JSON. If Hugging Face's Trainer printed "
            "them, import its trainer_state.json; otherwise write each with json.dumps.",
        )
    return (
        JsonTable(file) if is_json(file) else DelimitedTable(file, request.separator, request.step)
    )


class SurveyedColumn:
    """What one column holds, and so how to read its cells.

    Attributes:
        marks: The decimal marks that its cells can only be read with.
        mark: The decimal mark for a cell such as 1,234.
        doubtful: The line and text of the first such cell.
        first_word: Likewise, of the first cell that is not a number.
        goes_back: Whether a number is ever less than the one before it.
        repeats: Whether one is ever equal to it.
        varies: Whether its cells differ.
        words: Its first few different cells that are not numbers.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.marks: set[str] = set()
        self.mark = "."
        self.doubtful: tuple[int, str] | None = None
        self.first_word: tuple[int, str] | None = None
        self.is_filled = self.goes_back = self.rises = self.repeats = False
        self.words: set[str] = set()
        self._numbers = self._words = 0
        self._whole_with = {".", ","}
        self._last: Number | None = None
        self._first: Value | None = None
        self.varies = False
        self._may_be_times = plain(name) in TIMES
        self._day_first = {True, False}
        self._doubtful_date: tuple[int, str] | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether most of its values are numbers."""
        return self._numbers >= max(1, self._words)

    @property
    def is_whole(self) -> bool:
        """Whether its numbers can all be iterations."""
        return self._numbers > 0 and self.mark in self._whole_with

    def see(self, line: int, cell: Value) -> None:
        """Take note of a cell."""
        if not self.is_filled:
            self.is_filled, self._first = True, cell
        elif not self.varies:
            self.varies = cell != self._first
        if isinstance(cell, str):
            if not (self._whole_with or self._may_be_times) and _USUAL_FLOAT.fullmatch(cell):
                self.marks.add(".")
                self._numbers += 1
                return
            numbers = readings(cell.strip())
            if not numbers:
                self._see_word(line, cell.strip())
                return
        elif isinstance(cell, bool):
            return
        else:
            numbers = {".": cell, ",": cell}
        self._numbers += 1
        number = next(iter(numbers.values()))
        if len(numbers) == 1:
            self.marks.update(numbers)
        elif not self.doubtful and differ(numbers):
            self.doubtful = line, str(cell)
        if self._whole_with:
            self._whole_with = {x for x in self._whole_with if is_whole(numbers.get(x, number))}
        if self._last is not None and not differ(numbers):
            self.goes_back |= number < self._last
            self.rises |= number > self._last
            self.repeats |= number == self._last
        self._last = number if not differ(numbers) else self._last
        self._may_be_times = self._may_be_times and any(map(unix_time, numbers.values()))

    def _see_word(self, line: int, text: str) -> None:
        if is_gap(text) or text.lower() in BOOLEANS:
            return
        self._words += 1
        if len(self.words) < _WORDS_KEPT:
            self.words.add(text)
        self.first_word = self.first_word or (line, text)
        if self._may_be_times:
            self._may_be_times = unix_time(text) is not None
            self._day_first &= day_first_options(text)
            if not self._doubtful_date and is_ambiguous_date(text):
                self._doubtful_date = line, text

    def holds_times(self, path: Path) -> bool:
        """Tell whether every cell is a time, with a warning if it only seems meant to be."""
        if self._may_be_times and self._doubtful_date and len(self._day_first) != 1:
            line, text = self._doubtful_date
            warn(
                f"{path}: line {line}: {brief(text)} may have its day or its month first, so "
                f"{self.name!r} is kept as text, not as times. Write dates like 2024-01-31."
            )
            return False
        if not self._may_be_times and plain(self.name) not in _OFTEN_DURATIONS:
            warn(
                f"{path}: {self.name!r} holds more than dates and Unix times, so it is kept as a "
                "metric, not as times. Write them like 2024-01-31 12:00."
            )
        return self._may_be_times and self._numbers + self._words > 0

    def value(self, cell: Value) -> Value | None:
        """Read a cell. None is a gap."""
        if not isinstance(cell, str):
            return cell
        text = cell.strip()
        if not text:
            return None
        if self._numbers >= self._words:
            if _USUAL_FLOAT.fullmatch(text):
                return float(text)
            if numbers := readings(text):
                return numbers[self.mark] if self.mark in numbers else numbers.popitem()[1]
            if is_gap(text):
                return None
            if text.lower() in BOOLEANS:
                return BOOLEANS[text.lower()]
        return unicodedata.normalize("NFC", cell)

    def time(self, cell: Value) -> float | None:
        """Read a cell as Unix time."""
        value = self.value(cell)
        return None if value is None else unix_time(value, day_first=self._day_first == {True})

    def setting(self, cell: Value) -> Any:
        """Read a cell as a parameter, where 007 is text and [1, 2] is a list."""
        if not isinstance(cell, str):
            return cell
        if (
            self.is_numeric
            and not re.match("0[0-9]", cell)
            and (value := self.value(cell)) is not None
        ):
            return value if not isinstance(value, str) else parameter_from_text(cell)
        return BOOLEANS.get(cell.lower(), parameter_from_text(cell))


class Columns(dict[str, SurveyedColumn]):
    """A table's columns by name. One that a growing file gains later is read as it comes."""

    def __missing__(self, name: str) -> SurveyedColumn:
        return self.setdefault(name, SurveyedColumn(name))

    def values_in(self, record: Mapping[str, Value], names: Iterable[str]) -> dict[str, Value]:
        """Read some of a record's cells, leaving out the gaps."""
        return {
            name: value
            for name in names
            if name in record and (value := self[name].value(record[name])) is not None
        }


def survey(table: SourceTable, decimal: str | None) -> Columns:
    """Read a table once, and raise if it is damaged or a number in it is ambiguous."""
    columns = Columns({name: SurveyedColumn(name) for name in table.columns})
    for line, record in table.records():
        for name, cell in record.items():
            columns[name].see(line, cell)
        if len(columns) > MAX_COLUMNS:
            raise BadFile.at(
                table.path, f"it has over {MAX_COLUMNS:,} columns, which is the limit."
            )
    numeric = [column for column in columns.values() if column.is_numeric]
    marks = {mark for column in numeric for mark in column.marks}
    for column in numeric:
        column.mark = decimal or _mark(table, column, column.marks or marks)
    return columns


def _mark(table: SourceTable, column: SurveyedColumn, marks: set[str]) -> str:
    if len(marks) == 1:
        return next(iter(marks))
    if column.doubtful is None:
        return "."
    line, text = column.doubtful
    # Semicolons are the sign of a country where 1.234 may be a thousand and more.
    if "." in text and not marks and table.separator != ";":
        return "."
    numbers = readings(text.strip())
    raise BadFile.at(
        table.path,
        f"{brief(text)} under {column.name!r} is {numbers['.']} with a decimal point and "
        f"{numbers[',']} with a decimal comma. Choose with --decimal . or --decimal ,",
        line,
    )
