"""Noticing a database of an earlier release, without loading Alembic for any other."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from skelly.index import database

_T = TypeVar("_T")


def upgrading(
    path: Path,
    work: Callable[[], _T],
    importing: contextlib.AbstractContextManager[object] | None = None,
) -> _T:
    """Do some work, first migrating the database if its age stops that.

    Args:
        importing: Held while Alembic loads, by a thread whose process may fork.
    """
    try:
        return work()
    except database.OtherRevision as error:
        if not database.is_older(error.revision):
            raise
    with importing or contextlib.nullcontext():
        from skelly.index.migration import upgrade

    upgrade(path)
    return work()
