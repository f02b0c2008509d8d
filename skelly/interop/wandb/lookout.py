"""Telling the lookout that `skelly wandb` has posted, in cli/lookout.py, of a call of `init`."""

from __future__ import annotations

import contextlib
import os

from skelly.base import settings


def dismiss() -> None:
    """Its pipe is gone after the first time, and is not on another machine."""
    if pipe := os.environ.pop(settings.WANDB_LOOKOUT, None):
        # Also a reader, since a write must raise no SIGPIPE if the lookout has just left.
        with contextlib.suppress(OSError), open(pipe, "r+b", buffering=0) as writer:
            writer.write(b"\n")
