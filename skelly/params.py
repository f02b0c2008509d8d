"""Turning whatever holds a trial's parameters into dotted names and plain values."""

from __future__ import annotations

import dataclasses
import enum
import math
import os
import re
from collections.abc import Iterator, Mapping, MutableSequence
from typing import Any

from skelly.errors import SkellyError
from skelly.text import brief, storable
from skelly.values import MAX_NAME_CHARS, MAX_NESTING, is_array, metric_value

MAX_PARAM_VALUES = 100_000
# The harness records its own as `skelly_seed` where a script's `seed` is something else.
SEEDS = ("seed", "skelly_seed")
_MAX_LISTED_ARRAY = 1_000


def flatten_params(params: object) -> dict[str, Any]:
    """Take a Mapping, Namespace or dataclass apart into dotted names and plain values."""
    if params is None:
        return {}
    if _fields(params) is None:
        raise SkellyError(
            f"params must be a dict, a Namespace or a dataclass, not {brief(params)}."
        )
    flat: dict[str, Any] = {}
    _Flattener().flatten(params, "", flat)
    return flat


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if any(base.__name__ in ("Namespace", "SimpleNamespace") for base in type(value).__mro__):
        return dict(vars(value))
    return None


class _Flattener:
    """Walks parameters, stopping at cycles and at the limits on depth and size."""

    def __init__(self) -> None:
        self._ancestors: list[int] = []
        self._visited = 0

    def flatten(self, value: Any, prefix: str, flat: dict[str, Any]) -> None:
        self._ancestors.append(id(value))
        for key, item in _readable_items(_fields(value) or {}):
            name = prefix + key
            if len(name) > MAX_NAME_CHARS:
                raise SkellyError(
                    f"The parameter name {brief(name)} has {len(name):,} characters; the limit is "
                    f"{MAX_NAME_CHARS:,}. Use a shorter name."
                )
            if _fields(item) and self._can_enter(item):
                self.flatten(item, f"{name}.", flat)
            elif name in flat:
                raise SkellyError(
                    f"Two parameters are both named {name!r} once nested names are joined with "
                    "'.'. Rename one of them."
                )
            else:
                flat[name] = self._leaf(item)
        self._ancestors.pop()

    def _can_enter(self, value: Any) -> bool:
        return id(value) not in self._ancestors and len(self._ancestors) <= MAX_NESTING

    def _leaf(self, value: Any) -> Any:
        self._visited += 1
        if self._visited > MAX_PARAM_VALUES:
            raise SkellyError(
                f"The parameters hold more than {MAX_PARAM_VALUES:,} values. Pass the name of "
                "large data as a parameter, and keep the data with skelly.artifact()."
            )
        if value is None:
            return None
        if isinstance(value, enum.Enum):
            return value.name or str(value)
        if is_array(value) and hasattr(value, "tolist"):
            value = _listed(value)
        fields = _fields(value)
        if fields is None and not _is_collection(value):
            try:
                return metric_value("", value)
            except SkellyError:
                return _readable(value)
        if not self._can_enter(value):
            return f"<{type(value).__name__} nested too deeply>"
        self._ancestors.append(id(value))
        try:
            if fields is not None:
                return {key: self._leaf(item) for key, item in _readable_items(fields)}
            items = [self._leaf(item) for item in value]
            return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
        finally:
            self._ancestors.pop()


def _is_collection(value: Any) -> bool:
    return isinstance(value, MutableSequence | tuple | set | frozenset)


def _listed(array: Any) -> Any:
    summary = f"<{type(array).__name__} of shape {tuple(array.shape)}>"
    try:
        return array.tolist() if math.prod(array.shape) <= _MAX_LISTED_ARRAY else summary
    except RuntimeError:  # A tensor with no data.
        return summary


def _readable_items(fields: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key in fields:
        try:
            item = fields[key]
        except Exception as error:  # noqa: BLE001 - a lazy config value, such as Hydra's "???"
            item = f"<{type(error).__name__}>"
        yield _readable(key), item


def _readable(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return storable(os.fsdecode(value))
    if callable(value) and hasattr(value, "__qualname__"):
        return storable(f"{getattr(value, '__module__', None) or ''}.{value.__qualname__}")
    try:
        text = str(value)
    except Exception:  # noqa: BLE001 - the user's __str__ must not fail the trial
        return f"<{type(value).__name__}>"
    # An address differs on every run, and would make equal trials look different.
    return storable(re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text))
