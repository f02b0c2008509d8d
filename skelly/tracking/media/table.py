"""`skelly.Table`."""

from __future__ import annotations

import datetime
import enum
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skelly.base.text import brief, storable
from skelly.base.values import MAX_INTEGER_BITS, MAX_NESTING, check_whole, is_real, unwrapped
from skelly.errors import SkellyError, suggest
from skelly.folder import media
from skelly.tracking.media.value import Encoded, Keep, MediaValue

_EXAMPLE = "For example: skelly.Table([['a', 1], ['b', 2]], columns=['prompt', 'reward'])."
# The only key of a dict that readers would take for something other than a dict.
_MARKERS = ({"$float"}, {"$int"}, {media.CELL})

_Rows = list[Sequence[Any]]


class Table(MediaValue):
    """A table to log: `skelly.metric(rollouts=skelly.Table(rows))`.

    Args:
        data: A DataFrame, a list of dicts, a dict of columns, or a list of lists. A cell is a
            number, text, None, a date, any media but a table, or a list or dict of those. It is
            copied at once.
        columns: The names of a list's columns. Of data with names, those to keep, in order.
    """

    kind = "table"

    def __init__(self, data: Any, columns: Iterable[str] | None = None) -> None:
        if isinstance(columns, str | bytes) or not isinstance(columns, Iterable | None):
            raise SkellyError(f"columns must be a list of names, not {brief(columns)}. {_EXAMPLE}")
        wanted = None if columns is None else _checked_names(columns)
        names, rows = _read(data)
        if names is None:
            names = wanted or [str(at) for at in range(len(rows[0]) if rows else 0)]
        elif wanted is not None:
            names, rows = wanted, _chosen(names, rows, wanted)
        self._columns = names
        self._rows = [_plain_row(number, row, names) for number, row in enumerate(rows)]

    def item(self, keep: Keep) -> media.Item:
        """Keep it as JSON Lines, after the files of its cells."""
        rows = [[_stored(cell, keep) for cell in row] for row in self._rows]
        file = Encoded(media.table_bytes(self._columns, rows), media.TABLE_SUFFIX)
        return self._file_item(keep, file, columns=self._columns, rows=len(rows))


def _checked_names(given: Iterable[Any]) -> list[str]:
    parts = (name if isinstance(name, tuple) else (name,) for name in given)  # A MultiIndex.
    names = [storable(".".join(filter(None, map(str, each)))) for each in parts]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise SkellyError(
            f"A table has the column {twice[0]!r} twice. Rename one.", kind="conflict"
        )
    return names


def _read(data: Any) -> tuple[list[str] | None, _Rows]:
    """Return the data's own names of its columns, if it has any, and its rows."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        return _read_frame(pandas.DataFrame(data))
    if hasattr(data, "__arrow_c_stream__"):  # Polars and Arrow.
        import pyarrow

        arrow = pyarrow.table(data)
        cells = (column.to_pylist() for column in arrow.columns)
        return _checked_names(arrow.column_names), list(zip(*cells, strict=True))
    if isinstance(data, Mapping):
        return _read_columns(data)
    rows = _as_list(data, "A table is a DataFrame, a list of dicts or of lists, or a dict of lists")
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return _checked_names(keys), [[row.get(key) for key in keys] for row in rows]
    return None, [_as_list(row, "A table's rows are all lists or all dicts") for row in rows]


def _read_frame(frame: Any) -> tuple[list[str], _Rows]:
    """An index is kept as columns, unless it only numbers the rows or repeats a column."""
    index = frame.index
    is_numbering = index.names == [None] and (index.dtype.kind in "iu" or index.empty)
    if not is_numbering and not all(name in frame.columns for name in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return _checked_names(frame.columns), list(frame.itertuples(index=False, name=None))


def _read_columns(data: Mapping[Any, Any]) -> tuple[list[str], _Rows]:
    columns = {key: _as_list(data[key], f"A table's column {key!r} must be a list") for key in data}
    lengths = {len(cells): key for key, cells in columns.items()}
    if len(lengths) > 1:
        told = ", ".join(f"{key!r} has {length:,}" for length, key in lengths.items())
        raise SkellyError(f"A table's columns differ in length: {told}. Fill the gaps with None.")
    return _checked_names(columns), list(zip(*columns.values(), strict=True))


def _as_list(data: Any, wanted: str) -> list[Any]:
    check_whole(data)
    if not isinstance(data, str | bytes | Mapping):
        try:
            cells = iter(data.tolist() if hasattr(data, "detach") else data)
        except TypeError:
            pass
        else:
            # A generator may yield one dict again and again.
            return [dict(cell) if type(cell) is dict else cell for cell in cells]
    raise SkellyError(f"{wanted}, not {brief(data)}. {_EXAMPLE}")


def _chosen(names: list[str], rows: _Rows, wanted: list[str]) -> _Rows:
    for name in wanted:
        if name not in names:
            raise SkellyError(
                f"The table has no column {name!r}. {suggest(name, names)}", kind="unknown_name"
            )
    places = [names.index(name) for name in wanted]
    return [[row[place] for place in places] for row in rows]


def _plain_row(number: int, row: Sequence[Any], names: list[str]) -> list[Any]:
    if len(row) != len(names):
        raise SkellyError(
            f"Row {number} of a table, {brief(row)}, does not have one cell for each of the "
            f"columns {brief(names)}. Fill the gaps with None."
        )
    cells = []
    for name, cell in zip(names, row, strict=True):
        try:
            cells.append(plain_cell(cell, MAX_NESTING))
        except SkellyError as error:
            raise SkellyError(
                f"Row {number} of a table, column {name!r}: {error}", kind=error.kind
            ) from None
    return cells


def plain_cell(cell: Any, depth: int) -> Any:
    """Copy a cell as what JSON can hold, or media."""
    if cell is None or type(cell) in (float, bool):
        return cell
    if depth < 0:
        raise SkellyError("it is nested too deeply, or contains itself.", kind="too_large")
    if isinstance(cell, enum.Enum):
        return storable(cell.name or str(cell))
    if isinstance(cell, str):
        return storable(cell)
    if isinstance(cell, int):
        return int(cell) if cell.bit_length() <= MAX_INTEGER_BITS else hex(cell)
    if isinstance(cell, MediaValue) and not isinstance(cell, Table):
        return cell
    if isinstance(cell, Mapping):
        plain = {storable(str(key)): plain_cell(part, depth - 1) for key, part in cell.items()}
        return json.dumps(plain, default=repr) if set(plain) in _MARKERS else plain
    if isinstance(cell, list | tuple):
        return [plain_cell(part, depth - 1) for part in cell]
    return _plain_object(cell, depth)


def _plain_object(cell: Any, depth: int) -> Any:
    check_whole(cell)
    if hasattr(cell, "tolist") and len(getattr(cell, "shape", ())) > 0:
        is_time = getattr(getattr(cell, "dtype", None), "kind", None) in ("m", "M")
        return plain_cell(list(cell) if is_time else cell.tolist(), depth - 1)
    cell = unwrapped(cell)
    if cell is None or isinstance(cell, bool | int | str):
        return plain_cell(cell, depth)
    if is_real(cell):
        return float(cell)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    is_numpy_time = getattr(getattr(cell, "dtype", None), "kind", None) in ("m", "M")
    is_pandas_scalar = type(cell).__name__ in ("Interval", "Period")
    if is_numpy_time or is_pandas_scalar or isinstance(cell, datetime.timedelta | os.PathLike):
        return storable(str(cell))
    raise SkellyError(
        f"a cell cannot hold the {type(cell).__name__} {brief(cell)}. Give its str(), or wrap a "
        "picture in skelly.Image."
    )


def _stored(cell: Any, keep: Keep) -> Any:
    if isinstance(cell, MediaValue):
        return media.cell(cell.item(keep))
    if type(cell) is list:
        return [_stored(part, keep) for part in cell]
    if type(cell) is dict:
        return {key: _stored(part, keep) for key, part in cell.items()}
    return cell
