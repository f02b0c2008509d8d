"""The `_skelly` entry, which skelly adds to a checkpoint of either kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skelly.errors import SkellyError
from skelly.tracking import randomness
from skelly.tracking.checkpoints import as_built

OWN_KEY = "_skelly"


def build(state: Mapping[str, Any], iteration: int) -> dict[str, Any]:
    """Return what skelly adds to a checkpoint of either kind, given the script's dict."""
    if OWN_KEY in state:
        raise SkellyError(f"The checkpoint key {OWN_KEY!r} is skelly's own. Use another key.")
    return {
        "iteration": iteration,
        "random": randomness.capture(),
        "built": as_built.describe(state),
    }


def built_of(saved: Mapping[str, Any]) -> str | None:
    """Return what a checkpoint of either kind records of how its optimizers were built."""
    built: str | None = saved.get(OWN_KEY, {}).get("built")
    return built
