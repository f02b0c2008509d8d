"""Noting which parameters were objects, and making those objects again from their stored text."""

from __future__ import annotations

import enum
import functools
import sys
from pathlib import PurePath
from typing import Any

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
# Only these are ever called, since the name comes from a file.
_READ_THEIR_TEXT = ("torch.device", "decimal.Decimal", "fractions.Fraction", "builtins.complex")


def describe(value: object, depth: int = 8) -> Any:
    """Return what a stored value leaves out, or None if it comes back as it was.

    That is a class's full name, a collection's name followed by its items' descriptions, or a
    dict of descriptions.
    """
    kind = type(value)
    if kind in _PLAIN or (isinstance(value, float) and not isinstance(value, enum.Enum)):
        return None
    if depth and isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: describe(item, depth - 1) for key, item in value.items()} or None
    if depth and kind in _COLLECTIONS.values():
        items = [describe(item, depth - 1) for item in value]  # type: ignore[attr-defined]
        if any(items):
            return [kind.__name__, *items]
        return None if kind is list else [kind.__name__]
    return f"{kind.__module__}.{kind.__qualname__}"


def rebuild(name: str, stored: dict[str, Any], description: Any) -> Any:
    """Make the value stored under a name, or under its dotted parts.

    Raises:
        LookupError, TypeError, ValueError: If the stored form is not enough.
    """
    if name in stored or not isinstance(description, dict):
        return _rebuilt(stored[name], description)
    return {key: rebuild(f"{name}.{key}", stored, item) for key, item in description.items()}


def _rebuilt(value: Any, description: Any) -> Any:
    if description is None:
        return value
    if isinstance(description, dict):
        return {key: _rebuilt(value[key], item) for key, item in description.items()}
    if isinstance(description, list):
        kind, *items = description
        pairs = zip(value, items or [None] * len(value), strict=True)
        return _COLLECTIONS[kind](_rebuilt(*pair) for pair in pairs)
    if description.startswith("pathlib."):  # Its module's name depends on Python's version.
        description = "pathlib.PurePath" if "Pure" in description else "pathlib.Path"
    if description.startswith("numpy.") and isinstance(value, int | float):
        return value
    if description in ("builtins.function", "builtins.builtin_function_or_method"):
        return _imported(value)
    cls = _imported(description)
    if isinstance(cls, enum.EnumMeta):
        return cls[value]
    if issubclass(cls, PurePath) or description in _READ_THEIR_TEXT:
        return cls(value)
    if type(found := _imported(str(value))) is not cls:  # A class, or a constant such as a dtype.
        raise LookupError(value)
    return found


def _imported(dotted: str) -> Any:
    """Find a name among the modules that are loaded already, else in the script."""
    parts = dotted.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        # A script has one name when it is imported, and another when it is run.
        for home in (".".join(parts[:cut]), *(["__main__"] if cut == 1 else [])):
            try:
                return functools.reduce(getattr, parts[cut:], sys.modules[home])
            except (KeyError, AttributeError):
                continue
    raise LookupError(dotted)
