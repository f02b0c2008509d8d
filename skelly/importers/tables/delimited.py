"""The rows of CSV and its kin, as people, loggers and spreadsheets save them."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from skelly.base.text import brief
from skelly.importers.tables.cells import readings
from skelly.importers.tables.column_names import STEPS, named, plain
from skelly.importers.tables.header import (
    REMARKS,
    Row,
    find_header,
    unique_names,
    with_levels,
)
from skelly.importers.text_file import MAX_LINE_CHARS, BadFile, NotAHistory, TextFile

_SEPARATORS = ",\t;| "
_SAMPLE_LINES = 300
_SAMPLE_CHARS = 100_000
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*$', re.IGNORECASE)
_RULE = re.compile(r"[-=:]{3,}")


class DelimitedTable:
    """The rows under a file's header, each as its non-empty cells by column."""

    def __init__(self, file: TextFile, separator: str | None, step: str | None) -> None:
        self.path = file.path
        self.params: dict[str, object] = {}
        self.left_out: dict[str, int] = {}
        self._file = file
        csv.field_size_limit(MAX_LINE_CHARS)
        sample = _sample(file)
        if declared := _SEPARATOR_LINE.match(sample[0]):
            sample[0] = "\n"
        separators = separator or (declared[1] if declared else _SEPARATORS)
        splits = {each: list(self._rows(sample, each)) for each in separators}
        self._steps = (plain(step), *STEPS) if step else STEPS
        found = find_header(splits, self._steps)
        if not found:
            why = (
                "it has no header. Add a first row that names the columns; "
                "or, if each row is a metric, swap the rows and columns."
            )
            raise NotAHistory(self.path, why)
        self.separator, header = found
        self._header = with_levels(header, splits[self.separator])
        self.columns = unique_names(self._header.cells)[: self._header.width]

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number and cells."""
        above = self._header.line - 1
        lines = _Lines(itertools.islice(self._file.lines(), above, None))
        names, width = unique_names(self._header.cells), self._header.width
        known = {name.lower(): name for name in self.columns}
        has_step = bool(named(self.columns, self._steps))
        short_line = short_rows = 0
        self.left_out = Counter()
        rows = itertools.islice(self._rows(lines, self.separator, above), 1, None)
        for count, row in enumerate(rows):
            line, cells = row
            if lines.are_exhausted:
                why = "a quote is never closed, so the file may be cut short. Copy it again."
                raise BadFile(self.path, why, line)
            if self._is_header(row, known, has_step):  # A logger that appends began again.
                if not cells[0].startswith("#"):
                    names, width = unique_names([known.get(x.lower(), x) for x in cells]), row.width
            elif cells == self._header.cells or _is_remark(cells, len(names)):
                continue
            elif len(cells) == 1 < width and lines.last.endswith("\n") and not row.numbers:
                self.left_out["lines of text among a table's rows"] += 1
            elif count == 0 and has_step and not row.numbers:
                self.left_out["rows of units under a header"] += 1
            elif any(cells[len(names) :]):
                raise self._too_long(row, len(names))
            else:
                short_line = line if len(cells) < width else 0
                short_rows += len(cells) < width
                yield line, {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        # Some loggers leave off empty cells, but then many rows are short, and all are ended.
        if short_line and (short_rows == 1 or not lines.last.endswith("\n")):
            raise BadFile(
                self.path,
                f"the last row has fewer than {width} cells, so the file is cut short. "
                "Copy it again, or complete or delete that row.",
                short_line,
            )

    def _is_header(self, row: Row, known: dict[str, str], has_step: bool) -> bool:
        if any(map(readings, filter(None, row.cells))):
            return False
        repeated = known.keys() & map(str.lower, row.cells)
        is_new = has_step and row.width > 1 and bool(named(row.cells, self._steps))
        return is_new or len(repeated) >= min(2, len(known))

    def _too_long(self, row: Row, width: int) -> BadFile:
        return BadFile(
            self.path,
            f"{brief(self.separator.join(row.cells))} has {row.width} cells under a header of "
            f"{width}. Name every column, quote any value that holds {self.separator!r}, "
            "or give another separator with --separator.",
            row.line,
        )

    def _rows(self, lines: Iterable[str], separator: str, above: int = 0) -> Iterator[Row]:
        if separator == " ":
            lines = (line.strip(" ") for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = above + 1
        try:
            for row in reader:
                cells = list(map(str.strip, row))
                if any(cells):
                    yield Row(line, cells)
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise BadFile(self.path, f"{error}. Is a quote left open?", line) from None


class _Lines:
    """Lines that remember how they ended, which the csv module does not tell."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self.last = "\n"
        self.are_exhausted = False

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.last = line
            yield line
        self.are_exhausted = True


def _is_remark(cells: list[str], width: int) -> bool:
    """Recognise a comment, or the rule under a printed table's header."""
    return (cells[0].startswith(REMARKS) and len(cells) != width) or bool(
        _RULE.fullmatch("".join(cells))
    )


def _sample(file: TextFile) -> list[str]:
    sample: list[str] = []
    size = 0
    with contextlib.closing(file.lines()) as lines:
        for line in itertools.islice(lines, _SAMPLE_LINES):
            sample.append(line)
            size += len(line)
            if size > _SAMPLE_CHARS and len(sample) > 5:
                break
    return sample or ["\n"]
