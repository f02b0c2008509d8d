"""A cache of what was asked for last, such as thinned curves and logged tables."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_T = TypeVar("_T")


class RecentCache(Generic[_T]):
    """Forgets what was used longest ago, once the sizes add up to more than `limit`."""

    def __init__(self, limit: int, size_of: Callable[[_T], int]) -> None:
        self._room, self._size_of = limit, size_of
        self._kept: OrderedDict[Hashable, _T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable | None, make: Callable[[], _T]) -> _T:
        """Return what is kept under a key, or else make it. Nothing is kept under None."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        value = make()
        with self._lock:
            if key is not None and key not in self._kept:
                self._kept[key] = value
                self._room -= self._size_of(value)
                while self._room < 0:
                    self._room += self._size_of(self._kept.popitem(last=False)[1])
        return value
