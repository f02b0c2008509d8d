"""One metric of one trial as arrays, and thinning it for a chart."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from skelly.store.queries import Reader
from skelly.store.series import JSON, Block


def read_curve(
    reader: Reader, trial_id: str, name: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return a metric's iterations and values, as logged. Text counts as NaN."""
    ids = reader.series_ids(trial_id)
    if name not in ids:
        return np.zeros(0, np.int64), np.zeros(0)
    blocks = list(reader.blocks(ids[name]))
    rows = np.frombuffer(b"".join(block.row_numbers for block in blocks), np.uint32)
    every = np.frombuffer(b"".join(b.data for b in reader.blocks(ids["iteration"])), np.int64)
    return every[rows], np.concatenate([_as_floats(block) for block in blocks])


def _as_floats(block: Block) -> NDArray[np.float64]:
    if block.kind == JSON:
        return np.array([np.nan if isinstance(v, str) else float(v) for v in block.values()])
    return np.frombuffer(block.data, block.kind).astype(np.float64, copy=False)


def thin(values: NDArray[np.float64], points: int) -> NDArray[np.intp]:
    """Return about `points` ascending indices: both ends, and each bucket's lowest and highest.

    So a spike survives however far a curve is thinned, and so does a bucket with no finite value.
    """
    count = len(values)
    if count <= points:
        return np.arange(count)
    size = -(-count // max(1, (points - 2) // 2))
    buckets = np.pad(values, (0, -count % size), mode="edge").reshape(-1, size)
    finite = np.isfinite(buckets)
    starts = np.arange(len(buckets)) * size
    lowest = starts + np.where(finite, buckets, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, buckets, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, count - 1], lowest, highest]))
