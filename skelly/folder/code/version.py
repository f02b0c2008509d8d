"""A version of the code: a script, and those of the user's files that its imports reach."""

from __future__ import annotations

import base64
import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import files
from skelly.folder.circumstances import inputs_of

_ID_LENGTH = 8
_IMPORTED = "/imported"  # No file in a copy has this name.


class Code(NamedTuple):
    """One version.

    Attributes:
        files: The digest of each file that counts, by its name in the copy.
        script: Which of them is the script. A notebook has none, so all its files count.
    """

    id: str
    files: dict[str, str]
    script: str | None

    @property
    def is_imported(self) -> bool:
        """Whether it is what another tool recorded, whose digests are not a copy's."""
        return self.script == _IMPORTED

    def differing_files(self, other: Code) -> list[str]:
        """Name the files that one has and the other lacks. By content, since roots may differ."""
        if self.is_imported != other.is_imported:
            return []
        names: list[str] = []
        for one, two in ((self, other), (other, self)):
            theirs = {_counted(two, name) for name in two.files}
            names += (name for name in sorted(one.files) if _counted(one, name) not in theirs)
        return list(dict.fromkeys(names))

    def may_be(self, other: Code) -> bool:
        """Say whether two notebooks' trials differ only in what had been imported by then."""
        shared = self.files.keys() & other.files.keys()
        has_script = self.script or other.script
        return not has_script and all(self.files[name] == other.files[name] for name in shared)


def code_of(folder: Path, source: Mapping[str, Any]) -> Code | None:
    """Identify a copy of the source, or return None if it is missing or has been altered.

    Args:
        source: The copy's description, as a provenance has it.
    """
    from skelly.folder.code.outline import outline_of

    recorded, script = source.get("files") or {}, source.get("script")
    if source.get("is_imported"):
        return _identified({name: str(digest) for name, digest in recorded.items()}, _IMPORTED)
    if not recorded or (script and script not in recorded):
        return None
    modules, digests = _Modules([n for n in recorded if n.endswith(".py") or n == script]), {}
    waiting = [script, *inputs_of(source)] if script else list(recorded)
    while waiting:
        if (name := waiting.pop()) in digests:
            continue
        if (content := _content(folder, name, recorded[name])) is None:
            return None
        if name != script and not name.endswith(".py"):
            digests[name] = recorded[name]
            continue
        outline = outline_of(content)
        digests[name] = outline.digest
        for module in outline.imports:
            waiting += modules.named(module, name)
        for prefix in outline.prefixes:
            waiting += modules.starting(prefix)
    return _identified(digests, script)


def _identified(digests: dict[str, str], script: str | None) -> Code:
    code = Code("", digests, script)
    whole = hashlib.sha256("\0".join(sorted(_counted(code, name) for name in digests)).encode())
    return code._replace(id=base64.b32encode(whole.digest())[:_ID_LENGTH].decode().lower())


def _counted(code: Code, name: str) -> str:
    """A script is the same under another name, and a module under another root."""
    return f"{'' if name == code.script else posixpath.basename(name)}/{code.files[name]}"


def _content(folder: Path, name: str, sha256: object) -> bytes | None:
    try:
        path = folder / name
        content = path.read_bytes() if files.is_inside(path, folder) and path.is_file() else None
    except (OSError, ValueError):
        return None
    return (
        content if content is not None and hashlib.sha256(content).hexdigest() == sha256 else None
    )


class _Modules:
    """The files that a module's name may mean. Any folder may have been on the import path."""

    def __init__(self, names: list[str]) -> None:
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parts = name.removesuffix(".py").split("/")
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            self._by_path[".".join(parts)].append(name)
            for start in range(len(parts)):
                self._by_ending[".".join(parts[start:])].append(name)

    def named(self, module: str, importer: str) -> Iterator[str]:
        """Yield the files that an import runs, those of its packages included."""
        parts, table = module.lstrip(".").split("."), self._by_ending
        if dots := len(module) - len(module.lstrip(".")):
            parts, table = [*importer.split("/")[:-dots], *parts], self._by_path
        for end in range(len(parts) + 1):
            yield from table.get(".".join(parts[:end]), ())
        if parts[-1] == "*":  # Its `__all__` may name any of its modules.
            package = ".".join(parts[:-1])
            for key, names in table.items():
                yield from names if key.rpartition(".")[0] == package else ()

    def starting(self, prefix: str) -> Iterator[str]:
        """Yield the files that a name which begins so may mean."""
        yield from self.named(prefix.rpartition(".")[0], "")
        for key, names in (self._by_ending if prefix else self._by_path).items():
            yield from names if key.startswith(prefix) else ()
