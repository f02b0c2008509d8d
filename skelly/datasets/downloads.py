"""Fetching a data set's files, one process at a time."""

from __future__ import annotations

import contextlib
import http.client
import socket
import tarfile
from collections.abc import Iterator
from pathlib import Path

from skelly.errors import SkellyError

_STALL_S = 30


@contextlib.contextmanager
def downloading(dataroot: Path, problem: str, remedy: str) -> Iterator[None]:
    """Hold the folder's lock, and turn a failure into `problem`, its cause and `remedy`."""
    before = socket.getdefaulttimeout()
    # torchvision sets no timeout, so behind a firewall that drops packets it would hang.
    socket.setdefaulttimeout(before or _STALL_S)
    try:
        dataroot.mkdir(parents=True, exist_ok=True)
        with (dataroot / ".download.lock").open("a") as lock:
            # Windows and some network filesystems have no such locks.
            with contextlib.suppress(ImportError, OSError):
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except (OSError, RuntimeError, EOFError, http.client.HTTPException, tarfile.TarError) as error:
        raise SkellyError(
            f"{problem} and could not be downloaded there: {error}\n"
            f"Put {remedy} in that folder, or give another dataroot. "
            "The data set 'digits' needs no download.",
            kind="external",
        ) from error
    finally:
        socket.setdefaulttimeout(before)
