"""Telling whether the checkpoint that a framework announces has been written yet."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn
from skelly.folder.checkpoints.records import files_of

_CLOCK_TICK_NS = 20_000_000  # File times come from a coarser clock.


class WriteWatch:
    """Follows a writer that cannot be waited for, through one stretch of training."""

    def __init__(self) -> None:
        self._started_ns = time.time_ns() - _CLOCK_TICK_NS
        self._announced: dict[Path, set[tuple[int, ...]]] = {}
        self._late: set[Path] = set()

    def is_written(
        self, checkpoint: files.StrPath, is_weights: Callable[[Path], bool] = lambda _: True
    ) -> bool:
        """Say whether a file or folder has new weights and is closed. If not, warn.

        A name that was late once stays so: what turns up there next may be an earlier save.
        """
        path = Path(os.path.realpath(checkpoint))
        now = _versions(path, is_weights)
        new = now - self._announced.get(path, set())
        self._announced[path] = now
        if not any(modified >= self._started_ns for modified, *_ in new) or _is_open(path):
            self._late.add(path)
        if path in self._late:
            warn(
                f"{checkpoint} was not written yet when it was announced, so it is not recorded: "
                "it may hold other weights. To have such checkpoints recorded, let each save "
                "finish before it returns.",
                key="late write",
            )
        return path not in self._late


def _versions(path: Path, is_weights: Callable[[Path], bool]) -> set[tuple[int, ...]]:
    try:
        found = [file.stat() for file in files_of(path) if is_weights(file)]
    except OSError:  # Not there yet, or being moved about.
        return set()
    return {(each.st_mtime_ns, each.st_ino, each.st_size) for each in found}


def _is_open(path: Path) -> bool:
    import psutil

    # Only Linux tells the mode. An upload may be reading the checkpoint.
    return any(
        Path(file.path).is_relative_to(path) and getattr(file, "mode", "w") != "r"
        for file in psutil.Process().open_files()
    )
