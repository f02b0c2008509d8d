"""The plain values in jsonpickle's JSON. Nothing that it names is imported, built or called."""

from __future__ import annotations

import base64
import math
import re
import zlib
from typing import Any

import numpy as np

OBJECT: Any = object()

_MAX_ARRAY_BYTES = 64 << 20
_SEQUENCES = ("py/tuple", "py/set", "py/seq")
_NAMES = ("py/type", "py/function", "py/mod", "py/repr")
_NUMBER_TYPE = re.compile(r"bool|(u?int|float)(8|16|32|64)")


def plain(value: Any) -> Any:
    """Return a value with `OBJECT` in place of whatever only unpickling could give.

    That includes a `py/id`. It counts objects in an order that Sacred loses by sorting the keys.
    """
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if not any(key.startswith("py/") for key in value):
        return _fields(value)
    try:
        return _tagged(value)
    except (AttributeError, LookupError, TypeError, ValueError, zlib.error):
        return OBJECT


def _fields(value: dict[str, Any]) -> dict[str, Any]:
    fields = (key for key in value if not key.startswith("py/"))
    return {key.removeprefix("json://"): plain(value[key]) for key in fields}


def _tagged(value: dict[str, Any]) -> Any:
    if tag := next((tag for tag in _SEQUENCES if tag in value), None):
        items = list(plain(value[tag]))
        return sorted(items, key=repr) if tag == "py/set" else items
    if tag := next((tag for tag in _NAMES if tag in value), None):
        return value[tag].rpartition("/")[2]
    if "py/reduce" in value:
        return _reduced(*plain(value["py/reduce"]))
    kind = value["py/object"]
    if kind == "numpy.ndarray":
        return _array(value)
    if kind.startswith("numpy."):
        return plain(value["value"])
    fields = plain(value["py/state"]) if "py/state" in value else _fields(value)
    if kind.endswith(("dict", "Dict", "Namespace")):
        return {name: x for name, x in fields.items() if name != "default_factory"}
    if not fields or "__reduce__" in fields or kind.startswith(("pandas.", "torch.Tensor")):
        return OBJECT
    # Two objects may differ in nothing but their class.
    return {"class": kind} | fields


def _reduced(maker: str, arguments: list[Any], *rest: Any) -> Any:
    if maker.startswith("pathlib."):
        return re.sub("^//", "/", "/".join(arguments))
    if maker == "collections.OrderedDict":
        return {str(key): item for key, item in (arguments[0] if arguments else rest[2] or ())}
    is_call = all(isinstance(x, str | int | float) for x in arguments) and not any(rest)
    # Such as an Enum's member, a range or a torch.device.
    return f"{maker.rpartition('.')[2]}({', '.join(map(repr, arguments))})" if is_call else OBJECT


def _array(value: dict[str, Any]) -> Any:
    """A small array is a list. A larger one is its bytes, which may be those of its base."""
    if "values" in value and not isinstance(value["values"], str):
        return plain(value["values"])
    stored = value.get("base", value)
    is_view = any(key in each for key in ("strides", "offset", "order") for each in (value, stored))
    if is_view or value["dtype"] != stored["dtype"] or not _NUMBER_TYPE.fullmatch(value["dtype"]):
        return OBJECT
    dtype = np.dtype(value["dtype"]).newbyteorder(stored.get("byteorder") or "=")
    content = zlib.decompressobj().decompress(base64.b64decode(stored["values"]), _MAX_ARRAY_BYTES)
    count = math.prod(value["shape"])
    return np.frombuffer(content, dtype, count).reshape(value["shape"]).tolist()


def without_objects(value: Any, dropped: list[str]) -> Any:
    """Leave every entry that is or lists an `OBJECT` out of its mapping, and note its name."""
    if not isinstance(value, dict):
        return value
    dropped += (names := [name for name, item in value.items() if _is_lost(item)])
    return {name: without_objects(x, dropped) for name, x in value.items() if name not in names}


def _is_lost(value: Any, in_list: bool = False) -> bool:
    if isinstance(value, list) or (in_list and isinstance(value, dict)):
        items = value.values() if isinstance(value, dict) else value
        return any(_is_lost(item, in_list=True) for item in items)
    return value is OBJECT
