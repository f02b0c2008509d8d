"""Turning whatever holds a trial's parameters into dotted names and plain values.

Other packages use only this module. `objects` reads an object's fields. `attributes` tells its
settings from its state and `fingerprints` hashes it; most trials need neither, and load neither.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import math
import re
from collections.abc import Mapping
from typing import Any

from skelly.base.params import objects
from skelly.base.params.objects import (
    IN_PART,
    Hidden,
    is_a,
    is_collection,
    readable,
    readable_items,
)
from skelly.base.secrets import MASK, may_be_setting
from skelly.base.text import brief
from skelly.base.values import MAX_NAME_CHARS, MAX_NESTING, is_array, metric_value
from skelly.errors import SkellyError

MAX_PARAM_VALUES = 100_000
_MAX_LISTED_ARRAY = 1_000
_PLAIN = frozenset((bool, int, float, str, type(None)))


def flatten_params(params: object) -> dict[str, Any]:
    """Take a mapping or a config object apart into dotted names and plain values."""
    if params is None:
        return {}
    fields = objects.container_fields(params)
    if fields is None and (found := objects.config_fields(params, with_state=True)) is not None:
        fields = objects.guarded(params, found)
    if fields is None:
        raise SkellyError(
            "params must be a dict, or an object with fields such as a Namespace or a dataclass, "
            f"not {brief(params)}."
        )
    return _Flattener().flatten(params, fields)


def flatten_as_text(params: object) -> dict[str, Any]:
    """Return parameters as skelly 0.1.0 stored them, which kept only the text of an object."""
    fields = objects.container_fields(params)
    return {} if fields is None else _TextFlattener().flatten(params, fields)


def dataclass_marks(params: object, name: str = "", depth: int = 4) -> dict[str, list[str]]:
    """Return what each dataclass's fields leave out: its class, and a hash of other attributes."""
    marks = {}
    fields = objects.container_fields(params) if depth else None
    if dataclasses.is_dataclass(params) and fields is not None:
        from skelly.base.params.fingerprints import short_hash

        # The class of all the parameters is no choice between methods, and may be renamed.
        kind = type(params).__name__ if name else ""
        marks[name or "params"] = [kind, short_hash(objects.undeclared(params))]
    for key, item in readable_items(fields or {}):
        if type(item) not in _PLAIN:
            with contextlib.suppress(Exception):  # One that cannot be read has had its warning.
                marks |= dataclass_marks(item, f"{name}.{key}" if name else key, depth - 1)
    return marks


class FullText(str):
    """The text of an object that shows all its settings, or all that are not at their default."""

    __slots__ = ()


def hides_settings(name: str, value: object) -> bool:
    """Say whether different settings could well have been stored as this one value."""
    if isinstance(value, dict):
        return any(hides_settings(key, item) for key, item in value.items())
    if isinstance(value, list):
        return any(hides_settings(name, item) for item in value)
    if not isinstance(value, str):
        return False
    if value == MASK:
        return may_be_setting(name)
    if value.endswith(IN_PART):
        return True
    return objects.tells_nothing(value) and not re.search(r" #[0-9a-f]{12}$", value)


class _Flattener:
    """Walks parameters, stopping at cycles and at the limits on depth and size."""

    def __init__(self, limit: int = MAX_PARAM_VALUES) -> None:
        self._ancestors: list[Any] = []
        self._visited, self._limit = 0, limit

    def flatten(self, value: Any, fields: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
        flat: dict[str, Any] = {}
        self._add(value, fields, prefix, flat)
        return flat

    def _add(
        self, owner: Any, fields: Mapping[Any, Any], prefix: str, flat: dict[str, Any]
    ) -> None:
        self._ancestors.append(owner)
        for key, item in readable_items(fields):
            name = prefix + key
            if len(name) > MAX_NAME_CHARS:
                raise SkellyError(
                    f"The parameter name {brief(name)} has {len(name):,} characters; the limit is "
                    f"{MAX_NAME_CHARS:,}. Use a shorter name.",
                    kind="too_large",
                )
            depth = len(self._ancestors)
            try:
                inner = self._fields(key, item)
                if inner and self._can_enter(item):
                    self._add(item, inner, f"{name}.", flat)
                elif name in flat:
                    raise SkellyError(
                        f"Two parameters are both named {name!r} once nested names are joined with "
                        "'.'. Rename one of them.",
                        kind="ambiguous",
                    )
                else:
                    flat[name] = self._leaf(key, item, inner)
            except Exception as error:  # noqa: BLE001 - the user's object must not fail the trial
                del self._ancestors[depth:]
                flat[name] = _unreadable(item, error)
        self._ancestors.pop()

    def _item(self, key: str, value: Any) -> Any:
        try:
            return self._leaf(key, value, self._fields(key, value))
        except Exception as error:  # noqa: BLE001 - the user's object must not fail the trial
            return _unreadable(value, error)

    def _fields(self, key: str, value: Any) -> Mapping[Any, Any] | None:
        if type(value) in _PLAIN or isinstance(value, Hidden):
            return None
        if (fields := objects.container_fields(value)) is not None:
            is_in_object = any(map(_is_object, self._ancestors))
            if not is_in_object or len(fields) > objects.MAX_OBJECT_VALUES:
                return None if is_in_object and objects.is_store(value) else fields
            if len(shown := objects.guarded(value, fields)) < len(fields):
                raise SkellyError(
                    f"Two keys of {key!r} have the same text. Rename one of them.", kind="ambiguous"
                )
            return shown
        if (found := objects.config_fields(value)) is None:
            return None
        fields = found if isinstance(value, tuple) else objects.guarded(value, found)
        owner = next(each for each in reversed(self._ancestors) if not _is_list(each))
        if not fields or found.is_partial or not objects.is_class_implied(value, key, owner):
            name = objects.class_of(value).__name__ + (IN_PART if found.is_partial else "")
            fields = {"__class__": name, **fields}
        return fields if self._is_small(value, fields) else None

    def _is_small(self, value: Any, fields: Mapping[Any, Any]) -> bool:
        # Half of each limit is left for the other parameters, and for the start of the name.
        room = (self._limit - self._visited) // 2
        limit = room if objects.is_declared(value) else min(room, objects.MAX_OBJECT_VALUES)
        try:
            _Measurer(limit).flatten(value, fields, "." * (MAX_NAME_CHARS // 2))
        except SkellyError:
            return False
        return True

    def _can_enter(self, value: Any) -> bool:
        is_cycle = any(value is each for each in self._ancestors)
        return not is_cycle and len(self._ancestors) <= MAX_NESTING

    def _leaf(self, key: str, value: Any, fields: Mapping[Any, Any] | None) -> Any:
        self._visited += 1
        if self._visited > self._limit:
            raise SkellyError(
                f"The parameters hold more than {MAX_PARAM_VALUES:,} values. Pass the name of "
                "large data as a parameter, and keep the data with skelly.artifact().",
                kind="too_large",
            )
        if value is None:
            return None
        if isinstance(value, enum.Enum):
            return value.name or str(value)
        if fields is None and _is_array(value) and hasattr(value, "tolist"):
            try:
                if math.prod(value.shape) > _MAX_LISTED_ARRAY:
                    return self._text(value)
                if (value := self._listed(value)) is None:
                    return None
            except RuntimeError:  # A tensor with no data, or a sparse one.
                return self._text(value)
        if fields is None and not is_collection(value):
            if isinstance(value, int | float | str) or _is_array(value):
                try:
                    return metric_value("", value)
                except SkellyError:
                    return readable(value)
            return self._text(value)
        if not self._can_enter(value):
            return f"<{type(value).__name__} nested too deeply>"
        self._ancestors.append(value)
        try:
            if fields is not None:
                return {k: self._item(k, v) for k, v in readable_items(fields)}
            items = [self._item(key, item) for item in value]
            return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
        finally:
            self._ancestors.pop()

    def _listed(self, array: Any) -> Any:
        if is_a(array, "pandas", "Series") and array.index.tolist() != list(range(len(array))):
            return list(zip(array.index.tolist(), array.tolist(), strict=True))
        return array.tolist()

    def _text(self, value: Any) -> str:
        from skelly.base.params.fingerprints import (
            identifying_text,  # Most trials have no such parameter.
        )

        return identifying_text(value)


class _Measurer(_Flattener):
    """Raises for an object that is too large to take apart, or whose names cannot be stored."""

    def _is_small(self, value: Any, fields: Mapping[Any, Any]) -> bool:
        return True  # It counts towards the object that holds it.

    def _text(self, value: Any) -> str:
        return ""


class _TextFlattener(_Flattener):
    """Takes only containers apart."""

    def _fields(self, key: str, value: Any) -> Mapping[Any, Any] | None:
        return objects.container_fields(value)

    def _listed(self, array: Any) -> Any:
        return array.tolist()

    def _text(self, value: Any) -> str:
        text = objects.array_text(value) if _is_array(value) else readable(value)
        return FullText(text) if objects.shows_all(value, text) else text


def _unreadable(value: Any, error: Exception) -> str:
    from skelly.base.params.fingerprints import unreadable_text

    if isinstance(error, SkellyError):  # A limit, and no fault of the object's.
        raise error
    return unreadable_text(value, error)


def _is_object(value: Any) -> bool:
    return not is_collection(value) and objects.container_fields(value) is None


def _is_list(value: Any) -> bool:
    return is_collection(value) and not objects.is_declared(value)


def _is_array(value: Any) -> bool:
    """Ask the class first, since a config's `__getattr__` may answer, or raise, for any name."""
    return hasattr(type(value), "item") and is_array(value)
