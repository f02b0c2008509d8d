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
    """Write a frame atomically. A column of mixed types or very wide integers becomes text."""
    texts = {
        name: pd.Series([_text(value) for value in column], index=frame.index, dtype=object)
        for name, column in frame.items()
        if column.dtype == object and not _has_one_type(column)
    }
    storable = pd.DataFrame({name: texts.get(name, frame[name]) for name in frame}, copy=False)
    try:
        with paths.replacing(path) as draft, open(draft, "wb") as file:
            storable.to_parquet(file, index=False)
    except OSError as error:
        raise SkellyError(f"Cannot write {path}: {error.strerror or error}.") from None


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
