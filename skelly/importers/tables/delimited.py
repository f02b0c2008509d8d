"""CSV and its kin as people, loggers and spreadsheets save them: separator, header and rows."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skelly.base.text import brief
from skelly.errors import BadFile
from skelly.importers.tables.cells import readings
from skelly.importers.tables.column_names import STEPS, named, plain
from skelly.importers.text_file import MAX_LINE_CHARS, NotAHistory, TextFile

_SEPARATORS = ",\t;| "
_SAMPLE_LINES = 300
_SAMPLE_CHARS = 100_000
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*$', re.IGNORECASE)
_RULE = re.compile(r"[-=:]{3,}")
_REMARKS = ("#", "//", "```")
_ROWS_RATED = 20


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
        found = _find_header(splits, self._steps)
        if not found:
            why = (
                "it has no header. Add a first row that names the columns; "
                "or, if each row is a metric, swap the rows and columns."
            )
            raise NotAHistory.at(self.path, why)
        self.separator, header = found
        self._header = _with_levels(header, splits[self.separator])
        self.columns = _unique_names(self._header.cells)[: self._header.width]

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number and cells."""
        above = self._header.line - 1
        lines = _Lines(itertools.islice(self._file.lines(), above, None))
        names, width = _unique_names(self._header.cells), self._header.width
        known = {name.lower(): name for name in self.columns}
        has_step = bool(named(self.columns, self._steps))
        short_line = short_rows = 0
        self.left_out = Counter()
        rows = itertools.islice(self._rows(lines, self.separator, above), 1, None)
        for count, row in enumerate(rows):
            line, cells = row
            if lines.are_exhausted:
                why = "a quote is never closed, so the file may be cut short. Copy it again."
                raise BadFile.at(self.path, why, line)
            if self._is_header(row, known, has_step):  # A logger that appends began again.
                if not cells[0].startswith("#"):
                    names, width = (
                        _unique_names([known.get(x.lower(), x) for x in cells]),
                        row.width,
                    )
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
            raise BadFile.at(
                self.path,
                f"the last row has fewer than {width} cells, so the file is cut short. "
                "Copy it again, or complete or delete that row.",
                short_line,
            )

    def _is_header(self, row: NumberedRow, known: dict[str, str], has_step: bool) -> bool:
        if any(map(readings, filter(None, row.cells))):
            return False
        repeated = known.keys() & map(str.lower, row.cells)
        is_new = has_step and row.width > 1 and bool(named(row.cells, self._steps))
        return is_new or len(repeated) >= min(2, len(known))

    def _too_long(self, row: NumberedRow, width: int) -> BadFile:
        return BadFile.at(
            self.path,
            f"{brief(self.separator.join(row.cells))} has {row.width} cells under a header of "
            f"{width}. Name every column, quote any value that holds {self.separator!r}, "
            "or give another separator with --separator.",
            row.line,
        )

    def _rows(self, lines: Iterable[str], separator: str, above: int = 0) -> Iterator[NumberedRow]:
        if separator == " ":
            lines = (line.strip(" ") for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = above + 1
        try:
            for row in reader:
                cells = list(map(str.strip, row))
                if any(cells):
                    yield NumberedRow(line, cells)
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise BadFile.at(self.path, f"{error}. Is a quote left open?", line) from None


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
    return (cells[0].startswith(_REMARKS) and len(cells) != width) or bool(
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


class NumberedRow(NamedTuple):
    """A row that is not empty, with the number of its first line."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """How many cells it has, without empty ones at the end."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)

    @property
    def numbers(self) -> int:
        """How many of its cells are numbers."""
        return sum(bool(readings(cell)) for cell in self.cells if cell)


def _find_header(
    splits: dict[str, list[NumberedRow]], steps: tuple[str, ...]
) -> tuple[str, NumberedRow] | None:
    """Choose the separator that makes most sense of a file's first rows, and their header.

    Args:
        splits: The rows as each separator splits them, the likeliest separator first.
        steps: The plain names that a step column may have.
    """
    rated = []
    for separator, rows in splits.items():
        place = _place_by_step(rows, steps)
        place = _place_by_width(rows) if place is None else place
        if place is None:
            continue
        header = _uncommented(rows[place], separator)
        body = rows[place + 1 : place + 1 + _ROWS_RATED]
        fitting = [x for x in body if x.width <= len(header.cells) and len(x.cells) >= header.width]
        is_table = header.width > 1
        if is_table or not any(map(readings, re.split(r"[,;|\t]", header.cells[0]))):
            merit = (
                is_table and separator != " " and bool(named(header.cells, steps)),
                is_table and 2 * len(fitting) >= len(body),
                sum(row.numbers for row in fitting),
            )
            rated.append((merit, separator, header))
    return max(rated, key=lambda each: each[0])[1:] if rated else None


def _with_levels(header: NumberedRow, rows: list[NumberedRow]) -> NumberedRow:
    """Join the levels of names that pandas writes above a row that names only the index."""
    width = header.width
    above = reversed([row.cells for row in rows if row.line < header.line])
    levels = list(
        itertools.takewhile(lambda x: len(x) == len(header.cells) and all(x[width:]), above)
    )
    if len(levels) < 2:
        return header
    names = ["/".join(parts) for parts in zip(*reversed(levels), strict=True)]
    return NumberedRow(header.line, header.cells[:width] + names[width:])


def _unique_names(cells: list[str]) -> list[str]:
    """Name blank and repeated columns as pandas does."""
    names: dict[str, None] = {}
    given = set(cells)
    for place, cell in enumerate(cells):
        name = unicodedata.normalize("NFC", cell) or f"Unnamed: {place}"
        if name in names:
            name = _free_name(name, names.keys() | given)
        names[name] = None
    return list(names)


def _free_name(name: str, taken: set[str]) -> str:
    return next(x for count in itertools.count(1) if (x := f"{name}.{count}") not in taken)


def _place_by_step(rows: list[NumberedRow], steps: tuple[str, ...]) -> int | None:
    """Find a step's name with a number under it, perhaps past a row of units."""
    for place, row in enumerate(rows):
        for step in named(row.cells, steps):
            column = row.cells.index(step)
            for below in rows[place + 1 : place + 3]:
                if not below.numbers and named(below.cells, steps):
                    break
                if any(map(readings, below.cells[column : column + 1])):
                    return place
    return None


def _place_by_width(rows: list[NumberedRow]) -> int | None:
    """Find the fullest row of words above the numbers, looking past lines such as `lr,0.1`."""
    if not rows:
        return None
    lengths = sorted(len(row.cells) for row in rows[len(rows) // 2 :])
    usual = lengths[len(lengths) // 2]
    merits: dict[int, tuple[bool, bool, int, int]] = {}
    for place, row in enumerate(rows):
        is_remark = row.cells[0].startswith(_REMARKS)
        if not row.numbers:
            # With one column, a title is as full as the header, which comes after it.
            fullness = len(set(row.cells) - {""})
            merits[place] = len(row.cells) == usual, not is_remark, fullness, place * (usual == 1)
        elif (
            not is_remark
            and merits
            and max(merits.values())[2] >= max(row.width - 1, min(usual, 2))
        ):
            break
    return max(merits, key=merits.__getitem__, default=None)


def _uncommented(row: NumberedRow, separator: str) -> NumberedRow:
    """Undo the `# ` that numpy.savetxt puts before a header."""
    first, *rest = row.cells
    if first == "#" and separator == " " and any(rest):
        return NumberedRow(row.line, rest)
    return NumberedRow(row.line, [first.removeprefix("# "), *rest])
