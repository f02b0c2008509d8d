"""A trial's stamp: text that changes whenever a file that the index depends on does."""

from __future__ import annotations

import os
from collections.abc import Iterable

from skelly.base.files import StrPath
from skelly.base.text import storable
from skelly.folder.kinds import Kind, indexed_kind_of

# Raise it when resumed or reopened trials read differently, so that an index looks at them again.
_READING_RULES = "2"


def stamp_of(trial: StrPath) -> str:
    """List a trial's folder, and return its stamp."""
    found = []
    with os.scandir(trial) as entries:
        for entry in entries:
            if (kind := indexed_kind_of(entry.name)) is Kind.ALERT:  # It never changes.
                found.append((entry.name, 0, 0, 0))
            elif kind.is_indexed:
                try:
                    stat = entry.stat()
                except FileNotFoundError:  # The heartbeat goes when the trial ends.
                    continue
                found.append((entry.name, stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return stamp_from(found)


def stamp_from(indexed_files: Iterable[tuple[str, int, int, int]]) -> str:
    """Return the stamp for these files' names, inodes, sizes and modification times."""
    stamps, journals = [], 0
    for name, inode, size, modified_ns in indexed_files:
        kind = indexed_kind_of(name)
        stamps.append(name if kind is Kind.ALERT else f"{name}:{inode}:{size}:{modified_ns}")
        journals += kind is Kind.JOURNAL
    if journals > 1:
        stamps.append(_READING_RULES)
    return storable(" ".join(sorted(stamps)))
