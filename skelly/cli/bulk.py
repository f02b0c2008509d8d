"""Going through every trial of a large project once, as a report or a listing does."""

from __future__ import annotations

import contextlib
import gc
import math
from collections.abc import Iterator

from skelly.index.index import Index

_OBJECTS_PER_COLLECTION = 500_000


@contextlib.contextmanager
def one_pass(index: Index) -> Iterator[None]:
    """Look for changed trials only once, and for garbage seldom.

    Nearly all that is read stays in use to the end, so at its usual pace Python's collector takes
    a sixth of the time and finds nothing.
    """
    max_age_s, thresholds = index.max_age_s, gc.get_threshold()
    index.max_age_s = math.inf
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        index.max_age_s = max_age_s
        gc.set_threshold(*thresholds)
