"""Knowing that a file or folder is as it was, without reading it again.

Two things can hide a change. A filesystem's clock ticks, so a second change within one tick leaves
the times alone. And a network filesystem answers from a cache, for up to a minute on NFS.
"""

from __future__ import annotations

import functools
import os
import struct
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

_SECOND_NS = 10**9
_FINE_TICK_S = 0.025  # Linux ticks every 10 ms at most, and Windows every 16.
_COARSE_TICK_S = 2.0  # FAT's. Lustre and others keep whole seconds.
_CLOCK_SKEW_S = 120.0

_AT_FDCWD, _AT_STATX_FORCE_SYNC = -100, 0x2000
_STATX_TIMES_INODE_AND_SIZE = 0x40 | 0x80 | 0x100 | 0x200
_STATX = struct.Struct("=32xQQ48xqI4xqI4x128x")  # The same on every architecture.


class FileState(NamedTuple):
    """What changes when a file's contents or a folder's names do.

    Attributes:
        changed_ns: The inode's change time, which no program can set back, as rsync sets the other.
    """

    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @property
    def tick_s(self) -> float:
        """How long after this state was reached another change might leave it the same."""
        return _FINE_TICK_S if self.changed_ns % _SECOND_NS else _COARSE_TICK_S

    def is_settled(self, first_seen_at: float) -> bool:
        """Say whether any change from now on must show, given the Unix time it was first seen at.

        The file's own times come from a server's clock, so they say so only once they are old.
        """
        now, latest_s = time.time(), max(self.modified_ns, self.changed_ns) / _SECOND_NS
        return now - first_seen_at >= self.tick_s or now - latest_s > _CLOCK_SKEW_S


def state_of(path: str | os.PathLike[str]) -> FileState:
    """Follow links, in one system call. Where `is_fresh()`, a network's server is asked."""
    if (statx := _statx()) and (state := statx(os.fsencode(path))):
        return state
    status = os.stat(path)  # It raises the right error, too.
    return FileState(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_fresh() -> bool:
    """Say whether `state_of` can get past a network filesystem's cache on this system."""
    return _statx() is not None


@functools.cache
def _statx() -> Callable[[bytes], FileState | None] | None:
    """Return Linux's `statx`, which `os` lacks before Python 3.15, if this process may use it."""
    if sys.platform != "linux":
        return None
    try:
        import ctypes

        function = ctypes.CDLL(None).statx
    except (ImportError, AttributeError, OSError):
        return None
    answer_type = ctypes.c_char * _STATX.size

    def statx(path: bytes) -> FileState | None:
        answer = answer_type()
        if function(_AT_FDCWD, path, _AT_STATX_FORCE_SYNC, _STATX_TIMES_INODE_AND_SIZE, answer):
            return None
        inode, size, changed_s, changed_ns, modified_s, modified_ns = _STATX.unpack(answer)
        modified_ns += modified_s * _SECOND_NS
        return FileState(inode, size, modified_ns, changed_s * _SECOND_NS + changed_ns)

    return statx if statx(b"/") else None
