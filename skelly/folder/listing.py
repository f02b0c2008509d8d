"""Listing a trial's files while it is being written, for a copy that must stand on its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from skelly.folder import names


def listed_files(
    trial: Path, is_entered: Callable[[str], bool]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all but folders, each after its path in the trial. No link is entered.

    `media/` is listed last. So a caller that measures each journal as it comes gets every file
    which the rows up to that size name.

    Args:
        is_entered: Says whether to look in a folder, given its own name.
    """
    yield from _under(trial, "", is_entered)
    if not os.path.islink(media := trial / names.MEDIA):
        yield from _under(media, f"{names.MEDIA}/", is_entered)


def _under(
    folder: Path, prefix: str, is_entered: Callable[[str], bool]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, entry
    for entry in folders:
        if prefix + entry.name != names.MEDIA and is_entered(entry.name):
            yield from _under(Path(entry), f"{prefix}{entry.name}/", is_entered)
