"""Making, from git's output, a diff of limited size that `git apply` takes."""

from __future__ import annotations

import contextlib
import fnmatch
import heapq
import itertools
import os
import re
from collections.abc import Iterable, Iterator

from skelly.tracking.provenance.git import GitFailed, WorkingTree
from skelly.tracking.provenance.source import scrubbed

MAX_DIFF_BYTES = 1_000_000
_MAX_READ_BYTES = 10_000_000
_MAX_FILES_NAMED = 100  # On one command line.
# Files of secrets, whose values have no shape to be known by.
_NEVER_DIFFED = (".env", ".env.*", "*.env", ".netrc", "*.pem", "*.key", "secrets.y*ml")
_HEADER = b"diff --git "


def diff(tree: WorkingTree) -> bytes:
    """Return the changes that `status` found in tracked files, with their secrets masked."""
    secret = [name for name in tree.changed if _is_never_diffed(name)]
    notes = [_note("as it may hold secrets", os.fsencode(name)) for name in secret]
    large = {name for name in tree.changed if _is_large(os.path.join(tree.top, name))}
    small = [name for name in tree.changed if name not in large]
    found = _in_batches(tree, small, _MAX_FILES_NAMED) if large else _patches(tree, None)

    def of_large_files() -> Iterator[bytes]:
        """These come last and alone, since git may take too long over one."""
        for name in sorted(large):
            try:
                yield from _patches(tree, [name])
            except GitFailed as error:
                notes.append(_note(f"as git failed ({error})", os.fsencode(name)))

    kept = _assemble(itertools.chain(found, of_large_files()), MAX_DIFF_BYTES)
    return b"".join([*notes, kept])


def _is_never_diffed(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name.rpartition("/")[2], pattern) for pattern in _NEVER_DIFFED)


def _is_large(file: str) -> bool:
    with contextlib.suppress(OSError):  # It was deleted.
        return os.lstat(file).st_size > MAX_DIFF_BYTES
    return False


def _patches(tree: WorkingTree, names: list[str] | None) -> Iterator[bytes]:
    """Yield the patch of each of these files, or of all. That of a huge one is cut short."""
    # Unlike `git diff`, this never refreshes the index, and ignores the user's diff settings.
    command = ["diff-index", "--patch", "--no-ext-diff", "--no-textconv", "HEAD"]
    chosen = tree.paths if names is None else [f":(literal){name}" for name in names]
    left_out = [f":(exclude,glob)**/{pattern}" for pattern in _NEVER_DIFFED]
    names = tree.changed if names is None else names
    limit = _MAX_READ_BYTES if names[1:] else MAX_DIFF_BYTES
    output = tree.ask(command, [*chosen, *left_out], limit)
    if len(output) <= limit or not names[1:]:
        yield from _by_file(output)
    else:  # Git was stopped, and the later files have not had their turn.
        yield from _in_batches(tree, names, min(len(names) // 2, _MAX_FILES_NAMED))


def _in_batches(tree: WorkingTree, names: list[str], size: int) -> Iterator[bytes]:
    for start in range(0, len(names), size):
        yield from _patches(tree, names[start : start + size])


def _by_file(output: bytes) -> Iterator[bytes]:
    """Split a diff. A file that became a link has two parts, which apply only together."""
    parts = filter(None, re.split(b"(?m)^(?=" + _HEADER + b")", output))
    return (b"".join(group) for _, group in itertools.groupby(parts, _name))


def _assemble(patches: Iterable[bytes], limit: int) -> bytes:
    """Join files' patches, dropping the largest until they fit. Comments say what is left out."""
    notes, size = [], 0
    largest_first: list[tuple[int, int, bytes]] = []
    for place, patch in enumerate(patches):
        if re.search(rb"(?m)^Binary files .* differ$", patch):
            notes.append(_note("as it is binary", _name(patch)))
            continue
        heapq.heappush(largest_first, (-len(patch), place, patch))
        size += len(patch)
        while size > limit:
            dropped = heapq.heappop(largest_first)[2]
            size -= len(dropped)
            notes.append(_note(f"to keep the diff under {limit:,} bytes", _name(dropped)))
    kept = []
    for _, _, patch in sorted(largest_first, key=lambda entry: entry[1]):
        masked = scrubbed(patch)
        if masked == patch or _expected(masked) == _expected(patch):
            kept.append(masked)
        else:
            notes.append(_note("as it does not apply once a secret is masked", _name(patch)))
            notes += [b"# " + line + b"\n" for line in masked.removesuffix(b"\n").split(b"\n")]
    return b"".join([*notes, *kept])


def _note(reason: str, name: bytes) -> bytes:
    """Return a line that names a file which is left out. `git apply` passes over it."""
    return f"# skelly: left out, {reason}: ".encode() + name.replace(b"\n", b"\\n") + b"\n"


def _name(patch: bytes) -> bytes:
    """Read `a/NAME b/NAME`, whose halves are equally long since renames are not looked for."""
    names = patch[len(_HEADER) : patch.find(b"\n")]
    return names[: len(names) // 2].replace(b"a/", b"", 1)


def _expected(patch: bytes) -> list[bytes]:
    """Return all that `git apply` checks: the old lines, and where new ones go."""
    return [b"+" if line.startswith(b"+") else line for line in patch.split(b"\n")]
