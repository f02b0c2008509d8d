"""Sorting the imported modules into installed packages, with their versions, and the user's own.

`importlib.metadata` would take longer to import than a short trial takes to run.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import skelly
from skelly.tracking.runtime import package_versions, settled_modules

_SITE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_NOT_THE_USERS = tuple(
    {
        os.path.join(resolve(folder), "")
        for resolve in (os.path.abspath, os.path.realpath)
        for folder in (
            os.path.dirname(os.__file__),
            os.path.dirname(skelly.__file__),
            os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin"),
        )
    }
)


class LoadedModules(NamedTuple):
    """Versions by distribution, and the files of the user's own modules by module name."""

    packages: dict[str, str]
    own: dict[str, str]


def is_installed(path: str) -> bool:
    """Say whether a path belongs to Python, to an installed package or to skelly."""
    path = os.path.join(path, "")
    return path.startswith(_NOT_THE_USERS) or any(site in path for site in _SITE_FOLDERS)


def imported() -> LoadedModules:
    """Survey what has been imported so far."""
    own = {}
    modules = sys.modules.copy()
    for name in modules.keys() - settled_modules:
        file = _file_of(modules[name])
        if file is not None and not is_installed(file):
            own[name] = file
        elif name != "__main__":
            parent = name.rpartition(".")[0]
            # Distributions share namespace packages such as `google`, which have no file.
            if file is not None and not (parent and _file_of(modules.get(parent))):
                _note_version(file)
            settled_modules.add(name)
    return LoadedModules(dict(sorted(package_versions.copy().items())), own)


def _file_of(module: object) -> str | None:
    try:  # Any ordinary attribute access would set off a lazy module.
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return file if isinstance(file, str) and os.path.isabs(file) else None


def _note_version(file: str) -> None:
    for marker in _SITE_FOLDERS:
        before, found, inside = file.rpartition(marker)
        if found and not inside.startswith("_"):
            site = _site(before + found, _modified(before + found))
            package_versions.update(site.owner_of(inside.replace(os.sep, "/")))


def _modified(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0


@functools.lru_cache(maxsize=16)
def _site(folder: str, modified_ns: int) -> _Site:
    """The time is part of the key, because notebooks install packages as they go."""
    return _Site(folder)


class _Site:
    """One folder of installed packages."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._entries: set[str] = set()
        with contextlib.suppress(OSError):
            self._entries = set(os.listdir(folder))
        self._metadata = {
            entry.partition("-")[0].lower(): entry
            for entry in sorted(self._entries)
            if entry.endswith((".dist-info", ".egg-info")) and entry.count("-") > 1
        }

    def owner_of(self, file: str) -> dict[str, str]:
        """Return the name and version of the distribution that installed a file, if it is known."""
        name = file.partition("/")[0].partition(".")[0].lower()
        if name not in self._metadata:
            line = f"\n{file},".encode(errors="replace")
            name = next((name for name, files in self._renamed.items() if line in files), "")
        if not name:
            return {}
        version = self._metadata[name].rpartition(".")[0].split("-")[1]
        return {re.sub(r"[_.]+", "-", name): version}

    @functools.cached_property
    def _renamed(self) -> dict[str, bytes]:
        """The lists of files of distributions that import under another name, as pillow does."""
        listings = {}
        for name, entry in self._metadata.items():
            if name not in self._entries and f"{name}.py" not in self._entries:
                with contextlib.suppress(OSError):
                    listings[name] = b"\n" + Path(self._folder, entry, "RECORD").read_bytes()
        return listings
