"""Long lists, a page at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from skelly.dashboard.query import Query

_T = TypeVar("_T")


def page_of(items: Sequence[_T], query: Query, size: int) -> list[_T]:
    """Return the page that is asked for, or the last if the list has shrunk."""
    start = max(0, min(query.get("page", int) or 0, (len(items) - 1) // size)) * size
    return list(items[start : start + size])
