"""The table with a row per value: its columns, how they spell a value, and when to prefer it."""

from __future__ import annotations

import json
from collections.abc import Callable

from skelly.base.messages import warn
from skelly.base.values import Value
from skelly.postprocess.tables.spreadsheet import cell_text, csv_cell

COLUMNS = ("trial_id", "iteration", "logged_at", "row", "metric", "value", "type")
# Only in Parquet, whose `value` can hold nothing but floats.
TEXT_COLUMN = "text"
TYPE_NAMES = {float: "float", int: "int", bool: "bool", str: "text"}
QUOTED = "json"

_HUGE_CELLS = 50_000_000
_CELLS_PER_VALUE = 10
_BOOLEANS = {"true": True, "false": False}
_READERS: dict[str, Callable[[str], Value]] = {
    "float": float,
    "int": int,
    "bool": lambda cell: _BOOLEANS[cell.lower()],
    "text": cell_text,
    QUOTED: lambda cell: str(json.loads(cell)),
}


def quoted(text: str) -> str | None:
    """Return text as a JSON string, if a CSV cell would not give it back as it is."""
    if text == text.strip() and cell_text(csv_cell(text, multiline=True)) == text:
        return None
    return json.dumps(text).replace(";", "\\u003b")  # `csv_cell` guards what follows a semicolon.


def from_cell(cell: str, type_name: str) -> Value:
    """Read a CSV cell of the `value` column. Raises KeyError or ValueError if it is not one."""
    return _READERS[type_name](cell)


def warn_if_mostly_gaps(
    rows: int, metrics: int, count_values: Callable[[], int], advice: str
) -> None:
    """Say that a table with a column per metric is going to be huge, and nearly empty."""
    cells = rows * metrics
    if cells >= _HUGE_CELLS and cells >= _CELLS_PER_VALUE * (values := count_values()):
        warn(
            f"This table of {rows:,} rows and {metrics:,} metrics has {cells:,} cells for only "
            f"{values:,} values, so it will be slow and large. {advice}"
        )
