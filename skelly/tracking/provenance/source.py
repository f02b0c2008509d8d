"""The copy of the user's own Python files that a trial keeps, with their secrets masked."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files, secrets
from skelly.base.messages import warn
from skelly.base.text import storable
from skelly.tracking.provenance import loaded
from skelly.tracking.provenance.layout import CodeLayout, computes_imports, python_files

MAX_FILES = 500
MAX_FILE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 5_000_000
_MAX_LISTED_SKIPS = 30


class SourceCopy:
    """Copies files into `folder`, with secrets masked, until a limit is reached.

    Args:
        counts_inputs: Whether the layout's inputs are part of the code's version.
    """

    def __init__(self, layout: CodeLayout, folder: Path, *, counts_inputs: bool = True) -> None:
        self._layout, self._folder, self._counts_inputs = layout, folder, counts_inputs
        self._started_ns = time.time_ns()
        self._seen: set[str] = set()
        self._bytes = 0
        self._files: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        self._unsure: set[str] = set()
        self._loaded: dict[str, dict[str, Any]] = {}
        # The name and the bytes of each file that was copied before any import of it.
        self._foreseen: dict[str, tuple[str, bytes]] = {}

    def described(self) -> dict[str, Any]:
        """Return the `files`, `skipped`, `unsure` and `inputs` of the provenance's `source`."""
        skipped = dict(list(self._skipped.items())[:_MAX_LISTED_SKIPS])
        if unlisted := len(self._skipped) - len(skipped):
            skipped["..."] = f"{unlisted:,} more"
        inputs = self._files.keys() & map(self._layout.name_of, self._layout.inputs)
        lists = {"unsure": self._unsure, "inputs": inputs if self._counts_inputs else set()}
        rest = {key: sorted(names) for key, names in lists.items() if names}
        return {"files": dict(sorted(self._files.items())), "skipped": skipped} | rest

    def take(self, own_modules: Mapping[str, str]) -> None:
        """Copy the script, what it has imported, and whatever it may yet import."""
        script = self._layout.script
        self._find_loaded(own_modules)
        named = [*([script] if script else []), *self._locate(own_modules), *self._layout.inputs]
        self._follow(named, late=False)

    def take_late(self, own_modules: Mapping[str, str]) -> None:
        """Copy modules that `take` could not foresee, unless they have been edited since."""
        self._find_loaded(own_modules)
        for file in self._foreseen.keys() & self._loaded.keys():
            name, content = self._foreseen.pop(file)
            with contextlib.suppress(OSError):
                if loaded.read(file, self._loaded[file]).content != content:
                    self._doubt(name)
        self._follow(self._locate(own_modules), late=True)

    def _find_loaded(self, own_modules: Mapping[str, str]) -> None:
        for name, file in own_modules.items():
            if (module := sys.modules.get(name)) is not None and file not in self._loaded:
                # Any ordinary attribute access would set off a lazy module.
                names = object.__getattribute__(module, "__dict__")
                self._loaded[file] = self._loaded[os.path.realpath(file)] = names

    def _doubt(self, name: str) -> None:
        self._unsure.add(name)
        warn(
            f"{name} was saved while this process was starting or running, so the trial's copy of "
            "it may not be the code that runs. If the edit matters, start the trial again."
        )

    def scrub_again(self) -> None:
        """Mask secrets that have become known since the files were copied."""
        for name in self._files:
            copy = self._folder / name
            if rescrub(copy, self._scrub_for(name)):
                self._files[name] = _sha256(copy.read_bytes())

    def _locate(self, own_modules: Mapping[str, str]) -> Iterable[str]:
        for name, file in sorted(own_modules.items()):
            if name in ("__main__", "__mp_main__") or file in self._seen:
                continue
            places = (os.path.normpath(file), os.path.realpath(file))
            if inside := next(filter(self._layout.holds, places), None):
                yield inside
            elif self._layout.script is not None and "." not in name:
                self._skipped[self._layout.name_of(file)] = "outside the root"

    def _follow(self, files: Iterable[str], *, late: bool) -> None:
        # Files that are named come first, so that a limit costs only those that may be unused.
        named, folders = deque(files), deque[str]()
        while named or folders:
            path = (named or folders).popleft()
            if path in self._seen:
                continue
            self._seen.add(path)
            if os.path.isdir(path):
                found, is_complete = python_files(path)
                named += found
                if not is_complete:
                    self._skipped[self._layout.name_of(path)] = "too large to search in full"
            elif (text := self._copy(path, late=late)) and not late and self._is_python(path):
                for place in self._layout.imported_by(path, text):
                    (named if place.endswith(".py") else folders).append(place)
                if self._layout.script is not None and computes_imports(text):
                    folders += self._layout.import_path

    def _copy(self, path: str, *, late: bool) -> str | None:
        name = self._layout.name_of(path)
        try:
            if reason := self._refusal(path, name, late=late):
                self._skipped[name] = reason
                return None
            file = os.path.realpath(path)
            found = loaded.read(path, self._loaded.get(file))
            content = scrubbed(found.content, self._scrub_for(name))
        except OSError as error:
            self._skipped[name] = f"unreadable: {error.strerror}"
            return None
        copy = self._folder / name
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        except OSError as error:
            with contextlib.suppress(OSError):
                copy.unlink()
            self._skipped[name] = f"not written: {error.strerror}"
            warn(f"Cannot copy {name} to {self._folder}: {error.strerror}.", key="source copy")
            return None
        if not found.is_sure:
            self._doubt(name)
        elif file not in self._loaded:
            self._foreseen[file] = name, found.content
        self._bytes += len(content)
        self._files[name] = _sha256(content)
        return content.decode("utf-8", "surrogateescape")

    def _is_python(self, path: str) -> bool:
        return path.endswith(".py") or path == self._layout.script

    def _scrub_for(self, name: str) -> Callable[[str], str]:
        is_python = self._is_python(os.path.normpath(os.path.join(self._layout.root, name)))
        return _scrub_code if is_python else secrets.scrub

    def _refusal(self, path: str, name: str, *, late: bool) -> str | None:
        status = os.stat(path)
        if not os.path.isfile(path) or not (self._is_python(path) or path in self._layout.inputs):
            return "not Python source"
        if storable(name) != name:
            return "its name is not UTF-8"
        if late and status.st_mtime_ns > self._started_ns:
            return "changed after the trial started"
        if status.st_size > MAX_FILE_BYTES:
            return f"larger than {MAX_FILE_BYTES:,} bytes"
        if len(self._files) >= MAX_FILES:
            return f"past the limit of {MAX_FILES:,} files"
        if self._bytes + status.st_size > MAX_TOTAL_BYTES:
            return f"past the limit of {MAX_TOTAL_BYTES:,} bytes in all"
        return None


def scrubbed(content: bytes, scrub: Callable[[str], str] = secrets.scrub) -> bytes:
    """Mask a file's secrets and keep every other byte, in any encoding."""
    return scrub(content.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")


def rescrub(file: Path, scrub: Callable[[str], str] = secrets.scrub) -> bool:
    """Mask a stored file in place, and say whether that changed it."""
    before = file.read_bytes()
    after = scrubbed(before, scrub)
    if after != before:
        with files.replacing(file) as draft:
            draft.write_bytes(after)
    return after != before


def _sha256(content: bytes) -> str:
    import hashlib  # Loads OpenSSL, which a trial with no files can do without.

    return hashlib.sha256(content).hexdigest()


def _scrub_code(text: str) -> str:
    """Mask as `secrets.scrub` does, but only in literals and comments, so that it still runs."""
    spans = secrets.find(text)
    if not spans:
        return text
    import tokenize  # Few files get this far.

    try:
        edits = list(_edits(text, spans))
    except (tokenize.TokenError, SyntaxError):
        return secrets.scrub(text)  # It did not run before, either.
    for start, end, mask in reversed(edits):
        text = text[:start] + mask + text[end:]
    return text


def _edits(text: str, spans: list[secrets.Span]) -> Iterator[tuple[int, int, str]]:
    for kind, first, last in _tokens(text):
        if kind == "NUMBER":
            if any(start <= first and last <= end for start, end in spans):
                yield first, last, f'"{secrets.MASK}"'
            continue
        is_formatted = False
        if kind == "STRING":
            prefix, quote = re.findall(r"^(\w*)('''|\"\"\"|.)", text[first:last])[0]
            first, last = first + len(prefix + quote), last - len(quote)
            is_formatted = "f" in prefix.lower()
        elif kind == "COMMENT":
            first += 1
        elif not kind.endswith("STRING_MIDDLE"):
            continue
        for span in spans:
            start, end = max(span[0], first), min(span[1], last)
            if start < end and not (is_formatted and _ends_in_expression(text[first:start])):
                # A last backslash belongs to the quote that follows it.
                yield start, start + len(text[start:end].rstrip("\\")), secrets.MASK


def _tokens(text: str) -> Iterator[tuple[str, int, int]]:
    import tokenize

    # The tokenizer refuses undecodable bytes, and one letter keeps positions as well as another.
    lines = io.StringIO(re.sub(r"[^\0-\x7f]", "x", text)).readlines()
    offsets = [0, 0, *itertools.accumulate(map(len, lines))]
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.string:
            start, end = (offsets[line] + column for line, column in (token.start, token.end))
            yield tokenize.tok_name[token.type], start, end


def _ends_in_expression(part: str) -> bool:
    """Before Python 3.12 an f-string is one token, with the code between its braces."""
    found = re.search(r"\{([^{}]*)$", part.replace("{{", ""))
    return found is not None and len(re.findall("['\"]", found[1])) % 2 == 0
