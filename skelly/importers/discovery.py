"""Walking a source, and asking each importer what it recognises."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skelly.errors import Unreadable
from skelly.folder.names import DATABASE, TRIAL_FILE, TRIALS
from skelly.importers import track, trainer_state
from skelly.importers.lightning import versions as lightning
from skelly.importers.mlflow import stores as mlflow
from skelly.importers.ray_tune import results as ray_tune
from skelly.importers.runs import Importer, Request, Run, Skipped
from skelly.importers.tables import history
from skelly.importers.tensorboard import event_folders as tensorboard
from skelly.importers.wandb import exports as wandb

# Tools that also write another tool's format come before it, so that a run is imported once.
IMPORTERS: tuple[Importer, ...] = (
    track,
    mlflow,
    ray_tune,
    lightning,
    trainer_state,
    tensorboard,
    wandb,
    history,
)
# An installed package's sample data is nobody's run.
_NOT_ENTERED = frozenset({"__pycache__", "node_modules", "site-packages"})


class Found(NamedTuple):
    """A run, with the tool that wrote it."""

    tool: str
    run: Run


def discover(request: Request) -> Iterator[Found | Skipped | Path]:
    """Yield the runs under a source, what was skipped, and the files that nobody recognised."""
    source, used = request.source, set[Path]()
    if source.is_dir():
        yield from _walk(source, request, used, set())
    else:
        yield from _offer(source.parent, [source], request, used)
        if source not in used and source.parent not in used:
            yield source


def is_project(folder: Path) -> bool:
    """Say whether a folder is a skelly project."""
    return (folder / DATABASE).is_file() or any(folder.glob(f"{TRIALS}/*/{TRIAL_FILE}"))


def _walk(
    top: Path, request: Request, used: set[Path], seen: set[Path]
) -> Iterator[Found | Skipped | Path]:
    # Links are followed last, so that a run is named after its folder and not a `latest` link.
    folders, links = [top], list[Path]()
    while folders or links:
        folder = folders.pop() if folders else links.pop()
        if folder in used or (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            if is_project(folder) or (folder / "pyvenv.cfg").exists():
                continue
            names = sorted(os.listdir(folder), key=_natural)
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
    folder: Path, entries: list[Path], request: Request, used: set[Path]
) -> Iterator[Found | Skipped]:
    for importer in IMPORTERS:
        entries = [entry for entry in entries if entry not in used]
        if folder in used or not entries:
            return
        try:
            if claim := importer.claim(folder, entries, request):
                used.update(claim.used)
                for run in claim.runs:
                    yield run if isinstance(run, Skipped) else Found(importer.TOOL, run)
        except (OSError, Unreadable) as error:
            yield failure(entries[0] if len(entries) == 1 else folder, error)


def failure(path: Path, error: OSError | Unreadable) -> Skipped:
    """Describe a source that could not be read."""
    if isinstance(error, OSError):
        why = f"Cannot read {error.filename or path}: {error.strerror or error}."
        return Skipped(str(path), why, is_failure=True)
    return Skipped(str(path), str(error), is_failure=True)


def _natural(name: str) -> list[str | int]:
    """Sort `version_10` after `version_9`."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
