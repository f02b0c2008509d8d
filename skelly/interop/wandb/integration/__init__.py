"""The callbacks that W&B, and not the library, provides."""

from __future__ import annotations

import sys
from typing import Any

from skelly.interop.wandb.errors import UsageError


def open_run(caller: str) -> Any:
    """Return `wandb.run`, which a callback cannot do without."""
    run = sys.modules[__name__.rpartition(".")[0]].run
    if run is None:
        raise UsageError(f"{caller} needs a run. Call wandb.init() first.", kind="outside_trial")
    return run
