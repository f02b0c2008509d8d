"""Writing a table as Parquet, which needs one type per column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd
import pyarrow
import pyarrow.parquet
from numpy.typing import NDArray

from skelly.base import files
from skelly.base.values import encode
from skelly.errors import SkellyError
from skelly.index.index import Index
from skelly.postprocess.tables.frames import metrics_frame
from skelly.postprocess.view import View

_ROWS_PER_GROUP = 2**16


def save_project(project: files.StrPath) -> Path:
    """Write the `df_from_proj` frame to `project.parquet`, atomically."""
    index = Index(project)
    path = index.project.saved_frame
    frame = View.read(index, lambda view: metrics_frame(view, None, with_params=True))
    # A stretch at a time, so that memory never holds the frame twice.
    starts = range(0, len(frame), _ROWS_PER_GROUP)
    batches = (dict(frame.iloc[start : start + _ROWS_PER_GROUP].items()) for start in starts)
    try:
        with files.replacing(path) as draft, open(draft, "wb") as file:
            write_parquet(file, dict(frame.items()), batches)
    except OSError as error:
        raise SkellyError(f"Cannot write {path}: {error.strerror or error}.", kind="io") from None
    return path


def write_parquet(
    file: IO[bytes], samples: Mapping[Any, pd.Series[Any]], batches: Iterable[Mapping[Any, Any]]
) -> None:
    """Write a row group per batch. A column of mixed types or very wide integers becomes text.

    Args:
        samples: Each column, or as much of it as shows its type.
        batches: Each column's values. In a Series NaN is a gap, as it is in any frame. In a list
            only None is, and times are ISO 8601.
    """
    types = {name: _one_type(s.to_numpy()) for name, s in samples.items() if s.dtype == object}
    mixed = {name for name, kind in types.items() if kind is None}
    types |= dict.fromkeys(mixed, pyarrow.string())
    schema = _schema(pd.DataFrame({name: s.iloc[:0] for name, s in samples.items()}), types)

    def array(values: Any, field: Any) -> Any:
        if pyarrow.types.is_timestamp(field.type):
            return pyarrow.array(values).cast(field.type)
        return pyarrow.array(map(_text, values) if field.name in mixed else values, field.type)

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            arrays = [array(batch[field.name], field) for field in schema]
            writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _schema(empty: pd.DataFrame, types: dict[str, Any]) -> Any:
    """Return a frame's schema with these types in it, and the notes by which pandas reads it."""
    fields = pyarrow.Schema.from_pandas(empty, preserve_index=False)
    typed = pyarrow.schema(field.with_type(types.get(field.name, field.type)) for field in fields)
    return pyarrow.Table.from_pandas(empty, typed, preserve_index=False, nthreads=1).schema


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


def _text(value: object) -> str | None:
    if isinstance(value, (list, dict)):
        return orjson.dumps(encode(value)).decode()
    return None if value is None else str(value)
