"""The environment in which `import wandb` gives skelly's stand-in."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from skelly.base import settings

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "interop", "wandb-path")

# Another installation's folder ends in the same way, as that of the machine which sent a job does.
_ENDING = os.path.join("", "skelly", "interop", "wandb-path")


def is_on(environ: Mapping[str, str] = os.environ) -> bool:
    """Say whether a process with these variables runs under the stand-in."""
    return any(entry.endswith(_ENDING) for entry in _path(environ))


def variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return what to set over these variables, on the machine where the command is to run."""
    path = [FOLDER, *(entry for entry in _path(environ) if not entry.endswith(_ENDING))]
    # A shell script that replaces $PYTHONPATH gets the real W&B, which must then stay offline.
    # Its other word for that, `offline`, makes Accelerate start each run twice.
    mode = "disabled" if environ.get("WANDB_MODE", "").lower() == "disabled" else "dryrun"
    return {
        "PYTHONPATH": os.pathsep.join(path),
        "WANDB_MODE": mode,
        "WANDB_ERROR_REPORTING": "false",
    }


def _path(environ: Mapping[str, str]) -> list[str]:
    path = environ.get("PYTHONPATH")
    return path.split(os.pathsep) if path else []


def dismiss_lookout() -> None:
    """Tell cli/lookout.py of a call of `init`. Its pipe may be gone, or on another machine."""
    if pipe := os.environ.pop(settings.WANDB_LOOKOUT, None):
        # Also a reader, since a write must raise no SIGPIPE if the lookout has just left.
        with contextlib.suppress(OSError), open(pipe, "r+b", buffering=0) as writer:
            writer.write(b"\n")
