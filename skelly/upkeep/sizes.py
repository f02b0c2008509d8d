"""What deleting would free."""

from __future__ import annotations

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path


def stats_under(path: Path) -> Iterator[os.stat_result]:
    """Yield the status of a path and of everything below it, following no link."""
    with contextlib.suppress(OSError):  # What has gone, or cannot be listed, frees nothing.
        status = path.lstat()
        yield status
        if stat.S_ISDIR(status.st_mode):
            for child in path.iterdir():
                yield from stats_under(child)


def freed_bytes(doomed: Iterable[Path]) -> int:
    """Add up file sizes. Hard links count once, and only if none of them would remain."""
    seen: Counter[tuple[int, int]] = Counter()
    total = 0
    for path in set(doomed):
        for status in stats_under(path):
            file = status.st_dev, status.st_ino
            seen[file] += 1
            if stat.S_ISREG(status.st_mode) and seen[file] == status.st_nlink:
                total += status.st_size
    return total
