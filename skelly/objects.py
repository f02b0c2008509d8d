"""Reading the fields and the text of a parameter's object, without importing its library."""

from __future__ import annotations

import _thread
import dataclasses
import enum
import functools
import inspect
import io
import os
import re
import sys
import types
from collections.abc import Iterator, Mapping, MutableSequence
from typing import Any

from skelly.text import storable

_SAYS_ONLY_SETTINGS = r"(?i)_?(config(uration)?|cfg|conf|settings|options|params|args|arguments)$"
_LIVE = (_thread.LockType, _thread.RLock, io.IOBase, types.GeneratorType)
_MAX_SEARCHED = 2_000


def container_fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the items of a Mapping, a dataclass or a Namespace."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if any(base.__name__ in ("Namespace", "SimpleNamespace") for base in type(value).__mro__):
        return dict(vars(value))
    return None


def config_fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of any other object that is a bundle of settings, and not a model."""
    try:
        return _config_fields(value)
    except Exception:  # noqa: BLE001 - it is then recorded as text, with a warning
        return None


def _config_fields(value: Any) -> dict[str, Any] | None:
    if is_declared(value):
        return _declared_fields(value)
    if isinstance(value, type):
        return _constants(value) if _holds_only_constants(value) else None
    if is_model(value) or is_data(value) or is_collection(value) or inspect.isroutine(value):
        return None
    fields = settings(value)
    # A library's private attributes may matter, but would mean nothing as columns.
    has_private = any(str(name).startswith("_") for name in fields or ())
    return None if has_private and is_library(class_of(value)) else fields


def is_declared(value: Any) -> bool:
    """Say whether this is a NamedTuple, an attrs object or a pydantic model."""
    kind: Any = type(value)
    if isinstance(value, tuple):
        return hasattr(kind, "_fields")
    return hasattr(kind, "__attrs_attrs__") or is_a(value, "pydantic", "BaseModel")


def _declared_fields(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    if isinstance(value, tuple):
        return dict(zip(kind._fields, value, strict=True))
    if hasattr(kind, "__attrs_attrs__"):
        return {each.name: getattr(value, each.name, None) for each in kind.__attrs_attrs__}
    # Not `model_dump`, which leaves out excluded fields and those that a subclass adds.
    return _attributes(value, slots=False) | (getattr(value, "__pydantic_extra__", None) or {})


def settings(value: Any) -> dict[str, Any] | None:
    """Return what a plain object was set up with, or None if its text is all there is to tell."""
    kind: Any = type(value)
    if _is_its_text(kind) or hasattr(kind, "get_secret_value") or is_handle(value):
        return None
    if is_a(value, "random", "Random") or is_a(value, "torch", "RemovableHandle"):
        return None  # A generator's state and a hook's serial number are no settings.
    if is_a(value, "sklearn", "BaseEstimator"):  # Its other attributes are learnt.
        return dict(value.get_params(deep=False))
    if is_a(value, "torch", "Optimizer"):
        groups = [{k: v for k, v in each.items() if k != "params"} for each in value.param_groups]
        return groups[0] if len(groups) == 1 else {"param_groups": groups}
    if is_library(kind) and "Config" in kind.__name__ and hasattr(kind, "to_dict"):
        public = {k: v for k, v in value.to_dict().items() if not k.startswith("_")}
        return {k: v for k, v in public.items() if k != "transformers_version"}
    fields = _constants(kind) | _attributes(value, slots=True)
    if is_a(value, "torch", "Module"):
        machinery = vars(sys.modules["torch"].nn.Module())
        return {name: item for name, item in fields.items() if name not in machinery}
    if is_library(kind):
        has_public = any(not name.startswith("_") for name in fields)
        return fields if has_public or (fields and not has_own_text(kind)) else None
    return fields if fields or not has_own_text(kind) else None


def has_own_text(kind: type) -> bool:
    """Say whether a class describes its instances, and does not only name them."""
    return any(vars(base).keys() & {"__repr__", "__str__"} for base in kind.__mro__[:-1])


def _attributes(value: Any, *, slots: bool) -> dict[str, Any]:
    """Return an object's own attributes. One that a property reads has the property's name."""
    kind: Any = type(value)
    found = dict(getattr(value, "__dict__", {}))
    for base in reversed(kind.__mro__) if slots else ():
        for name, member in vars(base).items():
            is_slot = isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(base)
            if is_slot and hasattr(value, name):
                found[name] = getattr(value, name)
    fields = {}
    for name, item in found.items():
        public = str(name).lstrip("_")
        member = next((vars(base)[public] for base in kind.__mro__ if public in vars(base)), None)
        if not isinstance(member, functools.cached_property) and not str(name).endswith("__"):
            fields[public if isinstance(member, property) and public not in found else name] = item
    return fields


def _constants(kind: type) -> dict[str, Any]:
    """Return what the user's class, or its bases, set for all instances."""
    return {
        name: item
        for base in reversed(kind.__mro__)
        if not is_library(base)
        for name, item in vars(base).items()
        if not name.startswith("_") and not hasattr(type(item), "__get__")
    }


def _holds_only_constants(kind: type) -> bool:
    """Recognise `class CFG: lr = 0.1`, which is passed as it is and never instantiated."""
    bases = kind.__mro__[:-1]
    if type(kind) is not type or any(map(is_library, bases)) or not _constants(kind):
        return False
    members = (item for base in bases for item in vars(base).values())
    return not any(isinstance(item, types.FunctionType) for item in members)


@functools.lru_cache(maxsize=1024)
def _is_its_text(kind: Any) -> bool:
    """Recognise dates, paths, decimals and the like, and what subclasses them."""
    if issubclass(kind, os.PathLike | enum.Enum | types.ModuleType):
        return True
    return any(
        base.__module__.partition(".")[0] in sys.stdlib_module_names and "__repr__" in vars(base)
        for base in kind.__mro__[:-1]
    )


@functools.lru_cache(maxsize=1024)
def is_library(kind: Any) -> bool:
    """Say whether a class or function is installed, and not the user's own."""
    package = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in (*sys.stdlib_module_names, "skelly") or bool(
        package != "__main__" and re.search(r"[\\/](site|dist)-packages[\\/]", file)
    )


def is_handle(value: Any) -> bool:
    """Recognise a library's writer, client or run, whose state is new in every process."""
    if not is_library(class_of(value)) or is_model(value):
        return False
    seen, waiting = {id(value)}, [value]
    for each in waiting:
        if isinstance(each, _LIVE):
            return True
        # Whatever data set a loader was given is not what the loader is.
        if isinstance(each, type) or not is_library(kind := class_of(each)) or _is_its_text(kind):
            continue
        for item in list(getattr(each, "__dict__", {}).values()):
            if id(item) not in seen and len(waiting) < _MAX_SEARCHED:
                seen.add(id(item))
                waiting.append(item)
    return False


def is_model(value: Any) -> bool:
    """Say whether the arrays in an object are weights, which start at random."""
    if is_a(value, "sklearn", "BaseEstimator"):
        return False
    methods = (getattr(type(value), name, None) for name in ("forward", "predict", "parameters"))
    return any(map(callable, methods))


def is_data(value: Any) -> bool:
    """Recognise an array, a tensor, a table or an image."""
    kind: Any = type(value)
    return any(hasattr(kind, name) for name in ("__array__", "__array_interface__", "tocoo"))


def is_collection(value: Any) -> bool:
    """Say whether a value is stored as a list."""
    return isinstance(value, MutableSequence | tuple | set | frozenset)


def is_a(value: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class of a package that may not be installed."""
    return any(
        base.__name__ == name and base.__module__.partition(".")[0] == package
        for base in type(value).__mro__
    )


def class_of(value: Any) -> type:
    """Return an object's class. A class that is used as a config is its own."""
    return value if isinstance(value, type) else type(value)


def is_class_implied(value: Any, key: str, owner: Any) -> bool:
    """Say whether a field's name or annotation tells its class, as `model` tells `ModelConfig`."""
    name = class_of(value).__name__
    stem, key_stem = (re.sub(_SAYS_ONLY_SETTINGS, "", text).lower() for text in (name, key))
    if stem in ("", key_stem.replace("_", "")):
        return True
    hint = _annotation(type(owner), key)
    hinted = re.findall(r"\w+(?![\w.])", hint.__name__ if type(hint) is type else str(hint))
    return set(hinted) - {"class", "ForwardRef", "None", "Optional", "list", "List"} == {name}


def _annotation(kind: type, key: str) -> object:
    """Ask the class's library, since `__annotations__` may evaluate names that do not exist."""
    for table in ("__pydantic_fields__", "__dataclass_fields__", "__fields__"):
        if isinstance(fields := getattr(kind, table, None), dict):
            field = fields.get(key)
            return getattr(field, "annotation", None) or getattr(field, "type", None)
    if hasattr(kind, "_fields"):
        return kind.__annotations__.get(key)
    return next((a.type for a in getattr(kind, "__attrs_attrs__", ()) if a.name == key), None)


def readable_items(fields: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each key as text, with its value."""
    for key in fields:
        try:
            item = fields[key]
        except Exception as error:  # noqa: BLE001 - a lazy config value, such as Hydra's "???"
            item = f"<{type(error).__name__}>"
        yield readable(key), item


def readable(value: Any) -> str:
    """Return the text of any object."""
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


def array_text(array: Any) -> str:
    """Describe an array without its contents."""
    return f"<{type(array).__name__} of shape {tuple(array.shape)}>"
