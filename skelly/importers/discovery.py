"""Walking a source, and asking each importer what it recognises."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from skelly.base.text import natural_key
from skelly.errors import BadFile
from skelly.folder.project_dir import ProjectDir
from skelly.importers.catalog import IMPORTERS
from skelly.importers.runs import ImportRequest, Skipped, SourceRun

# An installed package's sample data is nobody's run.
_NOT_ENTERED = frozenset({"__pycache__", "node_modules", "site-packages"})

# A run with the name of the tool that wrote it, or one that was skipped.
Found = tuple[str, SourceRun] | Skipped


def discover(request: ImportRequest) -> Iterator[Found | Path]:
    """Yield the runs under a source, what was skipped, and the files that nobody recognised."""
    source, used = request.source, set[Path]()
    if source.is_dir():
        yield from _walk(request, used)
    else:
        yield from _offer(source.parent, [source], request, used)
        if source not in used and source.parent not in used:
            yield source


def _walk(request: ImportRequest, used: set[Path]) -> Iterator[Found | Path]:
    seen: set[Path] = set()
    # Links are followed last, so that a run is named after its folder and not a `latest` link.
    folders, links = [request.source], list[Path]()
    while folders or links:
        folder = folders.pop() if folders else links.pop()
        if folder in used or (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            if ProjectDir(folder).holds_trials() or (folder / "pyvenv.cfg").exists():
                continue
            names = sorted(os.listdir(folder), key=natural_key)
        except OSError as error:
            yield Skipped(str(folder), f"it cannot be listed: {error.strerror}", is_failure=True)
            continue
        entries = [folder / name for name in names if name[0] != "." and name not in _NOT_ENTERED]
        entries = [entry for entry in entries if _is_file_or_folder(entry)]
        yield from _offer(folder, entries, request, used)
        if folder in used:
            continue
        entries = [entry for entry in entries if entry not in used]
        yield from (entry for entry in entries if not entry.is_dir())
        for entry in reversed(entries):
            if entry.is_dir():
                (links if entry.is_symlink() else folders).append(entry)


def _is_file_or_folder(path: Path) -> bool:
    """Leave out broken links, and pipes, which would block their reader."""
    return os.path.isfile(path) or os.path.isdir(path)


def _offer(
    folder: Path, entries: list[Path], request: ImportRequest, used: set[Path]
) -> Iterator[Found]:
    for importer in IMPORTERS:
        entries = [entry for entry in entries if entry not in used]
        if folder in used or not entries:
            return
        try:
            if claim := importer.claim(folder, entries, request):
                used.update(claim.used)
                for run in claim.runs:
                    yield run if isinstance(run, Skipped) else (run.tool or importer.TOOL, run)
        except (OSError, BadFile) as error:
            yield Skipped.failure(entries[0] if len(entries) == 1 else folder, error)
