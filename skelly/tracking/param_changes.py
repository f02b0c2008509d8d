"""How a trial's parameters differ from those that a checkpoint was saved under."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from skelly.base.messages import warn
from skelly.base.text import first_few
from skelly.base.values import decode, same
from skelly.folder.identity import MACHINE_PARAMS

# Each changed parameter's old and new value, or None where it had none.
Changes = Mapping[str, tuple[Any, Any]]

_SOUNDS_LIKE_SETTING = re.compile(
    r"(?i)(^|[._-])(lr|learning_?rate|wd|weight_?decay|momentum|betas?\d?|eps|sched\w*)($|[._-])"
)


def changes_between(old: dict[str, Any], new: dict[str, Any]) -> Changes:
    """Compare two sets of stored parameters, leaving out those that say where a trial runs."""
    pairs = {name: (decode(old.get(name)), decode(new.get(name))) for name in old | new}
    return {n: pair for n, pair in pairs.items() if n not in MACHINE_PARAMS and not same(*pair)}


def is_change(changes: Changes, old: Any, new: Any) -> bool:
    """Say whether some parameter has gone from the one plain value to the other."""
    return any(same(list(change), [old, new]) for change in changes.values())


def warn_if_unseen(changes: Changes) -> None:
    """Warn where the script loads an optimizer's state itself, out of skelly's sight."""
    if names := [name for name in changes if _SOUNDS_LIKE_SETTING.search(name)]:
        warn(
            f"{first_few(names)} has changed, but the script or its framework loads this "
            "checkpoint, which may put the old value back. Set the new one after loading, or give "
            "restore_checkpoint the optimizer and its schedule in a dict."
        )
