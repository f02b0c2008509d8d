"""Giving one config value to one flag, through the flag's own type, choices and action."""

from __future__ import annotations

import argparse
import contextlib
import json
from typing import Any

from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.harness.config.tree import Scalar, Tree, natural, tree_of
from skelly.harness.flags.parser import (
    AppendAction,
    AppendConstAction,
    CountAction,
    FlagParser,
    StoreConstAction,
)
from skelly.harness.flags.spelling import boolean, canonical, respell_number, several_numbers

Invalid = argparse.ArgumentTypeError


def give(
    parser: FlagParser,
    actions: list[argparse.Action],
    key: str,
    tree: Tree,
    namespace: argparse.Namespace,
) -> None:
    """Set the value of `key`, which names these actions: by flag, or by their shared `dest`."""
    action = next((action for action in actions if action.nargs != 0), actions[0])
    if isinstance(tree, Scalar) and tree.value is None:
        if refusal := _refusal_of_none(action, tree):
            raise Invalid(f"it needs a value. {refusal}")
        setattr(namespace, action.dest, None)
    elif action.nargs == 0:
        _switch(parser, actions, key, tree, namespace)
    else:
        try:
            _store(parser, action, tree, namespace)
        except (Invalid, argparse.ArgumentError):
            # Python's word, and the only way to say it in TOML. A flag that can read it keeps it.
            is_none = isinstance(tree, Scalar) and tree.text.lower() in ("none", "null")
            if not is_none or _refusal_of_none(action, tree):
                raise
            setattr(namespace, action.dest, None)


def _refusal_of_none(action: argparse.Action, tree: Tree) -> str | None:
    """Say what to do instead, if this flag cannot be None."""
    nullable = getattr(action, "nullable", None)  # What an annotation says. argparse cannot.
    if nullable is False:
        return "Give one, or add `| None` to the parameter's annotation"
    if nullable or action.default is None:
        return None
    is_written = isinstance(tree, Scalar) and bool(tree.text)  # `lr:` may be a forgotten value.
    is_listed = action.choices is None or None in action.choices
    if is_written and is_listed and action.nargs != 0:
        return None
    return "Give one (in quotes, if it is text) or remove the key"


def _store(
    parser: FlagParser, action: argparse.Action, tree: Tree, namespace: argparse.Namespace
) -> None:
    uses = [tree]
    if isinstance(action, AppendAction):
        setattr(namespace, action.dest, [])  # The file replaces the default.
        if isinstance(tree, list) and (_takes_one(action) or _all_lists(tree)):
            uses = tree
    for use in uses:
        option = action.option_strings[0] if action.option_strings else None
        action(parser, namespace, _arguments(parser, action, use), option)


def reread_value(parser: FlagParser, action: argparse.Action, stored: Any) -> list[Any]:
    """Return what a flag may have stored as this plain value: a constant, or what it reads."""
    found = [action.const, *(() if isinstance(action.choices, range) else action.choices or ())]
    namespace = argparse.Namespace()
    # The script's type may fail in any way on text that was never meant for it.
    with contextlib.suppress(Exception):
        give(parser, [action], canonical(action.dest), tree_of(stored), namespace)
        found.append(getattr(namespace, action.dest))
    return found


def untyped(parser: FlagParser, dest: str, tree: Tree, default: object) -> Any:
    """Read a value for which no type is declared, going by the default that it replaces."""
    if isinstance(tree, Scalar) and tree.value is not None:
        if isinstance(default, str):
            return tree.text
        if isinstance(default, bool):
            return boolean(tree.text)
        if isinstance(default, int | float):
            text = respell_number(tree.text, integer=isinstance(default, int))
            if text is None:
                hint = _hint_at_grid(dest, tree.text)
                raise Invalid(f"expected a number, not {brief(tree.text)}{hint}")
            if not parser.is_lenient:
                warn_if_several(dest, tree.text, text)
            whole = isinstance(default, int) and text.lstrip("-").isdecimal()
            return int(text) if whole else float(text)
    return natural(tree)


def warn_if_several(name: str, text: str, number: str, *, is_list: bool = False) -> None:
    """Say how text such as `128,256` was read, since `--grid` takes it for two numbers."""
    if several := several_numbers(text):
        name = name.removeprefix("skelly_")
        other = _as_list(several) if is_list else _as_grid(name, several)
        warn(
            f"{name}: {brief(text)} is read as one number, {number}. Write {number} if that is "
            f"meant. {other}."
        )


def _as_list(numbers: list[str]) -> str:
    return f"For several, write a list in brackets: [{', '.join(numbers)}]"


def _as_grid(name: str, numbers: list[str]) -> str:
    return (
        f"To try each value, make it a grid_search of [{', '.join(numbers)}], or give "
        f"`skelly sweep` --grid {name.removeprefix('skelly_')}={','.join(numbers)}"
    )


def _hint_at_grid(name: str, text: str) -> str:
    several = several_numbers(text)
    one = "Write one number, with a decimal point and no commas"
    return f". {one}. {_as_grid(name, several)}" if several else ""


def _takes_one(action: argparse.Action) -> bool:
    return action.nargs in (None, argparse.OPTIONAL)


def _all_lists(trees: list[Tree]) -> bool:
    return all(isinstance(tree, list) for tree in trees)


def _arguments(parser: FlagParser, action: argparse.Action, tree: Tree) -> Any:
    if _takes_one(action):
        return _convert(parser, action, tree)
    items = tree if isinstance(tree, list) else [tree]
    if isinstance(action.nargs, int) and len(items) != action.nargs:
        raise Invalid(f"expected a list of {action.nargs}, not of {len(items)}")
    if action.nargs == argparse.ONE_OR_MORE and not items:
        raise Invalid("expected at least one value")
    return [_convert(parser, action, item) for item in items]


def _convert(parser: FlagParser, action: argparse.Action, tree: Tree) -> Any:
    if not isinstance(tree, Scalar):
        value = _structure(parser, action, tree)
    elif action.type is None and isinstance(action.default, int | float):
        value = untyped(parser, action.dest, tree, action.default)
    else:
        value = _scalar(parser, action, tree.text)
    parser.require_choice(action, value)
    return value


def _scalar(parser: FlagParser, action: argparse.Action, text: str) -> Any:
    try:
        return parser.read_word(action, text)
    except argparse.ArgumentError as error:
        is_list = not _takes_one(action)
        if is_list and "," in text and (several := several_numbers(text)):
            raise Invalid(f"{error.message}. {_as_list(several)}") from None
        integer = getattr(action.type, "__name__", "") == "int"
        if (number := respell_number(text, integer=integer)) is not None:
            with contextlib.suppress(argparse.ArgumentError):
                value = parser.read_word(action, number)
                if not parser.is_lenient:  # A recorded config is past mending.
                    warn_if_several(action.dest, text, number, is_list=is_list)
                return value
        several = several_numbers(text)
        hint = f". {_as_list(several)}" if is_list and several else _hint_at_grid(action.dest, text)
        raise Invalid(error.message + hint) from None


def _structure(parser: FlagParser, action: argparse.Action, tree: Tree) -> Any:
    """Offer a list or mapping as JSON, which counts only if the flag's type reads it as that."""
    wanted = natural(tree)
    # The script's type may fail in any way on text that was never meant for it.
    with contextlib.suppress(Exception):
        value = parser.read_word(action, json.dumps(wanted))
        if (list(value) if isinstance(value, tuple) else value) == wanted:
            return value
    raise Invalid(f"expected a single value, not {brief(wanted)}")


def _switch(
    parser: FlagParser,
    actions: list[argparse.Action],
    key: str,
    tree: Tree,
    namespace: argparse.Namespace,
) -> None:
    """Set a flag that takes no value. Its `dest` names the outcome; the flag, whether it is on."""
    action = actions[0]
    by_dest = canonical(action.dest) == key
    if isinstance(action, AppendConstAction) and by_dest and isinstance(tree, list):
        setattr(namespace, action.dest, [_constant(actions, item) for item in tree])
        return
    if not isinstance(tree, Scalar):
        raise Invalid(f"expected a single value, not {brief(natural(tree))}")
    option = next((name for name in action.option_strings if canonical(name) == key), None)
    value: object
    if isinstance(action, CountAction):
        value = int(tree.text) if tree.text.isdecimal() else _once(tree)
    elif isinstance(action, argparse.BooleanOptionalAction):
        negated = not by_dest and option is not None and option.startswith("--no-")
        value = boolean(tree.text) != negated
    elif isinstance(action, StoreConstAction) and isinstance(action.const, bool):
        value = boolean(tree.text) if by_dest else boolean(tree.text) == action.const
    elif isinstance(action, StoreConstAction) and by_dest and not _is_boolean(tree):
        value = _constant(actions, tree)
    else:
        if boolean(tree.text):
            action(parser, namespace, [], option or action.option_strings[0])
        return
    setattr(namespace, action.dest, value)


def _is_boolean(scalar: Scalar) -> bool:
    return isinstance(scalar.value, bool)


def _once(scalar: Scalar) -> int:
    if not _is_boolean(scalar):
        raise Invalid(f"expected a count, not {brief(scalar.text)}")
    return int(bool(scalar.value))


def _constant(actions: list[argparse.Action], tree: Tree) -> object:
    values = [value for action in actions for value in (action.const, action.default)]
    known = {str(value): value for value in values if value is not None}
    if isinstance(tree, Scalar) and tree.text in known:
        return known[tree.text]
    raise Invalid(f"expected one of {', '.join(known)}, not {brief(natural(tree))}")
