"""When an artifact was replaced, kept in a file's name, where no way of copying changes it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from skelly.folder.kinds import Kind, kind_of, places_of
from skelly.folder.names import RECORDS
from skelly.folder.trial_dir import TrialDir


def note_replacement(trial: TrialDir, artifact: Path) -> None:
    """Note that an artifact has just replaced one of its name."""
    key, folder = _key(artifact.relative_to(trial.path).as_posix()), trial.records
    folder.mkdir(exist_ok=True)
    earlier = list(folder.glob(f"replaced-{key}-*"))
    # Later than what it replaces, whatever this machine's clock says.
    known = Replacements(f"{RECORDS}/{note.name}" for note in earlier).times.get(key, 0)
    (folder / f"replaced-{key}-{max(time.time_ns(), known + 1)}").touch()
    for note in earlier:
        with contextlib.suppress(FileNotFoundError):
            note.unlink()


class Replacements:
    """What the notes among a trial's files say."""

    def __init__(self, names: Iterable[str]) -> None:
        self.times: dict[str, int] = {}
        for note in (name for name in names if kind_of(name) is Kind.REPLACEMENT):
            _, key, time_ns = note.split("-")
            self.times[key] = max(int(time_ns), self.times.get(key, 0))

    def time_of(self, name: str) -> int:
        """Return when a file, or a folder that holds it, was last replaced; 0 if never."""
        if not self.times:
            return 0
        return max(self.times.get(_key(place), 0) for place in places_of(name))


def _key(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
