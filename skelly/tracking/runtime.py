"""All that tracking keeps for a whole process, and the hooks that it sets there."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

# What `skelly run`, `supply_args` or a rerun leaves for the script's `execute`. Only the harness
# looks inside.
invocation: Any = None
# If set, `skelly.trial` passes its arguments to this, and returns the `Trial` that it makes.
block_hook: Callable[..., Any] | None = None
# What each trial with an unsure match was taken for. It cannot also be the next setting of a loop.
taken_for: dict[Path, dict[str, Any]] = {}


def start_afresh() -> None:
    """Forget what earlier scripts and trials left, as a process that runs many tests must."""
    global invocation, block_hook
    invocation = block_hook = None
    taken_for.clear()
