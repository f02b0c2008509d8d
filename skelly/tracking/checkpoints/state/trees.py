"""Walking the nested dicts, lists and tuples of a checkpoint."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

# The keys and indices that lead to a value.
Place = tuple[Any, ...]


class Share(dict[Any, Any]):
    """A dict of which each rank holds some entries, and any rank may need all."""


def is_dict(value: Any) -> bool:
    """Say whether a value is a dict to look into. A plain `torch.load` opens no subclass."""
    return type(value) in (dict, OrderedDict, Share)


def is_sequence(value: Any) -> bool:
    """Say whether a value is a list or tuple to look into."""
    return type(value) in (list, tuple)


def mapped(tree: Any, change: Callable[[Place, Any], Any], place: Place = ()) -> Any:
    """Return a tree of new containers, with what `change` makes of each leaf."""
    if is_sequence(tree):
        return type(tree)(mapped(item, change, (*place, i)) for i, item in enumerate(tree))
    if is_dict(tree):
        new = copy.copy(tree)  # Keeps a state dict's `_metadata`.
        new.update((key, mapped(item, change, (*place, key))) for key, item in tree.items())
        return new
    return change(place, tree)


def leaves(tree: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield each value that is no container, with its place."""
    if is_dict(tree) or is_sequence(tree):
        for key, item in tree.items() if is_dict(tree) else enumerate(tree):
            yield from leaves(item, (*place, key))
    else:
        yield place, tree


def at(tree: Any, place: Place) -> Any:
    """Return the value at a place, or None."""
    for key in place:
        if is_dict(tree):
            tree = tree.get(key)
        elif is_sequence(tree) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
        else:
            return None
    return tree


def replaced(tree: Any, place: Place, value: Any) -> Any:
    """Put a value at a place, and return the tree, which is a new one only if it is a tuple."""
    if not place:
        return value
    key, changeable = place[0], list(tree) if type(tree) is tuple else tree
    changeable[key] = replaced(tree[key], place[1:], value) if place[1:] else value
    return tuple(changeable) if type(tree) is tuple else tree


def name_of(place: Place) -> str:
    """Return a place as people and torch.distributed.checkpoint write it."""
    return ".".join(map(str, place))


def is_optimizers(tree: Any, place: Place) -> bool:
    """Say whether a place is in the state that an optimizer keeps for a parameter."""
    if len(place) < 3 or place[-3] != "state":
        return False
    return at(tree, (*place[:-3], "param_groups")) is not None
