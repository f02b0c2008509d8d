"""Reading a trial's copy of its source, and comparing two copies line by line."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from skelly.base import files
from skelly.base.text import printable
from skelly.folder.names import SOURCE

# Twice what a trial ever copies, so only files that were put there by hand are left out.
_MAX_BYTES = 10_000_000
# Matching lines takes quadratic time.
_MAX_LINES = 10_000


def read_snapshot(trial_dir: Path) -> dict[str, bytes]:
    """Return the regular files in `source/` by relative name. No link is followed."""
    root = trial_dir / SOURCE
    found, room = {}, _MAX_BYTES
    for folder, _, names in () if root.is_symlink() else os.walk(root):
        for path in (Path(folder, name) for name in names if not files.is_draft(name)):
            with contextlib.suppress(OSError):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) and status.st_size <= room:
                    room -= status.st_size
                    found[path.relative_to(root).as_posix()] = path.read_bytes()
    return found


def diff_lines(first: Mapping[str, bytes], second: Mapping[str, bytes]) -> Iterator[str]:
    """Yield the lines of a unified diff, each with its newline. Line endings do not count."""
    import difflib

    for name in sorted({*first, *second}):
        if first.get(name) == second.get(name):
            continue
        old, new = _lines(first.get(name, b"")), _lines(second.get(name, b""))
        if old != new and max(len(old), len(new)) > _MAX_LINES:
            yield f"{printable(name)} differs, and is longer than {_MAX_LINES:,} lines.\n"
            continue
        labels = [
            f"{side}/{printable(name)}" if name in files else "/dev/null"
            for side, files in (("a", first), ("b", second))
        ]
        yield from difflib.unified_diff(old, new, labels[0], labels[1])


def _lines(content: bytes) -> list[str]:
    # Split as bytes, since text is also split at form feeds and Unicode separators.
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return [line.decode("utf-8", "backslashreplace") + "\n" for line in lines]
