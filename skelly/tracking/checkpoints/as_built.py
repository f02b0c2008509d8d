"""Optimizers and their schedules as the script built them, which each checkpoint records.

A saved learning rate says nothing of what the script asked for, since schedules move it.
"""

from __future__ import annotations

import contextlib
import copy
import json
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch.optim import lr_scheduler

from skelly.base.values import same
from skelly.tracking.checkpoints.state import trees
from skelly.tracking.checkpoints.state.trees import Place, name_of

Group = dict[str, Any]
_NOT_SETTINGS = ("params", "param_names")
# What schedules add to a group, and then leave alone.
BOUNDS = ("initial_lr", "max_lr", "min_lr", "base_momentum", "max_momentum")
# What torch's schedules change as they go.
_POSITION = frozenset(
    ("last_epoch", "_step_count", "_last_lr", "T_cur", "T_i", "best", "num_bad_epochs")
) | {"cooldown_counter"}


class Built(NamedTuple):
    """An optimizer as it was first seen.

    Attributes:
        schedules: The state of each one that drives it, by its place.
        is_late: Whether that was at a save, by when training may have changed it.
    """

    groups: list[Group]
    schedules: dict[Place, Any]
    is_late: bool


# Not on the optimizer itself, whose attributes may be its state dict.
_first_seen: weakref.WeakKeyDictionary[Any, Built] = weakref.WeakKeyDictionary()


class Driven:
    """An optimizer in the script's dict, with the schedules there that drive it."""

    def __init__(
        self, place: Place, optimizer: Any, schedules: dict[Place, Any], late: bool
    ) -> None:
        self.place, self.optimizer, self.schedules = place, optimizer, schedules
        self.name = name_of(place)
        built = None
        with contextlib.suppress(TypeError):  # A wrapper may have no hash, or no weak reference.
            built = _first_seen.get(optimizer)
        if built is None:
            groups = [_settings(group) for group in optimizer.param_groups]
            states = {at: each.state_dict() for at, each in schedules.items()}
            built = Built(*copy.deepcopy((groups, states)), late)
            with contextlib.suppress(TypeError):
                _first_seen[optimizer] = built
        self.built = built
        self.defaults: Group = plain(getattr(optimizer, "defaults", {}))

    def description(self) -> dict[str, Any]:
        """Return as much as is known of how the script built it, as JSON."""
        groups, is_late = plain(self.built.groups), self.built.is_late
        if is_late:
            groups = [
                {k: v for k, v in group.items() if k in BOUNDS or self.is_default(k, v)}
                for group in groups
            ]
        schedules = {
            name_of(at): {"class": type(each).__name__, "settings": fixed(plain(built))}
            for at, each in self.schedules.items()
            if (built := self.built.schedules.get(at)) is not None
            if not is_late or type(each).__module__ == lr_scheduler.__name__
        }
        kind = type(self.optimizer).__name__
        described = {"class": kind, "defaults": self.defaults, "is_late": is_late}
        return described | {"groups": groups, "schedules": schedules}

    def is_default(self, key: str, value: Any) -> bool:
        """Say whether a group's value is the one that the optimizer was given for all."""
        return key in self.defaults and same(self.defaults[key], plain(value))


def note(state: Mapping[str, Any]) -> None:
    """Remember the optimizers as they are, before any is restored or trained."""
    optimizers_in(state, late=False)


def describe(state: Mapping[str, Any]) -> str:
    """Return what a checkpoint records of how its optimizers were built."""
    return json.dumps({each.name: each.description() for each in optimizers_in(state, late=True)})


def stateful_in(state: Mapping[str, Any]) -> dict[Place, Any]:
    """Find the objects in the script's dict that load a state dict."""
    return {at: leaf for at, leaf in trees.leaves(dict(state)) if hasattr(leaf, "load_state_dict")}


def optimizers_in(state: Mapping[str, Any], *, late: bool) -> list[Driven]:
    """Find the optimizers in the script's dict, noting those that are seen for the first time."""
    objects = stateful_in(state)
    # Accelerate wraps both, and its schedule steps several times or not at all.
    inner = {at: getattr(each, "scheduler", each) for at, each in objects.items()}
    found = []
    for place, optimizer in objects.items():
        if isinstance(groups := getattr(optimizer, "param_groups", None), list):
            schedules = {
                at: each
                for at, each in inner.items()
                if not hasattr(each, "param_groups")
                if getattr(getattr(each, "optimizer", None), "param_groups", None) is groups
            }
            found.append(Driven(place, optimizer, schedules, late))
    return found


def _settings(group: Group) -> Group:
    return {key: value for key, value in group.items() if key not in _NOT_SETTINGS}


def fixed(value: Any) -> Any:
    """Leave out of a schedule's plain state what only tells its place."""
    if isinstance(value, dict):
        return {key: fixed(item) for key, item in value.items() if key not in _POSITION}
    return list(map(fixed, value)) if isinstance(value, list) else value


def plain(value: Any) -> Any:
    """Return a value as JSON holds it. An object that it cannot hold is known by its class."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    is_plain = isinstance(value, int | float | str | None)
    return value if is_plain else type(value).__name__
