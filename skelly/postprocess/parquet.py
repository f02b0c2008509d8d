"""Writing frames as Parquet, which needs one type per column."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow

from skelly import paths
from skelly.errors import SkellyError
from skelly.postprocess.project import Project, df_from_proj
from skelly.values import encode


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
        name: pd.Series([_text(value) for value in column], index=frame.index, dtype=object)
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
    # Trials share their parameters' objects, so there are few to look at.
    distinct = [value for value in {id(v): v for v in column}.values() if not _is_gap(value)]
    if len(set(map(type, distinct))) > 1:
        return False
    try:
        kind = pyarrow.array(distinct).type
    except (pyarrow.ArrowException, OverflowError):
        return False
    return "struct" not in str(kind)


def _is_gap(value: object) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return orjson.dumps(encode(value)).decode()
    return None if value is None else str(value)
