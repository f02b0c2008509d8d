"""Where a command runs: in the sweep's folder, in a node's copy of that, or on saved source."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from skelly.folder.trial_dir import TrialDir

# How far above its code a command on saved source still finds `../data`.
_LEVELS_ABOVE = 2


class Workplace:
    """A command, and what it takes to run it here as it was typed in `home`.

    Attributes:
        folder: Where to start it.
        variables: What its environment needs.
        copy: A folder that stands for another, and that other.
        saved: The folder of today's code, where the saved code is to run.
    """

    def __init__(self, argv: Sequence[str], home: str) -> None:
        self.argv, self._home, self.folder = list(argv), Path(home), Path.cwd()
        self.variables: dict[str, str] = {}
        self.copy = None if self.folder == self._home else (str(self.folder), home)
        self.saved: str | None = None

    @contextlib.contextmanager
    def in_saved_source(self, like: TrialDir, attempt: int, mirror: Path) -> Iterator[None]:
        """Lay out a trial's source, with today's data around it, for the block."""
        from skelly.harness.replay.recorded import Recorded
        from skelly.harness.saved_source import SavedSource, link_data, twins_in_copy

        source = SavedSource(Recorded(like), attempt)
        if source.root is None or source.script is None:  # An installed package's.
            self.folder = self._home if self._home.is_dir() else self.folder
            yield
            return
        root, folder = Path(source.root), self._home if self._home.is_dir() else self.folder
        top = Path(os.path.commonpath([root, self._home]))
        top = [top, *top.parents][: _LEVELS_ABOVE + 1][-1]
        # The folder may have moved, or be a node's copy.
        today = Path(os.path.normpath(folder / os.path.relpath(top, self._home)))
        copy, twin = (mirror / each.relative_to(top) for each in (root, self._home))
        source.write_to(copy)
        twin.mkdir(parents=True, exist_ok=True)
        link_data(today, mirror)
        self.copy, self.saved = (str(mirror), str(top).rstrip(os.sep)), source.root
        twins = twins_in_copy(source.root, copy, sys.path[1:])  # The first is this process's own.
        path = [*twins, *filter(None, [os.environ.get("PYTHONPATH")])]
        self.variables = {"PYTHONPATH": os.pathsep.join(path)} if path else {}
        script = root / source.script
        if any(self._names(word, script) for word in self.argv):
            saved = str(copy / source.script)
            self.argv = [saved if self._names(word, script) else word for word in self.argv]
            self.folder = folder
        else:  # A module, or a launcher that finds the script by itself, from where it stands.
            self.folder, self.variables["PWD"] = twin, str(twin)
            self._bring_launchers(folder, twin, mirror)
        made = set(_files_in(mirror))
        try:
            yield
        finally:
            for file in set(_files_in(mirror)) - made:
                _keep(file, today / file.relative_to(mirror))

    def _names(self, word: str, script: Path) -> bool:
        with contextlib.suppress(OSError, ValueError):
            return os.path.realpath(self._home / word) == str(script)
        return False

    def _bring_launchers(self, folder: Path, twin: Path, mirror: Path) -> None:
        """A Python file that only starts the script is no part of the trial's source."""
        for word in (word for word in self.argv if word.endswith(".py")):
            place = Path(os.path.normpath(twin / word))
            is_wanted = place.is_relative_to(mirror) and not os.path.lexists(place)
            if is_wanted and (folder / word).is_file():
                shutil.copy(folder / word, place)


def _files_in(mirror: Path) -> Iterator[Path]:
    """Yield links to folders too. One whose folder has gone since must not pass for a new file."""
    for folder, inner, names in os.walk(mirror):
        inner[:] = (name for name in inner if name != "__pycache__")
        links = (name for name in inner if Path(folder, name).is_symlink())
        yield from (Path(folder, name) for name in (*names, *links))


def _keep(file: Path, place: Path) -> None:
    """What the command has written beside the copy would go with it."""
    with contextlib.suppress(OSError):
        if not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, place)
