"""When an artifact was replaced, kept in a file's name, where no way of copying changes it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from skelly import paths

_NOTE = re.compile(rf"{paths.RECORDS}/replaced-([0-9a-f]{{16}})-(\d+)")


def is_note(name: str) -> bool:
    """Say whether a trial's file notes a replacement."""
    return _NOTE.fullmatch(name) is not None


def note_replacement(trial_dir: Path, artifact: Path) -> None:
    """Note that an artifact has just replaced one of its name."""
    key, folder = _key(artifact.relative_to(trial_dir).as_posix()), trial_dir / paths.RECORDS
    folder.mkdir(exist_ok=True)
    earlier = list(folder.glob(f"replaced-{key}-*"))
    # Later than what it replaces, whatever this machine's clock says.
    known = Replacements(f"{paths.RECORDS}/{note.name}" for note in earlier).times.get(key, 0)
    (folder / f"replaced-{key}-{max(time.time_ns(), known + 1)}").touch()
    for note in earlier:
        with contextlib.suppress(FileNotFoundError):
            note.unlink()


class Replacements:
    """What the notes among a trial's files say."""

    def __init__(self, names: Iterable[str]) -> None:
        self.times: dict[str, int] = {}
        for note in filter(None, map(_NOTE.fullmatch, names)):
            self.times[note[1]] = max(int(note[2]), self.times.get(note[1], 0))

    def time_of(self, name: str) -> int:
        """Return when a file, or a folder that holds it, was last replaced; 0 if never."""
        if not self.times:
            return 0
        path = PurePosixPath(name)
        return max(self.times.get(_key(str(place)), 0) for place in (path, *path.parents))


def _key(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
