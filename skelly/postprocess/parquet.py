"""Writing frames as Parquet, which needs one type per column."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow

from skelly import paths
from skelly.errors import SkellyError
from skelly.postprocess.columns import Piece, assembled
from skelly.postprocess.project import Project, df_from_proj
from skelly.values import encode

_ROWS_AT_ONCE = 2**14


def save_project(project: Project) -> Path:
    """Write the `df_from_proj` frame to `project.parquet`, atomically."""
    path = project.path / paths.SAVED_FRAME
    write_parquet(df_from_proj(project), path)
    return path


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame atomically."""
    try:
        with paths.replacing(path) as draft, open(draft, "wb") as file:
            with_one_type_per_column(frame).to_parquet(file, index=False)
    except OSError as error:
        raise SkellyError(f"Cannot write {path}: {error.strerror or error}.") from None


def with_one_type_per_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn each column of mixed types or very wide integers into text."""
    texts = {
        name: _as_text(column)
        for name, column in frame.items()
        if column.dtype == object and not _has_one_type(column)
    }
    return pd.DataFrame({name: texts.get(name, frame[name]) for name in frame}, copy=False)


def arrow_array(values: list[Any], kind: Any) -> Any:
    """Convert plain values to a column's type. None is null, NaN stays NaN, and times are ISO."""
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.array(values, pyarrow.string()).cast(kind)
    is_text = pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind)
    return pyarrow.array(list(map(_text, values)) if is_text else values, kind)


def _has_one_type(column: pd.Series[Any]) -> bool:
    values = column.to_numpy()
    types = set(map(type, values)) - {type(None)}
    if float in types and not any(type(value) is float and value == value for value in values):
        types.remove(float)  # NaN is a gap too.
    if len(types) > 1:
        return False
    if types == {str}:
        return True
    if types & {list, dict}:  # Trials share their parameters' objects, so there are few.
        values = np.fromiter({id(value): value for value in values}.values(), object)
    try:
        kind = pyarrow.array(values, from_pandas=True).type
    except (pyarrow.ArrowException, OverflowError):
        return False
    return "struct" not in str(kind)


def _as_text(column: pd.Series[Any]) -> pd.Series[Any]:
    """Convert a stretch at a time, as Python's strings are several times the size of Arrow's."""
    values = column.to_numpy()

    def pieces() -> Iterator[Piece]:
        for start in range(0, len(values), _ROWS_AT_ONCE):
            some = values[start : start + _ROWS_AT_ONCE]
            places = np.flatnonzero([value is not None for value in some])
            texts = {key: _text(value) for key, value in {id(v): v for v in some}.items()}
            if len(places):
                yield start + places, np.array([texts[id(v)] for v in some[places]], object)

    return pd.Series(assembled(pieces, len(values))).set_axis(column.index)


def _text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return orjson.dumps(encode(value)).decode()
    return None if value is None else str(value)
