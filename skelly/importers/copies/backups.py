"""Knowing a run's files again in a second folder of the same import."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path

from skelly.errors import SkellyError
from skelly.importers.copies.matching import RunCopy

_CHUNK_BYTES = 2**20


class Backups:
    """Finds the source whose files another repeats in name, size and content."""

    def __init__(self) -> None:
        self._first_of_size: dict[object, RunCopy] = {}
        self._by_content: dict[object, RunCopy] = {}
        self._digests: dict[Path, bytes] = {}

    def original_of(self, copy: RunCopy) -> RunCopy | None:
        """Return the earlier source that this one repeats. Only those of one size are read."""
        run = copy.run
        sizes = (copy.tool, run.own_id, run.part, *(file[:2] for file in copy.files))
        first = self._first_of_size.setdefault(sizes, copy) if copy.files else copy
        if first is not copy:
            try:
                if sizes not in self._by_content:
                    self._by_content[sizes] = self._by_content[sizes, self._content(first)] = first
                first = self._by_content.setdefault((sizes, self._content(copy)), copy)
            except (OSError, SkellyError):  # For the writer to report.
                return None
        if first.run.origin.resolve() == run.origin.resolve():
            return None
        # Runs that learn nothing may well write the same table.
        return first if run.own_id or run.part or copy.opens_with_a_curve else None

    def _content(self, copy: RunCopy) -> tuple[bytes, ...]:
        run = copy.run
        configs = map(self._file_digest, copy.configs)
        if run.origin.is_file():
            return self._file_digest(run.origin), *configs
        rows = _digest(ascii(row).encode() for row in run.rows())
        return rows, ascii((run.params, run.tags)).encode(), *configs

    def _file_digest(self, path: Path) -> bytes:
        if path not in self._digests:
            with open(path, "rb") as file:
                self._digests[path] = _digest(iter(lambda: file.read(_CHUNK_BYTES), b""))
        return self._digests[path]


def _digest(pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()
