"""What a module's file held when Python read it. People edit their code while it runs."""

from __future__ import annotations

import importlib.util
import struct
import time
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NamedTuple

from skelly.folder import liveness

# Among the module's own names, so that it goes when IPython or pdb runs a script afresh.
_KEY = "__skelly_source__"
# A process's start is known to a clock tick, and Python needs longer to reach a script.
_SLACK_S = 0.03


class Loaded(NamedTuple):
    """A file's bytes.

    Attributes:
        is_sure: Whether they are known to be what the process runs.
        spec: The module's, which a reload replaces.
    """

    content: bytes
    is_sure: bool = True
    spec: object = None


def recall(names: dict[str, Any]) -> Loaded | None:
    """Return what was noted of a module, given its names, unless it has been loaded again."""
    found: Loaded | None = names.get(_KEY)
    return found if found and found.spec is names.get("__spec__") else None


def note(names: dict[str, Any], content: bytes, *, is_sure: bool = True) -> Loaded:
    """Remember a module's bytes for the later trials of this process."""
    found = names[_KEY] = Loaded(content, is_sure, names.get("__spec__"))
    return found


def read(path: str, names: dict[str, Any] | None) -> Loaded:
    """Return a file's bytes, or those that its module was loaded from, if it has been."""
    if names is None:
        return Loaded(Path(path).read_bytes())
    return recall(names) or note(names, Path(path).read_bytes(), is_sure=_is_current(path, names))


def _is_current(path: str, names: dict[str, Any]) -> bool:
    # Whatever else runs a file, as runpy and notebooks do, may have read it at any time.
    if not isinstance(names.get("__loader__"), SourceFileLoader):
        return True
    status = Path(path).stat()
    # A time in the future comes from another machine's clock, as in an unpacked archive.
    if not liveness.started_at() + _SLACK_S < status.st_mtime <= time.time():
        return True
    try:  # The bytecode's header has the time and size of the source that was last imported.
        with open(importlib.util.cache_from_source(path), "rb") as file:
            return file.read(16)[8:] == struct.pack("<II", int(status.st_mtime), status.st_size)
    except (OSError, NotImplementedError, struct.error):
        return False
