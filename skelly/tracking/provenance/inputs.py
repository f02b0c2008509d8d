"""The shell scripts, launchers and configs that a command names, itself or through its code."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from skelly.tracking.provenance.layout import is_shared_folder
from skelly.tracking.provenance.modules import is_installed

_SHELL = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")
_YAML = (".yaml", ".yml")
_CONFIG = (*_YAML, ".toml", ".gin", ".ini", ".cfg")
_NAME = r"[\w./~@+{}-]+"
_LITERAL = r"""["']([\w./@+-]+\.\w+)["']"""
_HYDRA_FOLDER = r"""config[-_](?:path|dir)\s*[= ]\s*["']?([\w./@+-]+)"""
# What a run writes would make each trial another version. JSON is as often that, or data.
_WRITES = r"""(?i)(?<![a-z])(out|output|save|dump|write|export)(?![a-z])|["'][wax]\w?["']|>\s*$"""
_READS_JSON = r"(?i)load|read|conf|cfg|param|args|setting|deepspeed"
_PRIVATE = r"(?i)secret|credential|password"
_MAX_CHARS = 1_000_000
_MAX_FOLDERS = 200


def named_by(
    words: Sequence[str],
    code: Sequence[str],
    folder: str,
    where: Callable[[str], str | None] = str,
) -> list[str]:
    """List the files that some words name, or some Python files, or the shell scripts among those.

    Args:
        code: The script comes first.
        folder: Where the command started.
        where: Returns the file that stands for one, if any does.
    """
    found: dict[str, None] = {}
    home = [folder, *map(os.path.dirname, code[:1])]
    waiting = deque(_in_command(words, home))
    for file in code:
        waiting += _in_python(_text(file), [os.path.dirname(file), folder])
    while waiting:
        path = where(waiting.popleft())
        if path is None or path in found or path in code[:1] or not os.path.isfile(path):
            continue
        if not is_installed(path) and not re.search(_PRIVATE, os.path.basename(path)):
            found[path] = None
            for line in _lines(_text(path)) if _is_shell(path) else ():
                waiting += _in_command(line.split(), [*home, os.path.dirname(path)])
    return list(found)


def without_seeded(words: Sequence[str], pattern: Sequence[str]) -> list[str]:
    """Leave out the names that a `{seed}` is part of, or each seed would be another version."""
    names = (name for name in re.findall(_NAME, " ".join(pattern)) if "{seed}" in name)
    seeded = [
        re.sub(r"\{.*?\}", "*", name.replace("{seed}", "[0-9]*"))
        for name in names
        if re.search(r"\.\w+$", name)
    ]

    def kept(match: re.Match[str]) -> str:
        return "" if any(fnmatch.fnmatch(match[0], each) for each in seeded) else match[0]

    return [re.sub(_NAME, kept, word) for word in words]


def _in_command(words: Sequence[str], folders: Sequence[str]) -> Iterator[str]:
    for before, word in itertools.pairwise(["", *words]):
        flag = before if re.fullmatch(r"-[\w.-]+|\d?>+", before) else ""
        for match in re.finditer(_NAME, word):
            name, setting = match[0], f"{flag} {word[: match.start()]}"
            for path in _places(name, folders):
                is_program = name.endswith(".py") or _is_shell(path)
                if (is_program and not re.search(_WRITES, setting)) or _is_read(name, setting):
                    yield path
    yield from _of_hydra(" ".join(words), folders)


def _in_python(text: str, folders: Sequence[str]) -> Iterator[str]:
    lines = list(_lines(text))
    for line, after in itertools.pairwise([*lines, ""]):
        for name in re.findall(_LITERAL, line):
            use = line + after * line.lstrip().startswith("with ")
            if _is_read(name, use.replace(name, "")):
                yield from _places(name, folders)
    if "hydra" in text:
        yield from _of_hydra("\n".join(lines), folders[:1])


def _is_read(name: str, use: str) -> bool:
    is_json = name.endswith(".json") and re.search(_READS_JSON, f"{use} {os.path.basename(name)}")
    return bool(is_json or name.endswith(_CONFIG)) and not re.search(_WRITES, use)


def _of_hydra(text: str, folders: Sequence[str]) -> Iterator[str]:
    """Any file of its folder may be composed, but for those that it wrote to a `.hydra`."""
    for name in re.findall(_HYDRA_FOLDER, text):
        for top in itertools.filterfalse(is_shared_folder, _places(name, folders)):
            # Where the configs lie beside the code or above it, a folder may hold anything.
            is_own = not any(Path(each).is_relative_to(top) for each in folders)
            for folder, inner, names in itertools.islice(os.walk(top), _MAX_FOLDERS):
                inner[:] = sorted(each for each in inner if is_own and not each.startswith("."))
                yield from (os.path.join(folder, n) for n in sorted(names) if n.endswith(_YAML))


def _places(name: str, folders: Iterable[str]) -> list[str]:
    """Return the first place that a name may mean, if it is there."""
    paths = (os.path.normpath(os.path.join(each, os.path.expanduser(name))) for each in folders)
    return [*filter(os.path.exists, paths)][:1]


def _is_shell(path: str) -> bool:
    if os.path.splitext(path)[1]:
        return path.endswith(_SHELL)
    return os.access(path, os.X_OK) and _text(path, 2) == "#!" and not path.startswith("/usr/")


def _lines(text: str) -> Iterator[str]:
    return (line for line in text.splitlines() if not line.lstrip().startswith("#"))


def _text(path: str, size: int = _MAX_CHARS) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(size)
    return ""
