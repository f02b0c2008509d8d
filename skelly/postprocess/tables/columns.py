"""Giving a column the most usable type that changes no value, without a spare copy of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray

from skelly.base.values import INT64

# Some of a column's values, after their places in it. The places ascend from piece to piece.
Piece = tuple[slice | NDArray[Any], NDArray[Any]]
_Type = Literal["float64", "int64", "bool", "text", "object"]

_EXACT_IN_A_FLOAT = 2**53


def exact_array(values: Sequence[Any]) -> Any:
    """Return the array for plain values, where None marks a gap."""
    kind = _type_of(values)
    if kind == "text":
        return pd.Series(values).array
    if kind == "object":
        return _objects(np.fromiter(values, object, len(values)))
    if kind != "float64" and None in values:
        return pd.array(values, dtype="Int64" if kind == "int64" else "boolean")
    return np.array(values, kind)


def repeated(values: Sequence[Any], counts: Sequence[int]) -> Any:
    """Return the array of `values`, with each as many times as its count."""
    kind = _type_of(values)
    if kind == "text":
        return _repeated_text(values, counts)
    if kind == "object":
        return _objects(np.fromiter(values, object, len(values)).repeat(counts))
    return exact_array(values).repeat(counts)


def assembled(pieces: Callable[[], Iterable[Piece]], length: int, kind: _Type | None = None) -> Any:
    """Return the array that `pieces` fill. They are asked for again if one needs a wider type."""
    column = None
    for places, values in pieces():
        own = _type_of_piece(values)
        kind = kind or own
        if own != kind and (wider := _holding_both(kind, own, values)) != kind:
            del column
            return assembled(pieces, length, wider)
        column = column or (_TextBuilder(length) if kind == "text" else _ArrayBuilder(kind, length))
        column.put(places, values)
    return column.finish() if column else np.full(length, np.nan)


def sample_of(values: list[Any]) -> list[Any]:
    """Return a few values that need the same type of column as all of them."""
    types = set(map(type, values))
    sample = [kind() for kind in types - {int, list, dict}]
    if int in types:
        integers = [value for value in values if type(value) is int]
        sample += [min(integers), max(integers)]
    if types & {list, dict}:
        sample += {id(v): v for v in values if isinstance(v, list | dict)}.values()
    return sample


def _type_of(values: Sequence[Any]) -> _Type:
    types = set(map(type, values)) - {type(None)}
    integers = [value for value in values if type(value) is int] if int in types else [0]
    low, high = min(integers), max(integers)
    if types == {int} and low in INT64 and high in INT64:
        return "int64"
    if float in types and types <= {float, int} and max(-low, high) <= _EXACT_IN_A_FLOAT:
        return "float64"
    return "bool" if types == {bool} else "text" if types == {str} else "object"


def _type_of_piece(values: NDArray[Any]) -> _Type:
    code = values.dtype.kind
    return "float64" if code == "f" else "int64" if code == "i" else _type_of(values.tolist())


def _holding_both(kind: _Type, own: _Type, values: NDArray[Any]) -> _Type:
    if {kind, own} != {"float64", "int64"}:
        return "object"
    is_exact = own == "float64" or max(-int(values.min()), int(values.max())) <= _EXACT_IN_A_FLOAT
    return "float64" if is_exact else "object"


class _ArrayBuilder:
    def __init__(self, kind: _Type, length: int) -> None:
        self._values = np.empty(length, kind)
        self._values.fill(np.nan if kind == "float64" else None if kind == "object" else 0)
        self._missing = np.ones(length, bool) if kind in ("int64", "bool") else None

    def put(self, places: slice | NDArray[Any], values: NDArray[Any]) -> None:
        self._values[places] = values
        if self._missing is not None:
            self._missing[places] = False

    def finish(self) -> Any:
        if self._missing is None or not self._missing.any():
            return _objects(self._values) if self._values.dtype == object else self._values
        masked = pd.arrays.BooleanArray if self._values.dtype == bool else pd.arrays.IntegerArray
        return masked(self._values, self._missing)


class _TextBuilder:
    """Text kept as Arrow keeps it, since a Python string for each row is several times larger."""

    def __init__(self, length: int) -> None:
        self._data = bytearray()
        self._sizes = np.zeros(length + 1, np.int64)
        self._present = np.zeros(length, bool)

    def put(self, places: slice | NDArray[Any], values: NDArray[Any]) -> None:
        encoded = list(map(str.encode, values))
        self._data += b"".join(encoded)
        self._sizes[1:][places] = list(map(len, encoded))
        self._present[places] = True

    def finish(self) -> Any:
        return _text(self._data, self._sizes, self._present)


def _repeated_text(texts: Sequence[str | None], counts: Sequence[int]) -> Any:
    encoded = [(text or "").encode() for text in texts]
    sizes = np.array([0, *map(len, encoded)], np.int64).repeat([1, *counts])
    data = np.empty(sizes.sum(), np.uint8)
    end = 0
    for text, count in zip(encoded, counts, strict=True):
        start, end = end, end + len(text) * count
        data[start:end].reshape(count, len(text))[:] = np.frombuffer(text, np.uint8)
    return _text(data, sizes, np.array([text is not None for text in texts], bool).repeat(counts))


def _text(data: Any, sizes: NDArray[np.int64], present: NDArray[np.bool_]) -> Any:
    """Return pandas' default array for text, from UTF-8 end to end and a 0 before the sizes."""
    offsets = np.cumsum(sizes, out=sizes)
    validity = None if present.all() else np.packbits(present, bitorder="little")
    buffers = [
        None if each is None else pyarrow.py_buffer(each) for each in (validity, offsets, data)
    ]
    array = pyarrow.Array.from_buffers(pyarrow.large_string(), len(present), buffers)
    default = pd.api.types.pandas_dtype("str")
    if isinstance(default, pd.StringDtype):
        return pd.array(array, dtype=default)
    return _objects(array.to_pandas().to_numpy(copy=True))  # Before pandas 3.


def _objects(values: NDArray[np.object_]) -> pd.Series[Any]:
    # In a Series, pandas leaves objects alone rather than infer another type.
    return pd.Series(values, dtype=object, copy=False)
