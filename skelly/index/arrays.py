"""The index's blocks as NumPy arrays. A trial that only logs never imports this."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skelly.base.values import Value
from skelly.index.queries import Reader
from skelly.index.series import FLOATS, JSON, SIZES, Block

# Looking one row up takes as long as reading this many from blocks.
_ROWS_PER_LOOKUP = 400
_LARGE_BLOCK_BYTES = 2**14


def _joined(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join the small blocks that slow logging leaves: each costs NumPy as much as a large one."""
    for _, of_kind in itertools.groupby(blocks, lambda block: block.kind):
        some, size = [], 0
        for block in of_kind:
            some.append(block)
            if (size := size + len(block.data)) >= _LARGE_BLOCK_BYTES:
                yield _as_one(some)
                some, size = [], 0
        if some:
            yield _as_one(some)


def _as_one(blocks: list[Block]) -> Block:
    first, last = blocks[0], blocks[-1]
    if first is last:
        return first
    data = b"".join([block.data for block in blocks])
    if first.kind != JSON and last.rows()[-1] - first.first_row < len(data) // SIZES[first.kind]:
        return Block(first.first_row, first.kind, b"", data)
    return Block(first.first_row, first.kind, b"".join(map(_packed_rows, blocks)), data)


def _packed_rows(block: Block) -> bytes:
    return block.row_numbers or _row_numbers(block).tobytes()


def _row_numbers(block: Block) -> NDArray[np.uint32]:
    """Return the rows that a block has values for."""
    if block.row_numbers:
        return np.frombuffer(block.row_numbers, np.uint32)
    end = block.first_row + len(block.data) // SIZES[block.kind]
    return np.arange(block.first_row, end, dtype=np.uint32)


def _unpacked(block: Block) -> NDArray[Any]:
    """Return a block's values as floats, as integers, or else as objects."""
    if block.kind == JSON:
        return np.array(block.values(), object)
    numbers = np.frombuffer(block.data, block.kind)
    return numbers.astype(np.float64 if block.kind == FLOATS else np.int64, copy=False)


def stretches(reader: Reader, series_id: int) -> Iterator[tuple[NDArray[np.uint32], NDArray[Any]]]:
    """Yield a series' row numbers and values, a stretch of one type at a time."""
    for block in _joined(reader.blocks(series_id)):
        yield _row_numbers(block), _unpacked(block)


def values_between(reader: Reader, series_id: int, rows: range) -> tuple[list[int], list[Value]]:
    """Return those of some rows that have a value in a series, and those values."""
    found: list[int] = []
    values: list[Value] = []
    for block in reader.blocks(series_id, rows[0], rows[-1]):
        held = block.rows()
        part = slice(bisect.bisect_left(held, rows.start), bisect.bisect_left(held, rows.stop))
        found += held[part]
        values += block.values()[part]
    return found, values


def rows_of_any(reader: Reader, series_ids: Iterable[int]) -> NDArray[np.uint32]:
    """Return, ascending, the rows that have a value in any of these series."""
    packed = b"".join(_packed_rows(block) for key in series_ids for block in reader.blocks(key))
    # Far quicker than np.unique on runs that already ascend.
    rows = np.sort(np.frombuffer(packed, np.uint32), kind="stable")
    return np.delete(rows, np.flatnonzero(rows[1:] == rows[:-1]))


def axis_at(
    reader: Reader, trial_id: str, name: str, rows: NDArray[np.uint32]
) -> Iterator[NDArray[Any]]:
    """Yield, in stretches, the `iteration` or `logged_at` of ascending rows, however sparse."""
    if not len(rows) or (series_id := reader.series_id(trial_id, name)) is None:
        return
    first, last = rows.item(0), rows.item(-1)
    if len(rows) * _ROWS_PER_LOOKUP < last - first:
        yield np.array(list(reader.look_up(trial_id, name, rows.tolist())))
        return
    for block in _joined(reader.blocks(series_id, first, last)):
        held = _row_numbers(block)
        wanted = rows[rows.searchsorted(held[0]) : rows.searchsorted(held[-1], "right")]
        values = _unpacked(block)
        yield values if len(wanted) == len(held) else values[wanted - held[0]]


def read_curve(
    reader: Reader, trial_id: str, name: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return a metric's iterations and values, as logged. Text counts as NaN."""
    return read_series(reader, trial_id, name)[1:]


def read_series(
    reader: Reader, trial_id: str, name: str
) -> tuple[NDArray[np.uint32], NDArray[np.int64], NDArray[np.float64]]:
    """Return a metric's row numbers, and then what `read_curve` does."""
    series_id = reader.series_id(trial_id, name)
    if series_id is None:
        return np.zeros(0, np.uint32), np.zeros(0, np.int64), np.zeros(0)
    length = reader.length(series_id)
    rows, x, y = np.empty(length, np.uint32), np.empty(length, np.int64), np.empty(length)
    end = 0
    for block in _joined(reader.blocks(series_id)):
        values = _as_floats(block)
        start, end = end, end + len(values)
        rows[start:end], y[start:end] = _row_numbers(block), values
    end = 0
    for iterations in axis_at(reader, trial_id, "iteration", rows):
        start, end = end, end + len(iterations)
        x[start:end] = iterations
    return rows, x, y


def _as_floats(block: Block) -> NDArray[Any]:
    if block.kind == JSON:
        return np.array([np.nan if isinstance(v, str) else float(v) for v in block.values()])
    return _unpacked(block)
