"""Keeping other threads and processes from changing the files in a folder."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_IS_WINDOWS = os.name == "nt"
_HAS_FLOCK = importlib.util.find_spec("fcntl") is not None


class _Held(threading.local):
    def __init__(self) -> None:
        self.folders: set[Path] = set()


_held = _Held()
_among_threads: dict[str, threading.Lock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_among_threads.clear)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder for the block. Re-entrant, because a signal handler may interrupt a holder.

    On a filesystem without locks only threads are kept out. Each file is replaced atomically, so
    a race between processes can then only lose an update.
    """
    if folder in _held.folders:
        yield
        return
    _held.folders.add(folder)
    try:
        among_processes = _file_beside(folder) if _IS_WINDOWS else _folder_itself(folder)
        with _among_threads.setdefault(str(folder), threading.Lock()), among_processes:
            yield
    finally:
        _held.folders.discard(folder)


def is_held(folder: Path) -> bool:
    """Say whether the calling thread holds a folder, as the code under a signal handler may."""
    return folder in _held.folders


@contextlib.contextmanager
def _file_beside(folder: Path) -> Iterator[None]:
    """Windows cannot lock a folder, nor rename one in which a file is open."""
    import filelock

    folder.stat()  # Or the library would make the parents of a folder that is gone.
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(folder.with_name(f".{folder.name}.lock")))
        yield


@contextlib.contextmanager
def _folder_itself(folder: Path) -> Iterator[None]:
    if not _HAS_FLOCK:
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # Closing alone would leave the lock with any child forked meanwhile.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
