"""Where ranks leave texts for each other: a folder, or the process group's store."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.tracking import runtime
from skelly.tracking.process import groups


class FolderBoard:
    """Texts by name, in a launch's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        try:
            os.listdir(self.path.parent)  # Makes an NFS client forget that the folder was missing.
            return os.listdir(self.path)
        except OSError:
            return []

    def read(self, name: str) -> str | None:
        try:
            return (self.path / name).read_text("ascii")
        except OSError:
            self.names()  # Likewise, for the next try.
            return None

    def write(self, name: str, text: str) -> None:
        with contextlib.suppress(OSError):
            self.path.mkdir(exist_ok=True)
            with files.replacing(self.path / name) as draft:
                draft.write_text(text, "ascii")


class StoreBoard:
    """Texts by name, in the process group's store. That may go when rank 0 exits."""

    def __init__(self, store: Any) -> None:
        self._store = store

    @classmethod
    def of_group(cls) -> StoreBoard | None:
        group = groups.default_group()
        # A forked child shares its parent's connection.
        is_usable = group is not None and group is not runtime.unusable_group
        return cls(groups.default_store()) if is_usable else None

    def read(self, name: str) -> str | None:
        key = f"skelly/{name}"
        with self._unless_gone():
            return str(self._store.get(key), "ascii") if self._store.check([key]) else None
        return None

    def write(self, name: str, text: str) -> None:
        with self._unless_gone():
            self._store.set(f"skelly/{name}", text)

    @contextlib.contextmanager
    def _unless_gone(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:
            runtime.unusable_group = groups.default_group()
