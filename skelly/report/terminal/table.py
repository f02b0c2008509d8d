"""Tables that fit the screen, however many columns they have."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len
from rich.segment import Segment

from skelly.report.terminal.screen import Line, Screen

_GAP = 2
_MIN_SQUEEZED_WIDTH = 12


@dataclass(frozen=True)
class Column:
    """A header and its cells. `styles` has an entry per cell, or none."""

    header: str
    cells: Sequence[str]
    right: bool = False
    styles: Sequence[str] = field(default_factory=tuple)
    max_width: int = 24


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


class _Fitted:
    """A column whose text is printable and within its width."""

    def __init__(self, screen: Screen, column: Column) -> None:
        self.column = column
        self.header = screen.cut(column.header, column.max_width)
        self.texts = _shortened(screen, set(column.cells), column.max_width)
        self.width = max(map(cell_len, [self.header, *self.texts.values()]))

    def pad(self, text: str, last: bool) -> str:
        padding = " " * (self.width - cell_len(text))
        if self.column.right:
            return padding + text
        return text if last else text + padding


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

    rule = "─" if screen.unicode else "-"
    lines = [
        line([(fitted.header, "bold") for fitted in block]),
        [screen.span(rule * _width(block), "dim")],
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
