"""Making, from git's output, a diff of limited size that `git apply` takes."""

from __future__ import annotations

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator

from skelly.base import secrets

_HEADER = b"diff --git "


def by_file(output: bytes) -> Iterator[bytes]:
    """Split a diff. A file that became a link has two parts, which apply only together."""
    parts = filter(None, re.split(b"(?m)^(?=" + _HEADER + b")", output))
    return (b"".join(group) for _, group in itertools.groupby(parts, _name))


def assemble(patches: Iterable[bytes], limit: int) -> bytes:
    """Join files' patches, dropping the largest until they fit. Comments say what is left out."""
    notes, size = [], 0
    largest_first: list[tuple[int, int, bytes]] = []
    for place, patch in enumerate(patches):
        if re.search(rb"(?m)^Binary files .* differ$", patch):
            notes.append(note("as it is binary", _name(patch)))
            continue
        heapq.heappush(largest_first, (-len(patch), place, patch))
        size += len(patch)
        while size > limit:
            dropped = heapq.heappop(largest_first)[2]
            size -= len(dropped)
            notes.append(note(f"to keep the diff under {limit:,} bytes", _name(dropped)))
    kept = []
    for _, _, patch in sorted(largest_first, key=lambda entry: entry[1]):
        text = secrets.scrub(patch.decode("utf-8", "surrogateescape"))
        masked = text.encode("utf-8", "surrogateescape")
        if masked == patch or _expected(masked) == _expected(patch):
            kept.append(masked)
        else:
            notes.append(note("as it does not apply once a secret is masked", _name(patch)))
            notes += [b"# " + line + b"\n" for line in masked.removesuffix(b"\n").split(b"\n")]
    return b"".join([*notes, *kept])


def note(reason: str, name: bytes) -> bytes:
    """Return a line that names a file which is left out. `git apply` passes over it."""
    return f"# skelly: left out, {reason}: ".encode() + name.replace(b"\n", b"\\n") + b"\n"


def _name(patch: bytes) -> bytes:
    """Read `a/NAME b/NAME`, whose halves are equally long since renames are not looked for."""
    names = patch[len(_HEADER) : patch.find(b"\n")]
    return names[: len(names) // 2].replace(b"a/", b"", 1)


def _expected(patch: bytes) -> list[bytes]:
    """Return all that `git apply` checks: the old lines, and where new ones go."""
    return [b"+" if line.startswith(b"+") else line for line in patch.split(b"\n")]
