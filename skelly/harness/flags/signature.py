"""A function's signature as a command line, and parsed flags as a call to that function."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from skelly.base.signatures import signature_of
from skelly.errors import SkellyError, UsageError
from skelly.harness.flags.flag_types import FlagType, flag_type, means_none, members, resolve
from skelly.harness.flags.spelling import boolean, canonical

_REQUIRED = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class _Field(NamedTuple):
    """A parameter of the function, or a field of a dataclass among them."""

    name: str
    flag: str
    hint: Any
    default: Any

    @property
    def dataclass(self) -> type | None:
        hints = members(type(self.default) if self.hint is Any else self.hint)
        return next((h for h in hints if isinstance(h, type) and dataclasses.is_dataclass(h)), None)


class _TypedAction(argparse.Action):
    def __init__(
        self, *args: Any, kind: FlagType, nullable: bool | None = None, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        self.nullable = nullable  # Whether a config may say `null`, if the signature tells.
        self._collect = kind.collect

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if self._collect is not None:
            try:
                values = None if values == [None] else self._collect(values)
            except (ValueError, argparse.ArgumentTypeError) as error:
                raise argparse.ArgumentError(self, str(error)) from None
        setattr(namespace, self.dest, values)


def add_flags(function: Callable[..., Any], parser: argparse.ArgumentParser) -> None:
    """Add a flag for each parameter. One that is not given stays out of the namespace."""
    fields = list(_leaves(_parameters(function)))
    flags = [field.flag for field in fields]
    for field in fields:
        if flags.count(field.flag) > 1:
            raise SkellyError(
                f"{function.__name__}() has two values that would both be --{field.flag}, "
                "counting the fields of its dataclass. Rename one.",
                kind="conflict",
            )
        kind = flag_type(field.hint, None if field.default is _REQUIRED else field.default)
        if kind is not None:
            _add_flag(parser, field, kind, negatable=f"no_{field.flag}" not in flags)
        elif field.default is _REQUIRED:
            raise SkellyError(
                f"{function.__name__}() needs {field.flag!r}, but a flag cannot give a value of "
                f"type {inspect.formatannotation(field.hint)}. Give it a default.",
                kind="unsupported",
            )


def defaults(function: Callable[..., Any], besides: Collection[str] = ()) -> dict[str, Any]:
    """Return each value's default by its flag's name, even where a flag cannot give one.

    A required value has `inspect.Parameter.empty`. Parameters named in `besides` are left out.
    """
    fields = [field for field in _parameters(function) if field.name not in besides]
    return {field.flag: field.default for field in _leaves(fields)}


def bind(
    function: Callable[..., Any], flags: dict[str, Any], arguments: Mapping[str, Any] | None = None
) -> inspect.BoundArguments:
    """Return the call that these flags stand for, with any whole `arguments` in their place."""
    arguments = arguments or {}
    bound = signature_of(function).bind_partial()
    fields = [field for field in _parameters(function) if field.name not in arguments]
    bound.arguments.update({**_values(fields, flags), **arguments})
    bound.apply_defaults()
    return bound


def params_of(bound: inspect.BoundArguments) -> dict[str, Any]:
    """Return a call's parameters under their flags' names: a dataclass gives its fields."""
    params: dict[str, Any] = {}
    for index, (name, value) in enumerate(bound.arguments.items()):
        kind = bound.signature.parameters[name].kind
        spread = {name: value}
        if kind is inspect.Parameter.VAR_KEYWORD:
            spread = value
        elif (index == 0 and name in ("self", "cls")) or (kind in _VARIADIC and not value):
            continue
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
            if not fields.keys() & (params.keys() | bound.arguments.keys() - {name}):
                spread = fields
        params.update(spread)
    return params


def _parameters(function: Callable[..., Any]) -> list[_Field]:
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return [
        _Field(name, name, _hint(parameter.annotation, names, parameter.default), parameter.default)
        for name, parameter in signature_of(function).parameters.items()
        if parameter.kind not in _VARIADIC
    ]


def _hint(annotation: object, names: dict[str, Any], default: object) -> Any:
    # A class defined inside a function is not among the globals, but its default knows it.
    names = {type(default).__name__: type(default), **names}
    return Any if annotation is inspect.Parameter.empty else resolve(annotation, names)


def _fields(owner: _Field, cls: type, nested: bool) -> list[_Field]:
    fields = []
    for field in dataclasses.fields(cls):
        if isinstance(owner.default, cls):
            default = getattr(owner.default, field.name, None)
        elif field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        else:
            default = _REQUIRED if field.default is dataclasses.MISSING else field.default
        # Subclasses share an inherited field's object, so the first class to hold it declared it.
        home = next(
            base
            for base in reversed(cls.__mro__)
            if dataclasses.is_dataclass(base) and field in dataclasses.fields(base)
        )
        names = getattr(sys.modules.get(home.__module__), "__dict__", {})
        flag = f"{owner.flag}.{field.name}" if nested else field.name
        if field.init:
            fields.append(_Field(field.name, flag, _hint(field.type, names, default), default))
    return fields


def _leaves(fields: list[_Field], within: tuple[type, ...] = ()) -> Iterator[_Field]:
    for field in fields:
        if (cls := field.dataclass) is None:
            yield field
        elif cls not in within:
            for leaf in _leaves(_fields(field, cls, bool(within)), (*within, cls)):
                # Nothing is required of a dataclass that may be left out altogether.
                spared = field.default is None and leaf.default is _REQUIRED
                yield leaf._replace(default=None) if spared else leaf


def _values(
    fields: list[_Field], given: dict[str, Any], within: tuple[type, ...] = ()
) -> dict[str, Any]:
    values = {}
    for field in fields:
        if (cls := field.dataclass) is None:
            if field.flag in given:
                values[field.name] = given[field.flag]
        elif cls not in within:
            inner = _fields(field, cls, bool(within))
            changes = _values(inner, given, (*within, cls))
            if changes or field.default is _REQUIRED:
                values[field.name] = _build(cls, field.default, changes)
    return values


def _build(cls: type, default: Any, changes: dict[str, Any]) -> Any:
    try:
        if isinstance(default, cls):
            return dataclasses.replace(default, **changes)  # type: ignore[type-var]
        return cls(**changes)
    except (ValueError, TypeError, AssertionError) as error:  # From its `__post_init__`.
        raise UsageError(f"{cls.__name__} refuses these values: {error!r}") from None


def _add_flag(
    parser: argparse.ArgumentParser, field: _Field, kind: FlagType, negatable: bool
) -> None:
    required = field.default is _REQUIRED
    nullable = kind.optional or field.default is None

    @functools.wraps(kind.read, updated=())  # argparse names the type in its errors.
    def read(text: str) -> Any:
        return None if nullable and means_none(kind, text) else kind.read(text)

    shown = getattr(field.default, "name", None) if kind.metavar[0] == "{" else None
    note = "required" if required else f"default: {shown or field.default}".replace("%", "%%")
    shared: dict[str, Any] = {"dest": field.flag, "default": argparse.SUPPRESS}
    options = {"action": _TypedAction, "kind": kind, "type": read, **shared}
    if nullable or field.hint is not Any:
        options["nullable"] = nullable
    options |= {"metavar": kind.metavar, "help": note}
    flag = f"--{field.flag}"
    if kind.read is not boolean or kind.nargs is not None:
        parser.add_argument(flag, nargs=kind.nargs, required=required, **options)
        return
    group = parser.add_mutually_exclusive_group(required=True) if required else parser
    group.add_argument(flag, nargs="?", const=True, **options)
    if negatable and not canonical(flag).startswith("no_"):
        group.add_argument(f"--no-{field.flag}", action="store_false", **shared)
