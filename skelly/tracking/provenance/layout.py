"""Where the user's code is: the folder to mirror, and the files in it that an import can reach."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from skelly.folder.trial_dir import TrialDir
from skelly.tracking.provenance.git import find_repository
from skelly.tracking.provenance.machine import working_folder
from skelly.tracking.provenance.modules import is_installed

MAX_ENTRIES = 5_000
_MAX_CLIMB = 2
_FOREIGN_NAMES = ("__pycache__", "node_modules", "site-packages", "mlruns", "wandb")
_FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta")
_IMPORT = (
    r"(?m)(?:^|[;:])[ \t]*"
    r"(?:from[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^)]*|(?:\\\r?\n|[^\n#;])*)"
    r"|import[ \t]+((?:\\\r?\n|[^\n#;])*))"
)
_COMPUTED_IMPORT = ("import_module", "__import__", "sys.path", "spec_from_file", "runpy", "hydra")


class CodeLayout:
    """The user's code as one process sees it.

    Args:
        search_path: That process's `sys.path`, if it is not this one.

    Attributes:
        root: The absolute folder that the snapshot mirrors.
        import_path: The folders in it where imports are looked for.
        script: The script's absolute path, or None in a notebook or under an installed tool.
        inputs: The files that are copied though no import reaches them, such as configs.
    """

    def __init__(
        self, script: str | None, own_modules: Mapping[str, str], search_path: Sequence[str] = ()
    ) -> None:
        self.script = _own_script(script)
        self.root = working_folder() or os.sep
        if self.script is not None:
            self.root = os.path.dirname(self.script)
            main = sys.modules.get("__main__")
            # A sweep of a command asks about a script that it does not run itself.
            is_main = _own_script(getattr(main, "__file__", None)) == self.script
            spec = getattr(main, "__spec__", None) if is_main else None
            for _ in range(getattr(spec, "name", "").count(".")):  # python -m pkg.train
                self.root = os.path.dirname(self.root)
        folders = [self.root]
        if self.script is not None:
            used = {_import_root(name, file) for name, file in own_modules.items()}
            folders += sorted(
                map(os.path.realpath, {*used, *_own_import_path(search_path or sys.path)})
            )
            self._widen(folders)
        self.import_path = list(dict.fromkeys(filter(self.holds, folders)))
        self.inputs: list[str] = []

    def take_in(self, inputs: Sequence[str]) -> None:
        """Have these files copied too, as far as the root can hold them."""
        if self.script is not None:
            self._widen(list(dict.fromkeys(map(os.path.dirname, inputs))))
            self.inputs = list(filter(self.holds, inputs))

    def _widen(self, folders: list[str]) -> None:
        """Take in the script's neighbours, such as `../lib` or an editable install of `src/`."""
        start, repository = self.root, find_repository(self.root)
        for folder in folders:
            with contextlib.suppress(ValueError):  # On another drive.
                common = os.path.commonpath([self.root, folder])
                is_near = start.count(os.sep) - common.count(os.sep) <= _MAX_CLIMB
                is_related = _is_within(common, repository) if repository else is_near
                if is_related and not is_shared_folder(common):
                    self.root = common

    def holds(self, path: str) -> bool:
        """Say whether a path is the root or lies below it."""
        return _is_within(path, self.root)

    def name_of(self, path: str) -> str:
        """Return a path relative to the root, with `/`."""
        with contextlib.suppress(ValueError):
            path = os.path.relpath(path, self.root)
        return path.replace(os.sep, "/")

    def imported_by(self, file: str, text: str) -> Iterator[str]:
        """Yield the modules and package folders that a file's import statements name."""
        for home, members, plain in re.findall(_IMPORT, text):
            listed = re.sub(r"#.*|[(\\]", "", members or plain).split(",")
            names = [words[0] for words in map(str.split, listed) if words]
            folders = self.import_path
            if dots := len(home) - len(home.lstrip(".")):
                folders = [os.path.normpath(os.path.join(file, *[os.pardir] * dots))]
            for name in [home[dots:]] if home[dots:] else names:
                for folder in folders:
                    place = os.path.join(folder, name.partition(".")[0])
                    if name.partition(".")[0].isidentifier() and self.holds(place):
                        yield from filter(os.path.exists, (f"{place}.py", place))


def computes_imports(text: str) -> bool:
    """Say whether code may import modules that no import statement names."""
    return any(sign in text for sign in _COMPUTED_IMPORT)


def is_shared_folder(folder: str) -> bool:
    """Say whether a folder holds more than one piece of work: a home folder, `/tmp`, `/`."""
    home = os.path.realpath(os.path.expanduser("~"))
    places = [os.path.join(home, name) for name in ("Desktop", "Documents", "Downloads")]
    places += ["/tmp", "/var/tmp", "/usr", "/opt", "/mnt", os.environ.get("TMPDIR", "/tmp")]
    return _is_within(home, folder) or folder in map(os.path.realpath, places)


def python_files(top: str) -> tuple[list[str], bool]:
    """List a folder's Python files, shallowest first, and say whether all of it was searched."""
    found: list[str] = []
    folders, visited, budget = deque([top]), set(), MAX_ENTRIES
    while folders and budget > 0:
        folder = folders.popleft()
        real = os.path.realpath(folder)
        if real in visited or is_installed(real) or is_shared_folder(real):
            continue
        visited.add(real)
        if folder != top and _is_foreign(folder):
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as scan:
            # A folder of a million images must not use up the search.
            entries = [entry for entry, _ in zip(scan, range(MAX_ENTRIES // 5), strict=False)]
            budget -= len(entries) + 10
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.endswith(".py"):
                    found.append(entry.path)
                elif entry.name.isidentifier() and os.path.isdir(entry.path):
                    folders.append(entry.path)
    return found, not folders


def _is_foreign(folder: str) -> bool:
    marks = (os.path.join(folder, mark) for mark in _FOREIGN_MARKS)
    is_named = os.path.basename(folder) in _FOREIGN_NAMES
    return is_named or any(map(os.path.exists, marks)) or TrialDir(folder).exists()


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _own_script(script: str | None) -> str | None:
    if not script or is_installed(script) or not os.path.isfile(script):
        return None
    return os.path.realpath(script)


def _own_import_path(search_path: Sequence[str]) -> list[str]:
    entries = (
        entry for entry in search_path if isinstance(entry, str) and os.path.isdir(entry or ".")
    )
    return [entry for entry in entries if not is_installed(os.path.abspath(entry))]


def _import_root(name: str, file: str) -> str:
    depth = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
    return os.path.normpath(os.path.join(file, *[os.pardir] * depth))
