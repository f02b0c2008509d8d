"""Turning a parameter's annotation, or failing that its default, into a flag's type."""

from __future__ import annotations

import argparse
import contextlib
import enum
import json
import os
import re
import types
import typing
from collections import abc
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from skelly.base.text import brief
from skelly.errors import suggest
from skelly.harness.flags.spelling import boolean

_LISTS = (list, abc.Sequence, abc.Iterable, abc.Collection)
_NOT_READ = (ValueError, argparse.ArgumentTypeError)


class FlagType(NamedTuple):
    """How a flag reads: each word through `read`, then several words through `collect`."""

    read: Callable[[str], Any]
    metavar: str
    nargs: int | str | None = None
    collect: Callable[[list[Any]], Any] | None = None
    optional: bool = False


def resolve(annotation: object, names: dict[str, Any]) -> Any:
    """Evaluate a postponed annotation; `Any` if it names what only a type checker imports."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, names)["value"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Any


def members(hint: Any) -> tuple[Any, ...]:
    """Return the alternatives of a union, or else the hint alone."""
    hint = getattr(hint, "__value__", hint)  # `type Rate = float`
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def flag_type(hint: Any, default: object = None) -> FlagType | None:
    """Return how to read such a value, or None if a command line cannot give one."""
    if hint is Any:
        hint = Any if default is None else type(default)
    options = members(hint)
    kinds = [kind for option in options if (kind := _single_kind(option, default))]
    if not kinds:
        return None
    # Text fits anything, so it goes last.
    kinds.sort(key=lambda kind: (kind.nargs is None, kind.read in (str, Path), kind.read is float))
    kind = kinds[0]
    if len(kinds) > 1 and kind.nargs is None:
        kind = FlagType(_first_of(kinds), "|".join(each.metavar for each in kinds))
    return kind._replace(optional=type(None) in options)


def means_none(kind: FlagType, text: str) -> bool:
    """Say whether this word is None to an optional flag. As text or a choice, `none` is a word."""
    if text == "None":
        return True
    if text.lower() not in ("none", "null"):
        return False
    try:
        kind.read(text)
    except _NOT_READ:
        return True
    return False


def _single_kind(hint: Any, default: object) -> FlagType | None:
    hint = getattr(hint, "__supertype__", hint)  # NewType
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return FlagType(_literal, "VALUE")
    if origin is typing.Literal:
        return _choice({str(getattr(value, "name", value)): value for value in arguments})
    if origin in (*_LISTS, tuple):
        return _sequence(tuple if origin is tuple else list, arguments, default)
    if origin in (dict, abc.Mapping):
        return FlagType(_json_object, "JSON")
    if not isinstance(origin, type):
        return None
    if issubclass(origin, enum.Enum):
        return _choice(dict(origin.__members__), {str(member.value): member for member in origin})
    if issubclass(origin, PurePath) or origin is os.PathLike:
        return FlagType(Path, "PATH")
    if origin is bool:
        return FlagType(boolean, "BOOL")
    return FlagType(origin, origin.__name__.upper()) if origin in (int, float, str) else None


def _sequence(collect: type, arguments: tuple[Any, ...], default: object) -> FlagType | None:
    fixed = collect is tuple and bool(arguments) and Ellipsis not in arguments
    hints = [hint for hint in arguments if hint is not Ellipsis]
    if not hints:
        items = default if isinstance(default, list | tuple) else ()
        hints = [type(item) for item in items] or [Any]
    kinds = [kind for hint in dict.fromkeys(hints) if (kind := flag_type(hint))]
    if len(kinds) < len(set(hints)) or any(kind.nargs for kind in kinds):
        return None
    nargs = len(arguments) if fixed else "*"
    if len(kinds) == 1:
        return FlagType(kinds[0].read, kinds[0].metavar, nargs, collect)
    if not fixed:
        return FlagType(_literal, "VALUE", nargs, collect)
    readers = [kinds[list(dict.fromkeys(hints)).index(hint)].read for hint in hints]
    return FlagType(
        str, "VALUE", nargs, lambda words: tuple(f(w) for f, w in zip(readers, words, strict=True))
    )


def _choice(named: dict[str, Any], aliases: dict[str, Any] | None = None) -> FlagType:
    known = (aliases or {}) | named

    def choice(text: str) -> Any:
        if text in known:
            return known[text]
        values = [value for name, value in known.items() if name.casefold() == text.casefold()]
        values += [v for v in known.values() if isinstance(v, float) and v == _literal(text)]
        if len(set(values)) != 1:
            hint = suggest(text, named)
            raise argparse.ArgumentTypeError(f"invalid choice: {brief(text)}. {hint}")
        return values[0]

    return FlagType(choice, "{" + ",".join(named) + "}")


def _first_of(kinds: Sequence[FlagType]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        for kind in kinds:
            with contextlib.suppress(*_NOT_READ):
                return kind.read(text)
        expected = " or ".join(kind.metavar for kind in kinds)
        raise argparse.ArgumentTypeError(f"expected {expected}, not {brief(text)}")

    return read


def _literal(text: str) -> Any:
    """Read a value of no declared type: a number or boolean if it is written as one, else text."""
    if text.lower() in ("true", "false"):
        return boolean(text)
    if not re.match(r"[-+]?0\d", text):  # 007 is a name.
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(text)
    return text


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f'expected JSON such as {{"key": 1}}, not {brief(text)}')
