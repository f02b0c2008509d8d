"""Where a reader keeps its own index of a project whose database it cannot use."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from skelly.base import files, settings
from skelly.base.mounts import is_network_mount
from skelly.index.database import REVISION


def private_index_path(project: Path) -> Path:
    """Return a file on a local disk, named after the project's path. It can be deleted any time."""
    import hashlib

    name = hashlib.sha256(os.fsencode(os.path.realpath(project))).hexdigest()[:24]
    return cache_folder() / f"{name}-{REVISION}.db"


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
