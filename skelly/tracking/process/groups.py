"""torch's default process group, as seen by code that must not import torch."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

MODULE = "torch.distributed.distributed_c10d"


def default_group() -> Any:
    """Return the default process group if there is one, and it has several ranks."""
    members = getattr(sys.modules.get(MODULE), "GroupMember", None)
    found = members and members.WORLD
    return found if found is not None and found.size() > 1 else None


def default_store() -> Any:
    """Return that group's key-value store, which one rank can use without the others."""
    return sys.modules[MODULE]._get_default_store()


def tell_of_new_groups(listener: Callable[[], None], module: Any) -> None:
    """Call `listener` whenever this process has joined a default group.

    Scripts bind `init_process_group` to names of their own, so what it calls is wrapped instead.
    """
    if (update := getattr(module, "_update_default_pg", None)) is None:
        return

    @functools.wraps(update)
    def update_then_tell(*args: Any, **kwargs: Any) -> None:
        update(*args, **kwargs)
        if default_group() is not None:
            listener()

    module._update_default_pg = update_then_tell
