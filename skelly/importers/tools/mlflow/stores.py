"""Finding MLflow's stores: SQLite databases and `mlruns` folders."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRun
from skelly.importers.tools.mlflow import database, folders

TOOL = "MLflow"


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Recognise a run, an experiment, or a folder that holds experiments or databases."""
    if folder / folders.META in entries:
        if folders.is_run(folder):
            return Claim(folders.read_run(folder), entries)
        if folders.is_experiment(folder):
            return Claim(folders.read_experiment(folder), entries)
    readers: list[Iterator[SourceRun | Skipped]] = []
    used: list[Path] = []
    for entry in entries:
        is_named = entry.name == "mlflow.db" and entry.is_file()
        if is_named or database.is_sqlite(entry):
            is_expected = is_named or entry == request.source
            readers.append(database.read_database(entry, is_expected=is_expected))
            used += [entry, *database.companions(entry)]
    if readers:
        used += filter(_is_artifact_store, entries)
    if experiments := [e for e in entries if e.name.isdigit() and folders.is_experiment(e)]:
        readers += [*map(folders.read_experiment, experiments), folders.read_trash(folder)]
        used += [*experiments, *filter(_is_model_registry, entries)]
    return Claim(itertools.chain(*readers), used) if readers else None


def _is_artifact_store(path: Path) -> bool:
    # Runs from before a move to the database stay in `mlruns`, among the later artifacts.
    return path.name in database.ARTIFACT_FOLDERS and not any(path.glob(f"*/*/{folders.META}"))


def _is_model_registry(path: Path) -> bool:
    return path.name == "models" and any(path.glob(f"*/{folders.META}"))
