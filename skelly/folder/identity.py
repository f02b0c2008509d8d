"""Which trials are the same work, and which are seeds of one configuration.

`earlier_forms` extends this to parameters that an earlier release stored differently.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

# The harness records its own as `skelly_seed` where a script's `seed` is something else.
SEEDS = ("seed", "skelly_seed")
# Whichever node runs a trial may choose these, so they make no difference unless they are swept.
PLACEMENT = frozenset(("cuda", "device", "local_rank"))
# A resume may also find the same data in another place. Two trials may have had other data there.
MACHINE_PARAMS = PLACEMENT | {"dataroot"}

_OWN_KEYS = frozenset({float, int, str, type(None)})
_PROCESSOR = r"(?i)(auto|cpu|cuda|gpu|hpu|mps|npu|tpu|xla|xpu|\d+)(:\d+)?"


class ParamTable:
    """Several trials' parameters, compared by what their values mean.

    Attributes:
        names: Every parameter, in the order first seen.
    """

    def __init__(self, params: Sequence[Mapping[str, Any]]) -> None:
        self.names = list(dict.fromkeys(chain.from_iterable(params)))
        self._count = len(params)
        columns = param_values(params, [*self.names, *SEEDS])
        self._columns = {name: value_keys(values) for name, values in columns.items()}

    def keys(self, names: Sequence[str]) -> list[tuple[Hashable, ...]]:
        """Return, for each trial, a key that it shares with those that agree in these names."""
        if not names:
            return [()] * self._count
        return list(zip(*(self._columns[name] for name in names), strict=True))

    @functools.cached_property
    def varying(self) -> list[str]:
        """The parameters that differ between trials, the seeds aside."""
        return [n for n in self.names if n not in SEEDS and len(set(self._columns[n])) > 1]

    @functools.cached_property
    def defining(self) -> list[str]:
        """The parameters that tell configurations apart: those that vary, and not by chance."""
        placing = [name for name in self.varying if self._is_placement(name)]
        others = [name for name in self.varying if name not in placing]
        return [n for n in self.varying if n not in placing or self._is_swept(n, others)]

    def _is_placement(self, name: str) -> bool:
        """A `device` such as "pixel" is the subject of the work."""
        texts = (value for value in set(self._columns[name]) if isinstance(value, str))
        return name in PLACEMENT and all(re.fullmatch(_PROCESSOR, text) for text in texts)

    def _is_swept(self, name: str, others: list[str]) -> bool:
        """Say whether some trials that agree in the others, and in their seed, differ in this."""
        rest = [*others, *SEEDS]
        return len(set(self.keys([*rest, name]))) > len(set(self.keys(rest)))


def param_values(params: Iterable[Mapping[str, Any]], names: list[str]) -> dict[str, Sequence[Any]]:
    """Return each parameter's value in every trial, or None where a trial lacks it."""
    # Trial by trial, which is several times as quick as a pass over all of them for each name.
    rows = [tuple(map(each.get, names)) for each in params]
    return dict(zip(names, zip(*rows, strict=True) if rows else [()] * len(names), strict=True))


def value_key(value: Any) -> Hashable:
    """Return a key under which 1 is 1.0 but not True, and NaN is NaN."""
    if isinstance(value, list):
        return ("list", *map(value_key, value))
    if isinstance(value, dict):
        return frozenset((name, value_key(item)) for name, item in value.items())
    return (repr(value),) if isinstance(value, bool) or value != value else value


def value_keys(values: Sequence[Any]) -> Sequence[Hashable]:
    """Return the key of each value. Most parameters need no look at each."""
    if set(map(type, values)) <= _OWN_KEYS and all(map(operator.eq, values, values)):
        return values
    return list(map(value_key, values))


def comparable(value: Any) -> Any:
    """Make 1.0 and 1 alike: an untouched default may be one, and the same value given the other."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_same_script(recorded: dict[str, Any], launch: dict[str, Any]) -> bool:
    """Say whether two launches ran the same function of the same script."""
    if "imported" in recorded or recorded.get("function") != launch.get("function"):
        return False
    if recorded.get("module") and recorded.get("module") == launch.get("module"):
        return True
    old, new = recorded.get("script"), launch.get("script")
    if not old or not new:
        return old == new and recorded.get("module") == launch.get("module")
    # A script that is no longer where it was has moved with its folder, or to another machine.
    return Path(old).name == Path(new).name and (not Path(old).exists() or Path(old).samefile(new))
