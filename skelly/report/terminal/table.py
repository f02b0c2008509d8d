"""Tables that fit the screen, however many columns they have."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len
from rich.segment import Segment

from skelly.report.terminal.screen import Line, Screen
from skelly.report.wording import value_text

ABSENT = "-"

_GAP = 2
_DIGITS = 4
_BLOCKS = "▁▂▃▄▅▆▇█"
_ASCII_BLOCKS = "_.-~^"
_NOT_FINITE = "!"
# In `print_whole`, a longer cell pushes only its own row out of line.
_MAX_PADDED_WIDTH = 60
_MIN_SQUEEZED_WIDTH = 12


@dataclass(frozen=True)
class Column:
    """A header and its cells. `styles` has an entry per cell, or none."""

    header: str
    cells: Sequence[str]
    right: bool = False
    styles: Sequence[str] = field(default_factory=tuple)
    max_width: int = 24


def number_column(header: str, values: Iterable[object]) -> Column:
    """Return a column of logged values, written briefly."""
    cells = [ABSENT if value is None else value_text(value, _DIGITS) for value in values]
    return Column(header, cells, right=True)


def curve_column(screen: Screen, outlines: Sequence[Sequence[float]]) -> Column:
    """Return a column of sparklines."""
    cells = [sparkline(outline, screen.unicode) for outline in outlines]
    return Column("curve", cells, styles=["cyan"] * len(cells))


def sparkline(outline: Sequence[float], unicode: bool = True) -> str:
    """Draw a character for each number, on their own scale. NaN or an infinity is drawn as `!`."""
    finite = list(filter(math.isfinite, outline))
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    levels = _BLOCKS if unicode else _ASCII_BLOCKS

    def draw(number: float) -> str:
        if not math.isfinite(number):
            return _NOT_FINITE
        height = 0.5 if math.isclose(low, high) else (number - low) / (high - low)
        return levels[int(height * (len(levels) - 1) + 0.49)]

    return "".join(map(draw, outline))


def lay_out(
    screen: Screen, fixed: Sequence[Column], optional: Sequence[Column], max_blocks: int = 1
) -> tuple[list[Line], list[str]]:
    """Lay out the fixed columns and as many optional ones as there is room for.

    Optional columns that do not fit go on in further blocks below, beside the first fixed column.

    Returns:
        The lines, and the headers of the columns that were left out.
    """
    blocks = [_squeezed(screen, [_Fitted(screen, column) for column in fixed])]
    left_out = []
    for column in optional:
        fitted = _Fitted(
            screen, replace(column, max_width=min(column.max_width, screen.width // 3))
        )
        roomy = (block for block in blocks if _width([*block, fitted]) <= screen.width)
        if block := next(roomy, None):
            block.append(fitted)
        elif len(blocks) < max_blocks:
            blocks.append([blocks[0][0], fitted])
        else:
            left_out.append(column.header)
    return [line for block in blocks for line in ([], *_lines(screen, block))][1:], left_out


def print_whole(
    screen: Screen,
    headers: Sequence[str],
    batches: Callable[[], Iterable[Sequence[Sequence[object]]]],
) -> None:
    """Print a query's answer with no cell cut. It need not fit in memory, so it is read twice."""

    def text_of(value: object) -> str:
        return "NULL" if value is None else screen.clean(str(value))

    widths = [_cells(text_of(header)) for header in headers]
    right = [True] * len(widths)
    for rows in batches():
        for at, values in enumerate(zip(*rows, strict=True)):
            widths[at] = max(widths[at], *map(_cells, map(text_of, values)))
            right[at] = right[at] and str not in map(type, values)
    widths = [min(width, _MAX_PADDED_WIDTH) for width in widths]

    def line(row: Sequence[object]) -> str:
        return (" " * _GAP).join(map(_padded, map(text_of, row), widths, right)).rstrip()

    screen.write([[screen.span(line(headers), "bold")], _rule(screen, widths)])
    for rows in batches():
        print("\n".join(map(line, rows)))


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - _cells(text))
    return padding + text if right else text + padding


def _rule(screen: Screen, widths: Sequence[int]) -> Line:
    length = sum(widths) + _GAP * (len(widths) - 1)
    return [screen.span(("─" if screen.unicode else "-") * length, "dim")]


class _Fitted:
    """A column whose text is printable and within its width."""

    def __init__(self, screen: Screen, column: Column) -> None:
        self.column = column
        self.header = screen.cut(column.header, column.max_width)
        self.texts = _shortened(screen, set(column.cells), column.max_width)
        self.width = max(map(cell_len, [self.header, *self.texts.values()]))

    def pad(self, text: str, last: bool) -> str:
        right = self.column.right
        return text if last and not right else _padded(text, self.width, right)


def _shortened(screen: Screen, cells: set[str], width: int) -> dict[str, str]:
    texts = {cell: screen.cut(cell, width) for cell in cells}
    if len(set(texts.values())) == len(cells):
        return texts
    # The cut removed the difference, so drop the start that the long cells share instead.
    long = [cell for cell in cells if texts[cell] != screen.clean(cell)]
    alike = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*long, strict=False))
    shared = max(len(list(alike)) - 3, 0)
    return texts | {cell: screen.cut(screen.ellipsis + cell[shared:], width) for cell in long}


def _width(block: Sequence[_Fitted]) -> int:
    return sum(fitted.width + _GAP for fitted in block) - _GAP


def _squeezed(screen: Screen, block: list[_Fitted]) -> list[_Fitted]:
    """Narrow the widest text, and as a last resort drop columns from the right."""
    while _width(block) > screen.width:
        widest = max(block, key=lambda fitted: fitted.width)
        if widest.width > _MIN_SQUEEZED_WIDTH:
            narrower = replace(widest.column, max_width=widest.width - 1)
            block[block.index(widest)] = _Fitted(screen, narrower)
        else:
            block.pop()
    return block


def _lines(screen: Screen, block: Sequence[_Fitted]) -> list[Line]:
    @functools.cache  # Most cells of a long table are repeats.
    def span(at: int, cell: tuple[str, str], last: bool) -> Segment:
        text, style = cell
        return screen.span(" " * _GAP * bool(at) + block[at].pad(text, last), style)

    def line(cells: list[tuple[str, str]]) -> Line:
        while cells and not cells[-1][0]:
            cells.pop()
        last = len(cells) - 1
        return [span(at, cell, at == last) for at, cell in enumerate(cells)]

    lines = [
        line([(fitted.header, "bold") for fitted in block]),
        _rule(screen, [fitted.width for fitted in block]),
    ]
    columns = [
        zip(
            map(fitted.texts.__getitem__, fitted.column.cells),
            fitted.column.styles or [""] * len(fitted.column.cells),
            strict=True,
        )
        for fitted in block
    ]
    return lines + [line(list(row)) for row in zip(*columns, strict=True)]
