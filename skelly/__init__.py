"""skelly: track training runs in a folder, then name the best checkpoint."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from skelly.errors import SkellyError

if TYPE_CHECKING:
    from skelly.base.secrets import mark_secret
    from skelly.harness.decorator import experiment
    from skelly.harness.execution import execute, supply_args, supply_postprocess
    from skelly.postprocess.project import Project, df_from_proj
    from skelly.tracking.api import (
        alert,
        artifact,
        debug,
        load_checkpoint,
        metric,
        restore_checkpoint,
        save_checkpoint,
        trial,
        trial_dir,
        watch_gradients,
    )
    from skelly.tracking.media.audio import Audio
    from skelly.tracking.media.histogram import Histogram
    from skelly.tracking.media.image import Image
    from skelly.tracking.media.table import Table
    from skelly.tracking.media.video import Video
    from skelly.tracking.reopening import reopen

__version__ = "0.1.0"

__all__ = [
    "Audio",
    "Histogram",
    "Image",
    "Project",
    "SkellyError",
    "Table",
    "Video",
    "alert",
    "artifact",
    "debug",
    "df_from_proj",
    "execute",
    "experiment",
    "load_checkpoint",
    "mark_secret",
    "metric",
    "reopen",
    "restore_checkpoint",
    "save_checkpoint",
    "supply_args",
    "supply_postprocess",
    "trial",
    "trial_dir",
    "watch_gradients",
]

# Names load on first use, so that a training script never pays for pandas, nor a report for torch.
_HOMES = {
    "harness.decorator": ("experiment",),
    "harness.execution": ("execute", "supply_args", "supply_postprocess"),
    "postprocess.project": ("Project", "df_from_proj"),
    "base.secrets": ("mark_secret",),
    "tracking.media.audio": ("Audio",),
    "tracking.media.histogram": ("Histogram",),
    "tracking.media.image": ("Image",),
    "tracking.media.table": ("Table",),
    "tracking.media.video": ("Video",),
    "tracking.reopening": ("reopen",),
    "tracking.api": (
        "alert",
        "artifact",
        "debug",
        "load_checkpoint",
        "metric",
        "restore_checkpoint",
        "save_checkpoint",
        "trial",
        "trial_dir",
        "watch_gradients",
    ),
}
_KIT = ("datasets", "models", "optimizers", "training")

if not TYPE_CHECKING:  # Hidden from type checkers, which would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in _KIT:
            return importlib.import_module(f"skelly.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"skelly.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'skelly' has no attribute {name!r}")


def __dir__() -> list[str]:
    from importlib.util import find_spec

    # help() opens every name that is listed, and the light install cannot open the kit.
    return sorted([*__all__, *(_KIT if find_spec("torch") else ()), "__version__"])
