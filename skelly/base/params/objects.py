"""Reading the fields and the text of a parameter's object, without importing its library."""

from __future__ import annotations

import _thread
import contextlib
import dataclasses
import enum
import functools
import inspect
import io
import os
import re
import sys
import types
import weakref
from collections.abc import Iterator, Mapping, MutableSequence, Sized
from typing import Any

from skelly.base import secrets
from skelly.base.text import storable

_SAYS_ONLY_SETTINGS = r"(?i)_?(config(uration)?|cfg|conf|settings|options|params|args|arguments)$"
_LIVE = (_thread.LockType, _thread.RLock, io.IOBase, types.GeneratorType)
_MAX_SEARCHED = 2_000
# An object that holds more than this is data or a model, and would bury the other parameters.
MAX_OBJECT_VALUES = 500
# Weak, since a class that a function defines can hold that function's model.
_usages: weakref.WeakKeyDictionary[type, dict[bool, Any]] = weakref.WeakKeyDictionary()
SCALARS = frozenset((bool, int, float, complex, str, bytes, type(None)))
# Ends the stored text of an object that may have settings which the text does not cover.
IN_PART = " (in part)"


class Hidden:
    """A field that is stored only as a hash. If it may be a credential, its text is left out."""

    def __init__(self, value: Any, may_be_credential: bool) -> None:
        self.value, self.may_be_credential = value, may_be_credential


class Settings(dict[str, Any]):
    """An object's settings. If `is_partial`, it has others that cannot be told from its state."""

    is_partial = False


def container_fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the items of a Mapping, a dataclass or a Namespace."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if any(base.__name__ in ("Namespace", "SimpleNamespace") for base in type(value).__mro__):
        return dict(vars(value))
    return None


def config_fields(value: Any, *, with_state: bool = False) -> Settings | None:
    """Return the fields of any other object that is a bundle of settings, and not a model."""
    try:
        if isinstance(value, type):
            return Settings(_constants(value)) if _holds_only_constants(value) else None
        if is_declared(value):
            return _declared_fields(value)
        if is_data(value) or is_collection(value) or inspect.isroutine(value):
            return None
        if (published := _published(value)) is not None:
            return published
        if is_a(value, "torch", "Module") or (is_library(class_of(value)) and not with_state):
            return None
        fields = settings(value, with_state=with_state)
        if fields and has_own_text(type(value)):
            _hide_all_but(readable(value), fields)
    except Exception:  # noqa: BLE001 - it is then recorded as text, with a warning
        return None
    return fields


def _hide_all_but(text: str, fields: Settings) -> None:
    """Hide what an object's own text leaves out, as it may do so on purpose."""
    for name, item in fields.items():
        is_large = type(item) is not str and isinstance(item, Sized) and not _is_short(item)
        if not isinstance(item, Hidden) and (is_large or readable(item) not in text):
            fields[name] = Hidden(item, may_be_credential=False)


def _is_short(value: Any) -> bool:
    return isinstance(value, list | tuple | set | dict) and len(value) <= 100


def is_declared(value: Any) -> bool:
    """Say whether this is a NamedTuple, an attrs object or a pydantic model."""
    kind: Any = type(value)
    if isinstance(value, tuple):
        return hasattr(kind, "_fields")
    return hasattr(kind, "__attrs_attrs__") or is_a(value, "pydantic", "BaseModel")


def _declared_fields(value: Any) -> Settings:
    kind: Any = type(value)
    if isinstance(value, tuple):
        return Settings(zip(kind._fields, value, strict=True))
    if hasattr(kind, "__attrs_attrs__"):
        return Settings({f.name: getattr(value, f.name, None) for f in kind.__attrs_attrs__})
    # Not `model_dump`, which leaves out excluded fields and those that a subclass adds.
    fields = Settings(_attributes(value, slots=False))
    fields.update(getattr(value, "__pydantic_extra__", None) or {})
    for name, private in getattr(kind, "__private_attributes__", {}).items():
        usage = _usage(kind, of_libraries=False)
        if not private.default_factory and name not in usage.changed | usage.timed:
            fields[name] = Hidden(getattr(value, name, None), may_be_credential=False)
    return fields


def _published(value: Any) -> Settings | None:
    """Return the settings of an object whose library says what they are."""
    kind: Any = type(value)
    if is_a(value, "sklearn", "BaseEstimator"):
        return Settings(value.get_params(deep=False))
    if is_a(value, "torch", "Optimizer"):
        groups = [{k: v for k, v in each.items() if k != "params"} for each in value.param_groups]
        return Settings(groups[0] if len(groups) == 1 else {"param_groups": groups})
    if is_library(kind) and "Config" in kind.__name__ and hasattr(kind, "to_dict"):
        items = value.to_dict().items()
        return Settings({k: v for k, v in items if k[0] != "_" and k != "transformers_version"})
    return None


def settings(value: Any, *, with_state: bool = False) -> Settings | None:
    """Return what an object was set up with, or None if its text is all there is to tell."""
    kind: Any = type(value)
    if is_declared(value):
        return _declared_fields(value)
    if (published := _published(value)) is not None:
        return published
    is_generator = is_a(value, "random", "Random")
    if _is_its_text(kind) or hasattr(kind, "get_secret_value") or is_generator or is_handle(value):
        return None
    found = _attributes(value, slots=True)
    is_module = is_a(value, "torch", "Module")
    if is_module:
        machinery = vars(sys.modules["torch"].nn.Module())
        found = {name: item for name, item in found.items() if name not in machinery}
    fields = _plain_settings(kind, found, with_state=with_state)
    is_own = not is_library(kind) and not has_own_text(kind)
    return fields if fields or fields.is_partial or is_module or is_own else None


def _plain_settings(kind: Any, found: dict[str, Any], *, with_state: bool) -> Settings:
    """Keep the arguments of `__init__`, and the other attributes that are not running state."""
    from skelly.base.params.attributes import arguments  # Most trials have no such parameter.

    taken = [names for base in kind.__mro__ if (names := arguments(base))]
    named = {name for names in taken for name in names}
    found = {
        name[1:] if name[0] == "_" and name[1:] in named - found.keys() else name: item
        for name, item in found.items()
    }
    # These may be in any attribute, under another name.
    lost = [name for names in taken[:1] for name in names if name not in found]
    has_credential = any(map(secrets.may_name_credential, lost))
    fields = Settings(_constants(kind))
    if is_library(kind) and not lost and not with_state:
        return Settings({name: item for name, item in found.items() if name in named})
    usage, own = _usage(kind, of_libraries=True), _usage(kind, of_libraries=False)
    for name, item in found.items():
        spellings, is_private = {name, f"_{name}"}, name.startswith("_")
        is_weights = name in usage.drawn and not _is_plain(item)
        is_given = bool(lost) and name in own.made
        is_set_up = name in own.made or name in own.shown or (lost and not is_library(kind))
        is_fitted = name.endswith("_") and not is_given and (name in usage.changed or not is_set_up)
        is_state = name in usage.timed or (name in usage.changed and name not in own.doubtful)
        if name in named:
            fields[name] = item
        elif is_private and name in own.shown and not (is_state or is_weights or is_fitted):
            fields[name] = Hidden(item, has_credential)
        elif is_fitted or (is_private and not is_given):
            continue
        elif (
            is_weights or spellings & usage.timed or (spellings & usage.changed and not with_state)
        ):
            is_used_up = bool(lost) and name in own.timed | own.drawn
            fields.is_partial |= is_used_up or (name in own.doubtful and not is_private)
        elif is_private or has_credential or (name in usage.made - own.made and not with_state):
            fields[name] = Hidden(item, has_credential and not is_library(kind))
        else:
            fields[name] = item
    return fields


def _is_plain(value: Any) -> bool:
    """Tell a drawn learning rate, or choice of layers, from drawn weights."""
    items = value if type(value) in (list, tuple) and len(value) <= 16 else [value]
    return all(type(item) in SCALARS or getattr(item, "shape", None) == () for item in items)


def _usage(kind: Any, *, of_libraries: bool) -> Any:
    from skelly.base.params.attributes import usage

    known = _usages.setdefault(kind, {})
    if of_libraries not in known:
        bases = (base for base in reversed(kind.__mro__) if of_libraries or not is_library(base))
        known[of_libraries] = usage(b for b in bases if b.__module__ != "torch.nn.modules.module")
    return known[of_libraries]


def guarded(owner: Any, fields: Mapping[Any, Any]) -> Settings:
    """Hide the fields that their class keeps out of sight, or that are named like a login."""
    unshown, found = _unshown(type(owner)), Settings()
    found.is_partial = isinstance(fields, Settings) and fields.is_partial
    for key, item in readable_items(fields):
        inner = item.value if isinstance(item, Hidden) else item
        if secrets.is_secret(key, inner) or secrets.is_marked(key):
            found[key] = inner  # It is masked, or kept, as any parameter is.
        elif inner is not None and (key in unshown or secrets.may_be_login(key, inner)):
            found[key] = Hidden(inner, may_be_credential=True)
        else:
            found[key] = item
    return found


def _unshown(kind: Any) -> set[str]:
    attrs = {each.name: each for each in getattr(kind, "__attrs_attrs__", ())}
    declared = attrs or {k: getattr(f, "field_info", f) for k, f in _field_table(kind).items()}
    return {
        name
        for name, field in declared.items()
        if getattr(field, "repr", True) is not True or getattr(field, "exclude", None)
    }


def undeclared(value: Any) -> dict[str, Any]:
    """Return the public attributes that a dataclass has besides its fields."""
    kind: Any = type(value)
    found = _constants(kind) | _attributes(value, slots=False)
    names = found.keys() - kind.__dataclass_fields__.keys()
    return {name: found[name] for name in names if name[0] != "_" and type(found[name]) in SCALARS}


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


def _is_its_text(kind: Any) -> bool:
    """Recognise dates, paths, decimals and the like, and what subclasses them."""
    if issubclass(kind, os.PathLike | enum.Enum | types.ModuleType):
        return True
    return any(
        base.__module__.partition(".")[0] in sys.stdlib_module_names and "__repr__" in vars(base)
        for base in kind.__mro__[:-1]
    )


def is_library(kind: Any) -> bool:
    """Say whether a class or function is installed, and not the user's own."""
    return is_installed(kind.__module__)


@functools.lru_cache(maxsize=1024)
def is_installed(module: str) -> bool:
    """Say the same of a module, by its name."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in (*sys.stdlib_module_names, "skelly") or bool(
        package != "__main__" and re.search(r"[\\/](site|dist)-packages[\\/]", file)
    )


def is_handle(value: Any) -> bool:
    """Recognise a library's writer, client or run, whose state is new in every process."""
    is_torch = is_a(value, "torch", "Module") or is_a(value, "torch", "DataLoader")
    if not is_library(class_of(value)) or is_torch:
        return False
    if re.search(r"(Auth|Client|Connection|Credentials|Session)$", class_of(value).__name__):
        return True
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


def is_data(value: Any) -> bool:
    """Recognise an array, a tensor, a table or an image."""
    kind: Any = type(value)
    return any(hasattr(kind, name) for name in ("__array__", "__array_interface__", "tocoo"))


def is_store(value: Any) -> bool:
    """Recognise a large Mapping that may load each item when it is asked for it."""
    is_lazy = isinstance(value, Mapping) and not isinstance(value, dict | types.MappingProxyType)
    return is_lazy and len(value) > MAX_OBJECT_VALUES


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


def _field_table(kind: type) -> dict[str, Any]:
    # The last is pydantic 1's, and pydantic 2 warns of it.
    for table in ("__pydantic_fields__", "__dataclass_fields__", "model_fields", "__fields__"):
        if isinstance(fields := getattr(kind, table, None), dict):
            return fields
    return {}


def _annotation(kind: type, key: str) -> object:
    """Ask the class's library, since `__annotations__` may evaluate names that do not exist."""
    if field := _field_table(kind).get(key):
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
    try:
        if isinstance(value, os.PathLike):
            return storable(os.fsdecode(value))
        if callable(value) and hasattr(value, "__qualname__"):
            return storable(f"{getattr(value, '__module__', None) or ''}.{value.__qualname__}")
        text = str(value)
    except Exception:  # noqa: BLE001 - the user's __str__ must not fail the trial
        return f"<{type(value).__name__}>"
    # An address differs on every run, and would make equal trials look different.
    return storable(re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text))


def shows_all(value: Any, text: str) -> bool:
    """Say whether a library object's text leaves no doubt about its settings."""
    if not is_library(class_of(value)) or is_data(value) or re.search(r"\.\.\.|<", text):
        return False
    if is_a(value, "sklearn", "BaseEstimator"):
        return True
    with contextlib.suppress(Exception):  # One that cannot be read has had its warning.
        if fields := settings(value):
            return all(f"{name}={item!r}" in text for name, item in fields.items())
    return False


def tells_nothing(text: str) -> bool:
    """Say whether objects with different settings could well have this text."""
    pattern = r"<[\w.<>]+ object>|<\w+ of shape \([\d, ]*\)>|<lambda>|^(Generator|RandomState)\("
    return bool(re.search(pattern, text))


def array_text(array: Any) -> str:
    """Describe an array without its contents."""
    return f"<{type(array).__name__} of shape {tuple(array.shape)}>"
