"""Finding a delimited file's separator and header, under any title or comments."""

from __future__ import annotations

import itertools
import re
import unicodedata
from typing import NamedTuple

from skelly.importers.tables.cells import readings
from skelly.importers.tables.column_names import named

REMARKS = ("#", "//", "```")
_ROWS_RATED = 20


class Row(NamedTuple):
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


def find_header(splits: dict[str, list[Row]], steps: tuple[str, ...]) -> tuple[str, Row] | None:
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


def with_levels(header: Row, rows: list[Row]) -> Row:
    """Join the levels of names that pandas writes above a row that names only the index."""
    width = header.width
    above = reversed([row.cells for row in rows if row.line < header.line])
    levels = list(
        itertools.takewhile(lambda x: len(x) == len(header.cells) and all(x[width:]), above)
    )
    if len(levels) < 2:
        return header
    names = ["/".join(parts) for parts in zip(*reversed(levels), strict=True)]
    return Row(header.line, header.cells[:width] + names[width:])


def unique_names(cells: list[str]) -> list[str]:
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


def _place_by_step(rows: list[Row], steps: tuple[str, ...]) -> int | None:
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


def _place_by_width(rows: list[Row]) -> int | None:
    """Find the fullest row of words above the numbers, looking past lines such as `lr,0.1`."""
    if not rows:
        return None
    lengths = sorted(len(row.cells) for row in rows[len(rows) // 2 :])
    usual = lengths[len(lengths) // 2]
    merits: dict[int, tuple[bool, bool, int, int]] = {}
    for place, row in enumerate(rows):
        is_remark = row.cells[0].startswith(REMARKS)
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


def _uncommented(row: Row, separator: str) -> Row:
    """Undo the `# ` that numpy.savetxt puts before a header."""
    first, *rest = row.cells
    if first == "#" and separator == " " and any(rest):
        return Row(row.line, rest)
    return Row(row.line, [first.removeprefix("# "), *rest])
