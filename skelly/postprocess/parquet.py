"""Writing frames as Parquet, which needs one type per column."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow
import pyarrow.parquet
from numpy.typing import NDArray

from skelly.base import files
from skelly.base.values import encode
from skelly.errors import SkellyError
from skelly.folder.names import SAVED_FRAME
from skelly.postprocess.project import Project, df_from_proj

_ROWS_PER_GROUP = 2**16


def save_project(project: Project) -> Path:
    """Write the `df_from_proj` frame to `project.parquet`, atomically."""
    path = project.path / SAVED_FRAME
    write_parquet(df_from_proj(project), path)
    return path


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame atomically."""
    try:
        with files.replacing(path) as draft, open(draft, "wb") as file:
            tables = _row_groups(frame)
            first = next(tables)
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for table in itertools.chain([first], tables):
                    writer.write_table(table)
    except OSError as error:
        raise SkellyError(f"Cannot write {path}: {error.strerror or error}.") from None


def _row_groups(frame: pd.DataFrame) -> Iterator[Any]:
    """Convert a stretch at a time, so that memory never holds the frame twice."""
    types = _object_types(frame)
    schema = pyarrow.schema(
        field.with_type(_or_text(types[field.name])) if field.name in types else field
        for field in pyarrow.Schema.from_pandas(frame.iloc[:0], preserve_index=False)
    )
    for start in range(0, max(len(frame), 1), _ROWS_PER_GROUP):
        rows = _mixed_as_text(frame.iloc[start : start + _ROWS_PER_GROUP], types)
        yield pyarrow.Table.from_pandas(rows, schema, preserve_index=False, nthreads=1)


def with_one_type_per_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn each column of mixed types or very wide integers into text."""
    return _mixed_as_text(frame, _object_types(frame))


def arrow_array(values: list[Any], kind: Any) -> Any:
    """Convert plain values to a column's type. None is null, NaN stays NaN, and times are ISO."""
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.array(values, pyarrow.string()).cast(kind)
    is_text = pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind)
    return pyarrow.array(list(map(_text, values)) if is_text else values, kind)


def _object_types(frame: pd.DataFrame) -> dict[Any, Any]:
    """Return the Arrow type of each column of objects, or None if it has no one type."""
    return {name: _one_type(c.to_numpy()) for name, c in frame.items() if c.dtype == object}


def _one_type(values: NDArray[np.object_]) -> Any:
    types = set(map(type, values)) - {type(None)}
    if float in types and not any(type(value) is float and value == value for value in values):
        types.remove(float)  # NaN is a gap too.
    if len(types) > 1:
        return None
    if types == {str}:
        return pyarrow.string()
    if types & {list, dict}:  # Trials share their parameters' objects, so there are few.
        values = np.fromiter(dict(zip(map(id, values), values, strict=True)).values(), object)
    try:
        kind = pyarrow.array(values, from_pandas=True).type
    except (pyarrow.ArrowException, OverflowError):
        return None
    return None if "struct" in str(kind) else kind


def _or_text(kind: Any) -> Any:
    return pyarrow.string() if kind is None else kind


def _mixed_as_text(frame: pd.DataFrame, types: dict[Any, Any]) -> pd.DataFrame:
    converted = frame.copy(deep=False)
    for name, kind in types.items():
        if kind is None:
            texts = list(map(_text, frame[name].to_numpy()))
            converted[name] = pd.Series(texts, index=frame.index, dtype=object)
    return converted


def _text(value: object) -> str | None:
    if isinstance(value, (list, dict)):
        return orjson.dumps(encode(value)).decode()
    return None if value is None else str(value)
