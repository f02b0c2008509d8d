"""Which differences between the parameters of two ranks matter."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from skelly.base.text import brief, first_few, words_of
from skelly.base.values import same
from skelly.folder.identity import MACHINE_PARAMS, is_output

# The last word of a name that says where a rank runs, which is meant to differ.
_PLACES = frozenset(["cuda", "device", "gpu", "host", "hostname", "pid", "port"])
_AMOUNTS = frozenset(["n", "num", "per"])
_ROLES = frozenset(["chief", "main", "master", "primary", "zero"])
_NUMBERED = frozenset(["node", "proc", "process", "procid", "rank", "replica", "task", "worker"])
_CLOCKS = frozenset(["date", "now", "started", "time", "timestamp"])
# Scripts often turn these off on every rank but the first.
_REPORTING = frozenset(
    ["log", "logger", "logging", "print", "progress", "quiet", "save", "silent", "tensorboard"]
) | {"tqdm", "verbose", "verbosity", "wandb", "writer"}
_SUFFIXES = frozenset(["id", "ids", "idx", "index"])


class Differences(NamedTuple):
    """Descriptions of the parameters that a rank has other values for than rank 0.

    Attributes:
        settings: Those with which the ranks would train different things.
        doubtful: Those that look like a path, a time, a switch for output or the rank's number.
    """

    settings: list[str]
    doubtful: list[str]

    def __str__(self) -> str:
        return first_few([*self.settings, *self.doubtful])


def compare(first: Mapping[str, Any], own: Mapping[str, Any], rank: int) -> Differences:
    """Compare the parameters that both ranks were given. Rank 0 alone may be given any."""
    found = Differences([], [])
    for name, value in own.items():
        if name in first and not same(first[name], value) and not _is_placement(name, first[name]):
            kind = (
                found.doubtful if _is_doubtful(name, first[name], value, rank) else found.settings
            )
            kind.append(f"{name} is {brief(value)} and on rank 0 {brief(first[name])}")
    return found


def unshared(first: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    """Name the parameters, a seed among them, by which a process may be doing work of its own."""
    return [
        name
        for name, value in own.items()
        if not (name in first and same(first[name], value))
        and (is_seed(name) or not _is_placement(name, first.get(name)))
    ]


def is_seed(name: str) -> bool:
    """Say whether a parameter is named as a seed."""
    return "seed" in words_of(name)


def _is_placement(name: str, first: Any) -> bool:
    words = [word for word in words_of(name) if word not in _SUFFIXES]
    if name in MACHINE_PARAMS or is_seed(name):
        return True
    if _PLACES.intersection(words[-1:]):
        return _AMOUNTS.isdisjoint(words)
    if isinstance(first, bool):
        return not (_ROLES | {"rank"}).isdisjoint(words)
    # A rank of LoRA is no placement, and rank 0's is not 0.
    return first in (0, -1, None, "0") and not _NUMBERED.isdisjoint(words)


def _is_doubtful(name: str, first: Any, value: Any, rank: int) -> bool:
    if is_output(name) or _CLOCKS.intersection(words_of(name)[-1:]):
        return True
    if isinstance(first, float) or isinstance(value, float):
        return False
    if not _REPORTING.isdisjoint(words_of(name)):
        return True
    if isinstance(first, str | None) and isinstance(value, str | None):
        return re.search(r"[\d/\\]", f"{first}{value}") is not None
    return type(first) is type(value) is int and (first, value) == (0, rank)
