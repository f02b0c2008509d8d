"""A trial's saved source: copying it out, and running its script from that copy."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from skelly.base.messages import warn
from skelly.base.secrets import MASK
from skelly.errors import SkellyError, UsageError
from skelly.folder.circumstances import provenance_of
from skelly.harness import scripts
from skelly.harness.decorator import Experiment
from skelly.harness.flags.spelling import canonical
from skelly.harness.invocation import Rerun, hand_over
from skelly.harness.replay.recorded import Recorded

_LONG_AGO = 10**9


class SavedSource:
    """One attempt's source. Making one refuses a trial that cannot run again.

    Attributes:
        folder: Where the trial keeps it.
        root: The folder that it mirrors.
        script: The script's name in it. An installed package's, such as the classifier, has none.
    """

    def __init__(self, recorded: Recorded, attempt: int = 1) -> None:
        self._recorded, self.folder = recorded, recorded.trial.source(attempt)
        self.provenance = provenance_of(recorded.record, attempt)
        launch, described = recorded.launch, self.provenance.get("source") or {}
        refusal = f"Trial {recorded.trial.id} cannot be rerun:"
        if not launch.script and not launch.module:
            raise SkellyError(
                f"{refusal} it came from a notebook, a prompt or `python -c`, whose code is not "
                "kept. Put that code in a script and run it once.",
                kind="not_repeatable",
            )
        self.script: str | None = described.get("script")
        if not self.script and launch.module:
            described = {}
        elif self.script not in described.get("files", {}):
            cause = described.get("skipped", {}).get(self.script, "no snapshot of it was taken")
            raise SkellyError(
                f"{refusal} it has no copy of {launch.origin_text()} ({cause}). Run the script "
                "itself, with the parameters that `skelly show` lists.",
                kind="not_repeatable",
            )
        self.root: str | None = described.get("root")
        self._hashes: dict[str, str] = described.get("files", {})
        self.inputs = [
            name
            for name in self._hashes
            if name in described.get("inputs", ())
            or not (name.endswith(".py") or name == self.script)
        ]

    def changed_inputs(self, root: Path) -> list[str]:
        """Name its shell scripts and configs that are not the same in today's root."""

        def is_same(name: str) -> bool:
            with contextlib.suppress(OSError):
                pattern = b".*".join(map(re.escape, self._content(name).split(MASK.encode())))
                return re.fullmatch(pattern, (root / name).read_bytes()) is not None
            return False

        return [name for name in self.inputs if not is_same(name)]

    def contents(self) -> dict[str, bytes]:
        """Read each file, by its name."""
        return {name: self._content(name) for name in self._hashes}

    def _content(self, name: str) -> bytes:
        with contextlib.suppress(OSError):
            if _under(os.path.normpath(self.folder / name), os.path.normpath(self.folder)):
                return (self.folder / name).read_bytes()
        raise SkellyError(
            f"{self.folder} has no readable {name!r}. Restore the trial from a copy.",
            kind="damaged",
        )

    def edited(self, contents: dict[str, bytes]) -> list[Path]:
        """List those of its files that are no longer what the trial ran."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        return [self.folder / name for name in hashes if hashes[name] != self._hashes[name]]

    def write_to(self, copy: Path) -> None:
        """Make a copy of its files alone."""
        contents = self.contents()
        for path in self.edited(contents):
            warn(f"{path} has been edited since the trial ran. It is run as it is now.")
        copy.mkdir(parents=True)
        for name, content in contents.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)
            # A file that is newer than its process is taken for an edit.
            os.utime(copy / name, (_LONG_AGO, _LONG_AGO))

    def copy_to(self, copy: Path) -> Path:
        """Make a copy, and return where to run so that the script's paths still reach the data."""
        self.write_to(copy)
        cwd = self._recorded.launch.start_dir or self.provenance.get("cwd")
        folder = Path(cwd) if cwd and os.path.isdir(cwd) else Path.cwd()
        if cwd and folder != Path(cwd):
            warn(
                f"The trial ran in {cwd}, which is gone, so relative paths now start from {folder}."
            )
        if root := self.root:
            has_moved = cwd and not os.path.isdir(root)
            link_data(folder / os.path.relpath(root, cwd) if has_moved else Path(root), copy)
        return folder

    def run(self, copy: Path, argv: list[str], flags: list[str]) -> None:
        """Run the script as this process's main. A recorded function ends the process.

        Args:
            flags: Laid over that function's parameters, or else added to `argv`.
        """
        launch = self._recorded.launch
        sys.path[:0] = twins_in_copy(self.root, copy, sys.path)
        scripts.restore_stand_in(launch)
        if self.root:
            finder = _SavedModules(Path(self.root), copy, self._hashes)
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        if launch.function:
            hand_over(rerun=Rerun(self._recorded, flags))
        else:
            argv = [*argv, *flags]
        script = str(copy / self.script) if self.script else ""
        names: dict[str, Any] = {}
        if module := launch.module:
            if not script and importlib.util.find_spec(module.partition(".")[0]) is None:
                raise SkellyError(
                    f"The trial ran {module}, which is not installed here.", kind="not_repeatable"
                )
            # The copy's root lies higher up if it took in a neighbour, such as ../lib.
            sys.path.insert(0, str(Path(script).parents[module.count(".")] if script else copy))
            names = scripts.run_module(module, argv)
        elif launch.has_flags:
            scripts.run_script(scripts.target_of(launch, script), argv)
        else:
            names = scripts.run_whole(script, argv)
        if launch.function:
            # Still here, so the script no longer makes the call by itself.
            if Experiment.of(function := names.get(launch.function)) and callable(function):
                function()
            raise SkellyError(
                f"The script ended without calling {launch.origin_text()}.", kind="not_repeatable"
            )


class _SavedModules:
    """Imports from the copy what a script looks for in the working tree by a path of its own."""

    def __init__(self, root: Path, copy: Path, names: Iterable[str]) -> None:
        self._root, self._copy = root, copy
        self._files = {copy / name for name in names}
        self._stems = {f.parent.name if f.stem == "__init__" else f.stem for f in self._files}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.rpartition(".")[2] not in self._stems:
            return None
        # Not only the path's finder, since an editable install may have its own.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        today = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        places = [Path(entry) for entry in path or sys.path]
        if today is not None and today.origin:
            places = [Path(today.origin).parents[today.submodule_search_locations is not None]]
        inside = (each for each in map(Path.resolve, places) if each.is_relative_to(self._root))
        twins = [str(self._copy / each.relative_to(self._root)) for each in inside]
        saved = PathFinder.find_spec(name, twins)
        return saved if saved and Path(saved.origin or "") in self._files else None


def link_data(original: Path, copy: Path) -> None:
    """Show the script what lies beside it, such as data, but none of today's loose modules."""
    with contextlib.suppress(OSError):  # The folder is gone, or links are not allowed.
        for entry in original.iterdir():
            twin = copy / entry.name
            if twin.is_dir() and not twin.is_symlink():
                link_data(entry, twin)
            elif entry.suffix != ".py" and entry.name not in (".git", "__pycache__"):
                with contextlib.suppress(FileExistsError):
                    twin.symlink_to(entry)


def twins_in_copy(root: str | None, copy: Path, path: Sequence[str]) -> list[str]:
    """Return what to put ahead of the working tree, where $PYTHONPATH or an install leads there."""
    inside = [Path(entry).relative_to(root) for entry in path if root and _under(entry, root)]
    twins = (copy / place for place in inside)
    # A link leads back out of the copy, to a virtual environment for one.
    return [str(twin) for twin in twins if twin.is_dir() and _under(twin.resolve(), copy)]


def _under(path: str | Path, folder: str | Path) -> bool:
    return Path(path).is_relative_to(folder)


def script_words(
    recorded: Recorded, extra: Sequence[str], command: str
) -> tuple[list[str], list[str]]:
    """Return a trial's command line, and the extra words that fill in none of its secrets.

    Args:
        command: What a person types before those words.
    """
    masked = list(recorded.launch.job_argv or recorded.script_argv())
    if recorded.launch.has_flags:
        return masked, list(extra)
    return with_secrets(masked, extra, command)


def with_secrets(
    masked: Sequence[str], extra: Sequence[str], command: str
) -> tuple[list[str], list[str]]:
    """Return a command line with its secrets from the extra words, and the rest of those."""
    words, unused = list(masked), list(extra)
    for index, word in enumerate(masked):
        if MASK not in word:
            continue
        before = masked[index - 1] if index else ""
        name, equals, _ = word.partition("=")
        is_joined = bool(equals) and MASK not in name and "/" not in name
        flag = name if is_joined else before if before.startswith("-") else None
        value = _take(flag, unused)
        if value is None:
            shown = f"{flag}=VALUE" if is_joined else f"{flag} VALUE" if flag else "VALUE"
            separator = "" if shown[0] == "-" or command.endswith("--") else "-- "
            raise UsageError(
                f"The script's argument {flag or word!r} held a secret, which is never recorded. "
                f"Give it again: {command} {separator}{shown}",
                kind="not_repeatable",
            )
        words[index] = f"{flag}={value}" if is_joined else value
    return words, unused


def _take(flag: str | None, words: list[str]) -> str | None:
    """Remove a flag from these words and return its value; with no flag, a leading positional."""
    if flag is None:
        return words.pop(0) if words and not words[0].startswith("-") else None
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if canonical(name) == canonical(flag) and (equals or index + 1 < len(words)):
            del words[index]
            return value if equals else words.pop(index)
    return None
