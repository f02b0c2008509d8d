"""A grid of character cells to draw lines on: 2 by 4 braille dots a cell, or ASCII."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from skelly.postprocess.curves import Floats
from skelly.report.terminal.screen import Line, Screen

_BRAILLE_BLANK = 0x2800
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_UPPER_DOTS, _LOWER_DOTS = 0x1B, 0xE4


class Canvas:
    """Coordinates run from 0 to 1, rightwards and upwards. What is drawn later lies on top."""

    def __init__(self, screen: Screen, width: int, height: int) -> None:
        self._screen = screen
        self._width, self._height = width, height
        self._texts = np.full((height, width), " ", dtype=object)
        self._styles = np.full((height, width), "", dtype=object)
        self._is_marked = np.zeros((height, width), dtype=bool)

    def column(self, x: float) -> int:
        """Return the column of cells that holds `x`."""
        return round(x * (2 * self._width - 1)) // 2

    def row(self, y: float) -> int:
        """Return the row of cells that holds `y`, from the top."""
        return round((1 - y) * (4 * self._height - 1)) // 4

    def band(self, x: Floats, low: Floats, high: Floats, style: str) -> None:
        """Shade between two lines whose `x` ascends."""
        centres = np.linspace(0, 1, self._width)
        edges = [np.interp(centres, x, edge, left=np.nan, right=np.nan) for edge in (high, low)]
        for column, (top, bottom) in enumerate(zip(*np.clip(edges, 0, 1), strict=True)):
            if top > bottom:
                rows = slice(self.row(top), self.row(bottom) + 1)
                self._texts[rows, column] = "░" if self._screen.unicode else ":"
                self._styles[rows, column] = f"dim {style}"

    def line(self, x: Floats, y: Floats, style: str) -> None:
        """Join the points, except across NaN. No spike is lost, however many points there are."""
        dots = np.zeros((4 * self._height, 2 * self._width), dtype=bool)
        is_known = ~(np.isnan(x) | np.isnan(y))
        if not is_known.any():
            return
        columns = np.rint(x[is_known] * (dots.shape[1] - 1)).astype(int)
        rows = np.rint((1 - y[is_known]) * (dots.shape[0] - 1)).astype(int)
        # Neighbours in one column of dots are a single stroke, from the lowest to the highest.
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        tops, bottoms = np.minimum.reduceat(rows, starts), np.maximum.reduceat(rows, starts)
        for column, top, bottom in np.unique(np.c_[columns[starts], tops, bottoms], axis=0):
            dots[top : bottom + 1, column] = True
        ends = starts[1:][np.diff(np.flatnonzero(is_known))[starts[1:] - 1] == 1]
        joins = np.c_[rows[ends - 1], columns[ends - 1], rows[ends], columns[ends]]
        for start, end in np.unique(joins, axis=0).reshape(-1, 2, 2):
            path = np.rint(np.linspace(start, end, np.abs(end - start).max() + 1)).astype(int)
            dots[path[:, 0], path[:, 1]] = True
        blocks = dots.reshape(self._height, 4, self._width, 2)
        cells = (blocks * _DOT_BITS[:, None, :]).sum(axis=(1, 3))
        self._texts[cells > 0] = [self._glyph(bits) for bits in cells[cells > 0]]
        self._styles[cells > 0] = style

    def mark(self, x: Floats, y: Floats, near: float, text: str, style: str) -> None:
        """Write a character on the point nearest to `near` whose cell has none yet."""
        known = np.flatnonzero(~(np.isnan(x) | np.isnan(y)))
        known = known[:: -max(len(known) // self._width, 1)]
        for point in known[np.argsort(np.abs(x[known] - near), kind="stable")]:
            cell = self.row(y[point]), self.column(x[point])
            if not self._is_marked[cell]:
                self._texts[cell], self._styles[cell] = text, f"bold {style}"
                self._is_marked[cell] = True
                return

    def lines(self) -> list[Line]:
        """Return the rows, from the top."""
        lines = []
        for texts, styles in zip(self._texts, self._styles, strict=True):
            cells = zip("".join(texts).rstrip(), styles, strict=False)
            runs = groupby(cells, key=lambda cell: cell[1])
            lines.append([self._screen.span("".join(t for t, _ in run), s) for s, run in runs])
        return lines

    def _glyph(self, bits: int) -> str:
        if self._screen.unicode:
            return chr(_BRAILLE_BLANK + bits)
        if bits & _UPPER_DOTS and bits & _LOWER_DOTS:
            return "*"
        return "'" if bits & _UPPER_DOTS else "."
