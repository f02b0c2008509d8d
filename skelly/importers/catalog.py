"""The importers.

To add one, write a module in `tools/` that is an `Importer` (`tools/track.py` is a short one), list
it in `IMPORTERS`, and name the tool in the help of `skelly import`. It only has to hand over a
`SourceRun` for each run: making trials, and knowing a run again, are done for it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from skelly.importers.runs import Claim, ImportRequest
from skelly.importers.tools import history, huggingface, ray_tune, track
from skelly.importers.tools.lightning import versions as lightning
from skelly.importers.tools.mlflow import stores as mlflow
from skelly.importers.tools.sacred import run_folders as sacred
from skelly.importers.tools.tensorboard import event_folders as tensorboard
from skelly.importers.tools.wandb import exports as wandb_exports
from skelly.importers.tools.wandb import run_folders as wandb


class Importer(Protocol):
    """A module that reads one tool's files."""

    TOOL: str

    def claim(self, folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
        """Recognise the tool's files among a folder's unused entries, cheaply.

        `entries` is in natural order. If SOURCE is a file, it is the only entry.
        """


# Tools that also write another tool's format come before it, so that a run is imported once.
IMPORTERS: tuple[Importer, ...] = (
    track,
    sacred,
    mlflow,
    ray_tune,
    wandb,
    lightning,
    huggingface,
    tensorboard,
    wandb_exports,
    history,
)
