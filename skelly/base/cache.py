"""Where this user keeps, on this machine, what can be worked out again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from skelly.base import files, settings
from skelly.base.mounts import is_network_mount


def name_for(path: files.StrPath) -> str:
    """Return a name for what is kept about a file or folder, whichever links lead to it."""
    import hashlib

    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:24]


def cache_folder() -> Path:
    """Return this user's folder, on a local disk, for what can be worked out again."""
    for folder in _candidates():
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # In a shared temporary folder, someone else may have taken the name.
            owned = not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid()
            if owned and os.access(folder, os.W_OK):
                return folder
    raise OSError("no cache folder is writable")


def _candidates() -> Iterator[Path]:
    if chosen := settings.cache_dir():
        yield files.absolute(chosen)
    cache = files.absolute(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    if not is_network_mount(cache):  # On a cluster, the home folder is shared too.
        yield cache / "skelly"
    import tempfile

    yield Path(tempfile.gettempdir(), f"skelly-{os.getuid() if hasattr(os, 'getuid') else 'cache'}")
