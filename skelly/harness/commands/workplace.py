"""Where a command runs: in the sweep's folder, in a node's copy of that, or on saved source."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skelly.base.secrets import MASK
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir

if TYPE_CHECKING:
    from skelly.harness.saved_source import SavedSource

# How far above its code a command on saved source still finds `../data`.
_LEVELS_ABOVE = 2
_MASKED_VALUE = rf"""(?m)^[^#\n]*(?:[=:]|--\S+|Bearer) *["']?{re.escape(MASK)}(?!\*)"""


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
        changed = self._bring_inputs(source, today / root.relative_to(top), copy)
        has_script = any(self._names(word, root / source.script) for word in self.argv)
        for name in (source.script, *changed):
            self.argv = [self._leading_to(word, root / name, copy / name) for word in self.argv]
        self._refuse_fixed_paths(source, root, changed)
        if has_script and not changed:
            self.folder = folder
        else:  # A module, a launcher or a config is found from where the command stands.
            self.folder, self.variables["PWD"] = twin, str(twin)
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

    def _leading_to(self, word: str, file: Path, saved: Path) -> str:
        flag, equals, value = word.rpartition("=")
        if self._names(word, file):
            return str(saved)
        return f"{flag}={saved}" if equals and self._names(value, file) else word

    def _bring_inputs(self, source: SavedSource, today: Path, copy: Path) -> list[str]:
        """Name those that have changed. The others are today's, which have their secrets."""
        changed = source.changed_inputs(today)
        for name in source.inputs:
            if name not in changed:
                shutil.copy2(today / name, copy / name)
            elif re.search(_MASKED_VALUE, (copy / name).read_text("utf-8", "replace")):
                raise SkellyError(
                    f"{name} has changed since the trial ran, and its copy lacks a secret, which "
                    "is never recorded. Keep that in a variable, and sweep once more.",
                    kind="not_repeatable",
                )
            else:
                (copy / name).chmod(0o755)
        return changed

    def _refuse_fixed_paths(self, source: SavedSource, root: Path, changed: list[str]) -> None:
        text = b"\n".join([*map(os.fsencode, self.argv), *source.contents().values()])
        for name in changed:
            places = [root / name, *(root / each for each in Path(name).parents[:-1])]
            if any(re.search(re.escape(bytes(p)) + rb"/?(?![\w./-])", text) for p in places):
                raise SkellyError(
                    f"{name} has changed since the trial ran, and the command would read today's "
                    "by its absolute path. Let it use a relative one, and sweep it once more.",
                    kind="not_repeatable",
                )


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
