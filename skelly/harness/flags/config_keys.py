"""Matching a config's keys to a script's flags, below the command line and above the defaults."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection
from typing import NamedTuple

from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.errors import ErrorKind, UsageError, suggest
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree
from skelly.harness.flags.config_values import give, untyped
from skelly.harness.flags.parser import PRINTING_ACTIONS, AppendConstAction, FlagParser, Preset
from skelly.harness.flags.spelling import canonical


class Setting(NamedTuple):
    """A config's value for one flag, and its key as the file has it."""

    written: str
    tree: Tree


def settings_of(
    config: Config,
    known: Collection[str],
    is_value: Callable[[str, dict[str, Tree]], bool] = lambda key, tree: False,
) -> dict[str, Setting]:
    """Return a config's values under their flags' keys, with its sections taken apart.

    A section groups flags, such as `--optim.lr`. A mapping that `is_value` is never one.
    """
    settings: dict[str, Setting] = {}

    def add(values: dict[str, Tree], prefix: str) -> None:
        for name, tree in values.items():
            key = canonical(written := prefix + name.strip())
            is_section = any(each.startswith(f"{key}.") for each in known)
            if isinstance(tree, dict) and is_section and not is_value(key, tree):
                add(tree, f"{written}.")
            elif key in settings:
                raise _twice(config.source, settings[key].written, written)
            else:
                settings[key] = Setting(written, tree)

    add(config.values, "")
    return settings


class ConfigKeys:
    """A config whose keys are all known to a parser or to one of its subcommands."""

    def __init__(self, config: Config, root: FlagParser) -> None:
        self._source = config.source
        known = {key for parser in root.family() for key in keys_of(parser)}
        self._entries = settings_of(config, known)
        for key, entry in self._entries.items():
            if key not in known:
                hint = suggest(key, (k for k in known if not k.startswith("skelly_")))
                raise self._error(f"unknown key {brief(entry.written)}. {hint}", "unknown_name")

    def command(self, parser: FlagParser) -> str | None:
        """Return the subcommand of this parser that the config chooses, if it chooses one."""
        entry = self._entries.get(canonical(parser.commands.dest)) if parser.commands else None
        if entry is None or parser.commands is None:
            return None
        name = entry.tree.text if isinstance(entry.tree, Scalar) else ""
        if name not in parser.commands.choices:
            hint = suggest(name, parser.commands.choices)
            raise self._error(
                f"{entry.written}: unknown command {brief(name)}. {hint}", "unknown_name"
            )
        return name

    def presets(self, parser: FlagParser, given: Collection[argparse.Action]) -> list[Preset]:
        """Return this parser's values, less those that the `given` flags overrule."""
        decided = overruled(parser, given)
        presets: dict[str, Preset] = {}
        keys = keys_of(parser)
        for key, entry in self._entries.items():
            if key not in keys or parser.commands in keys[key][1]:
                continue
            dest, actions = keys[key]
            if dest not in decided:
                presets[key] = self._preset(parser, dest, actions, key, entry)
        self._refuse_conflicts(parser, presets)
        return list(presets.values())

    def warn_of_unused(self, chosen: Collection[FlagParser]) -> None:
        """Say which keys belong only to subcommands other than the chosen ones."""
        used = {key for parser in chosen for key in keys_of(parser)}
        for key in self._entries.keys() - used:
            warn(f"{self._source}: {brief(key)} is not used: it belongs to another subcommand.")

    def _preset(
        self,
        parser: FlagParser,
        dest: str,
        actions: list[argparse.Action],
        key: str,
        entry: Setting,
    ) -> Preset:
        def apply(namespace: argparse.Namespace) -> None:
            try:
                if actions:
                    give(parser, actions, key, entry.tree, namespace)
                else:
                    default = parser.get_default(dest)
                    setattr(namespace, dest, untyped(parser, dest, entry.tree, default))
            except (argparse.ArgumentError, argparse.ArgumentTypeError, UsageError) as error:
                cause = error.message if isinstance(error, argparse.ArgumentError) else error
                raise self._error(f"{entry.written}: {cause}") from None

        return Preset(dest, actions, apply)

    def _refuse_conflicts(self, parser: FlagParser, presets: dict[str, Preset]) -> None:
        # `cpu: false` beside `gpu: true` is how a saved namespace looks, and no conflict.
        active = [key for key in presets if not _is_off(self._entries[key].tree)]
        for index, key in enumerate(active):
            for earlier in active[:index]:
                pair = (presets[earlier], presets[key])
                appends = all(isinstance(a, AppendConstAction) for a in pair[1].actions)
                if pair[0].dest == pair[1].dest and not appends:
                    raise _twice(self._source, earlier, key)
                for group in parser.exclusive_sets():
                    if all(set(preset.actions) & group for preset in pair):
                        raise self._error(
                            f"{earlier!r} and {key!r} exclude each other. Keep one.", "conflict"
                        )

    def _error(self, message: str, kind: ErrorKind = "invalid") -> UsageError:
        return UsageError(f"{self._source}: {message}", kind=kind)


def _twice(source: str, first: str, second: str) -> UsageError:
    return UsageError(
        f"{source}: {brief(first)} and {brief(second)} set the same value. Remove one.",
        kind="conflict",
    )


def overruled(parser: FlagParser, given: Collection[argparse.Action]) -> set[str]:
    """Return the `dest` of these flags, and of those that they exclude."""
    dests = {action.dest for action in given}
    for group in parser.exclusive_sets():
        if any(action in given for action in group):
            dests.update(action.dest for action in group)
    return dests


def _is_off(tree: Tree) -> bool:
    return isinstance(tree, Scalar) and (tree.value is None or tree.value is False)


def keys_of(parser: FlagParser) -> dict[str, tuple[str, list[argparse.Action]]]:
    """Map each key that this parser takes to a `dest` and the actions that the key stands for."""
    actions = [
        action
        for action in parser.own_actions()
        if action.dest is not argparse.SUPPRESS and not isinstance(action, PRINTING_ACTIONS)
    ]
    keys: dict[str, tuple[str, list[argparse.Action]]] = {
        canonical(dest): (dest, [])
        for dest, value in parser.own_defaults().items()
        if not callable(value)
    }
    for action in actions:
        keys.update({canonical(flag): (action.dest, [action]) for flag in action.option_strings})
    for action in actions:
        keys[canonical(action.dest)] = (action.dest, [a for a in actions if a.dest == action.dest])
    return keys
