"""Ranks that come to be after a trial has begun: a process group forms, or rank 0 starts them."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from skelly.tracking import notices, ranks, runtime
from skelly.tracking.process import consolidations, groups
from skelly.tracking.process.places import Address


@functools.cache
def watch_for_groups() -> None:
    """From now on, hear of each process group that this process joins, and of what ZeRO gathers."""
    watch = functools.partial(groups.tell_of_new_groups, _on_new_group)
    runtime.imports.when_loaded(groups.MODULE, watch)
    runtime.imports.when_loaded(consolidations.MODULE, consolidations.listen)


def _on_new_group() -> None:
    if ranks.is_follower():
        _stop_being_a_guest()
    else:
        notices.post_again()
    for listener in list(runtime.group_listeners):
        listener()


def _stop_being_a_guest() -> None:
    """The children of `mp.spawn` all write to their parent's trial until they know their ranks."""
    from skelly.tracking.recorder import Observer

    for guest in runtime.guests:
        runtime.stand_ins[guest] = Observer.of(guest.trial, guest.journal.attempt)
    address = Address.parse(runtime.places.parent.address)
    if address.role in ("guest", "reopened"):
        runtime.places.adopt(str(address._replace(role="observer")), runtime.places.parent.note)


def starts_a_rank(command: Any, environment: Mapping[str, str] | None) -> bool:
    """Say whether a command runs this script again as another rank, as Lightning does."""
    if not environment or not isinstance(command, list | tuple) or len(command) < 2:
        return False
    is_another = any(environment.get(n) != os.environ.get(n) for n in ("RANK", "LOCAL_RANK"))
    if not is_another or environment.get("WORLD_SIZE", "1") == "1":
        return False
    module = getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", None)
    return list(command[1:3]) == ["-m", module] or _is_this_script(command[1])


def prepare_rank(
    command: Sequence[Any], environment: Mapping[str, str]
) -> tuple[list[Any], dict[str, str]]:
    """Return the command and variables with which such a rank does just what this process does."""
    if ranks.is_distributed() and not ranks.is_follower():
        notices.post_again()
    python, *words = command
    if runtime.run_target is not None and _is_this_script(words[0]):
        words[:1] = ["-m", "skelly", "run", runtime.run_target]
    return [python, *(runtime.rerun_arguments or words)], {
        **environment,
        **runtime.hidden_variables,
    }


def _is_this_script(word: Any) -> bool:
    return bool(sys.argv) and os.path.basename(os.fsdecode(word)) == os.path.basename(sys.argv[0])
