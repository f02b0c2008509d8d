"""The `_skelly` entry, which skelly adds to a checkpoint of either kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skelly.errors import SkellyError
from skelly.tracking import randomness
from skelly.tracking.checkpoints import as_built, optimizer_settings
from skelly.tracking.param_changes import Changes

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


def amend(state: Mapping[str, Any], saved: Mapping[str, Any], changes: Changes) -> None:
    """Before a checkpoint of either kind is loaded, give it the settings that have changed."""
    optimizer_settings.amend(state, saved, saved.get(OWN_KEY, {}).get("built"), changes)
