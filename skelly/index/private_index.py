"""Where a reader keeps its own index of a project whose database it cannot use."""

from __future__ import annotations

from pathlib import Path

from skelly.base.cache import cache_folder, name_for
from skelly.index.database import REVISION


def private_index_path(project: Path) -> Path:
    """Return a file on a local disk, named after the project's path. It can be deleted any time."""
    return cache_folder() / f"{name_for(project)}-{REVISION}.db"
