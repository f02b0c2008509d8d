"""`wandb.Table`: rows that a script adds to, and that become a `skelly.Table` when logged."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from skelly.base.text import brief
from skelly.base.values import MAX_NESTING
from skelly.errors import SkellyError, suggest
from skelly.interop.wandb.media import Image, Media, is_picture, or_left_out
from skelly.tracking.media.value import MediaValue

_DEFAULT_COLUMNS = ("Input", "Output", "Expected")


class Table(Media):
    """Named columns and their rows. Each time that it is logged, all its rows so far are kept.

    A row or column of the wrong length raises, as it does with W&B. Types are not checked.
    """

    MAX_ROWS = MAX_ARTIFACT_ROWS = 200_000  # Scripts read and set these. No row is cut off.

    def __init__(
        self,
        columns: Iterable[Any] | None = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        dtype: Any = None,
        optional: Any = True,
        allow_mixed_types: bool = False,
        log_mode: str | None = None,
    ) -> None:
        given: Any = next((each for each in (dataframe, data, rows) if each is not None), ())
        if hasattr(given, "itertuples"):
            columns, given = given.columns, given.itertuples(index=False, name=None)
        self.columns: list[Any] = list(_DEFAULT_COLUMNS if columns is None else columns)
        self.data: list[list[Any]] = []
        for row in given:
            self.add_data(*(map(row.get, self.columns) if isinstance(row, Mapping) else row))

    def add_data(self, *data: Any) -> None:
        """Add a row."""
        if len(data) != len(self.columns):
            raise ValueError(
                f"The row {brief(data)} does not have one cell for each of the columns "
                f"{brief(self.columns)}. Fill the gaps with None."
            )
        self.data.append(list(data))

    add_row = add_data

    def add_column(self, name: Any, data: Iterable[Any], optional: bool = False) -> None:
        """Add a column, with a cell for each row."""
        cells = list(data)
        if not self.columns:
            self.data = [[] for _ in cells]
        if len(cells) != len(self.data):
            raise ValueError(
                f"The column {name!r} has {len(cells):,} cells for {len(self.data):,} rows. Fill "
                "the gaps with None."
            )
        self.columns.append(name)
        for row, cell in zip(self.data, cells, strict=True):
            row.append(cell)

    def add_computed_columns(self, fn: Callable[[int, dict[Any, Any]], Mapping[Any, Any]]) -> None:
        """Add the columns that `fn` returns for each row's number and cells."""
        added = [fn(at, dict(zip(self.columns, row, strict=True))) for at, row in self.iterrows()]
        for name in dict.fromkeys(name for cells in added for name in cells):
            self.add_column(name, [cells.get(name) for cells in added])

    def get_column(self, name: Any, convert_to: str | None = None) -> Any:
        """Return a column's cells as a list, or with "numpy" as an array."""
        if name not in self.columns:
            hint = suggest(str(name), list(map(str, self.columns)))
            raise ValueError(f"The table has no column {name!r}. {hint}")
        place = self.columns.index(name)
        cells = [row[place] for row in self.data]
        if convert_to != "numpy":
            return cells
        import numpy as np

        return np.array([cell.image if isinstance(cell, Image) else cell for cell in cells])

    def get_index(self) -> list[int]:
        """Return the rows' numbers."""
        return list(range(len(self.data)))

    def get_dataframe(self) -> Any:
        """Return it as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.data, columns=self.columns)

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield each row after its number."""
        return enumerate(self.data)

    def cast(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: columns have no types or keys here."""

    set_pk = set_fk = cast

    def stored(self) -> MediaValue | None:
        """Return a copy of its rows so far."""
        from skelly.tracking.media import table

        with or_left_out("A wandb.Table"):
            rows = [[_cell(cell) for cell in row] for row in self.data]
            return table.Table(rows, _distinct(self.columns))
        return None


def _distinct(columns: list[Any]) -> list[str]:
    """W&B allows a name twice."""
    names: list[str] = []
    for column in columns:
        options = itertools.chain([str(column)], (f"{column}.{n}" for n in itertools.count(1)))
        names.append(next(name for name in options if name not in names))
    return names


def _cell(cell: Any, depth: int = MAX_NESTING) -> Any:
    """What skelly's tables refuse is kept as its text, so that it costs no other cell."""
    from skelly.tracking.media.table import plain_cell

    if cell is None or type(cell) in (str, int, float, bool):
        return cell
    if isinstance(cell, list | tuple) and depth:
        return [_cell(part, depth - 1) for part in cell]
    if isinstance(cell, Mapping) and depth:
        return {key: _cell(part, depth - 1) for key, part in cell.items()}
    if isinstance(cell, Table):
        return _cell([dict(zip(cell.columns, row, strict=False)) for row in cell.data], depth)
    if isinstance(cell, Media) or is_picture(cell):
        return (cell if isinstance(cell, Media) else Image(cell)).stored()
    try:
        return plain_cell(cell, depth)
    except SkellyError:
        return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
