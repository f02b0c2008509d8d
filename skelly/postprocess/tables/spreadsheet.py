"""Cells for CSV files, in which no text can run as a formula."""

from __future__ import annotations

import json
import re
from typing import Any

from skelly.base.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
# A spreadsheet set to another language splits cells at semicolons, and then misreads the quotes.
_FORMULA_AFTER_BREAK = re.compile(r'([;\n\t])(?=[\s"]*[=+@-])')
_WITHIN_LINE = re.compile(r"[^\n\t]+")


def csv_cell(value: Any, *, multiline: bool = False) -> Any:
    """Return a number as it is, a list as JSON, and text with `'` before any formula.

    Control characters are spelt out, except for line feeds and tabs if `multiline`.
    """
    if value is None or isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = _WITHIN_LINE.sub(lambda part: printable(part[0]), text) if multiline else printable(text)
    text = _FORMULA_AFTER_BREAK.sub(r"\1'", text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def cell_text(cell: str) -> str:
    """Take out the apostrophes that `csv_cell` put in."""
    if cell.startswith("'") and cell[1:].lstrip().startswith(_FORMULA_STARTS):
        cell = cell[1:]
    return re.sub(r"""([;\n\t])'(?=[\s"]*[=+@-])""", r"\1", cell)
