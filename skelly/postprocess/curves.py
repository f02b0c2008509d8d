"""Thinning a curve for a chart."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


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
