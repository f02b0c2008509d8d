"""Putting the files of a row's media into a trial."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Callable, Mapping

from skelly.base.messages import warn
from skelly.folder import media
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.media.value import MediaValue, check_size

Items = dict[str, list[media.Item]]


class MediaWriter:
    """Stores the files of one journal's rows."""

    def __init__(self, trial: TrialDir) -> None:
        self._trial, self._folder = trial, os.fspath(trial.media)
        self._unsynced: deque[str] = deque()

    def store(
        self, values: Mapping[str, list[MediaValue]], check: Callable[[Items], object]
    ) -> Items | None:
        """Write the files, or none if a value or `check` raises. None means a disk fault."""
        items, files = _encoded(values)
        check(items)
        try:
            for name, content in files.items():
                media.write(self._folder, name, content)
                self._unsynced.append(name)
        except OSError as error:
            warn(
                f"Cannot write {next(iter(values))!r} to {self._trial.media}: {error.strerror}. "
                "Training goes on, and rows lack their media until writing works again.",
                key=str(self._trial.media),
            )
            return None
        return items

    def sync(self) -> None:
        """Force the files so far onto the disk. Any thread may call it."""
        names = set()
        with contextlib.suppress(IndexError):
            while True:
                names.add(self._unsynced.popleft())
        if names:
            with contextlib.suppress(OSError):  # The next write meets the fault, and reports it.
                media.sync(self._trial, names)


def _encoded(values: Mapping[str, list[MediaValue]]) -> tuple[Items, dict[str, bytes]]:
    """Return what a row says of its media, and the files that it names. Nothing is written."""
    items: Items = {}
    files: dict[str, bytes] = {}

    def keep(content: bytes, suffix: str) -> str:
        check_size(len(content), f"A file of the metric {name!r}")
        files[file := media.name_for(content, suffix)] = content
        return file

    for name, listed in values.items():
        items[name] = [each.item(keep) for each in listed]
    return items, files
