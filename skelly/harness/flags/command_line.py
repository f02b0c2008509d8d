"""A script's flags together with the harness's, and parsing both."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from skelly.base.text import brief
from skelly.errors import UsageError, suggest
from skelly.harness.config.reading import Config, is_config_name, read_config
from skelly.harness.config.tree import Scalar
from skelly.harness.flags import harness_flags, sweep_flags
from skelly.harness.flags.config_keys import ConfigKeys, keys_of, overruled
from skelly.harness.flags.config_values import reread_value
from skelly.harness.flags.parser import FlagParser, Preset
from skelly.harness.flags.spelling import canonical

_SEVERAL_NUMBERS = re.compile(
    r"argument --([\w.-]+): invalid (?:int|float) value: '([\d.e-]+(?:,[\d.e-]+)+)'"
)


class Parsed(NamedTuple):
    """What a command line and its config say.

    Attributes:
        args: The script's own values.
        harness: Those harness flags that were given a value, by name.
        given: Each `dest` that was set, or ruled out by another flag of its exclusive group.
        commands: The chosen subcommands.
        flags: For each `dest` of the script's, what its flag makes of a plain value, if anything.
    """

    args: argparse.Namespace
    harness: dict[str, Any]
    given: frozenset[str]
    commands: Sequence[str]
    flags: Mapping[str, Callable[[Any], list[Any]]]


class CommandLine:
    """One script's flags. It can parse any number of command lines and configs, running nothing.

    Attributes:
        claimed: The harness names that the script declares itself, each with the script's `dest`.
    """

    def __init__(
        self,
        add_args: Callable[[argparse.ArgumentParser], object] | None,
        argv: Sequence[str] = (),
        *,
        description: str | None = None,
    ) -> None:
        self._root = FlagParser(description=description, add_help=False)
        self._root.argv = argv
        if add_args is not None:
            add_args(self._root)
        self.claimed = _claimed(self._root)
        self._sweep_actions: Sequence[argparse.Action] = []
        for parser in self._root.family():
            self._add_harness_flags(parser)

    def dests(self) -> dict[str, str]:
        """Map each key that a config may have to the `dest` that it sets."""
        keys = (keys_of(parser).items() for parser in self._root.family())
        return {key: dest for key, (dest, _) in itertools.chain(*keys)}

    def given(self, argv: Sequence[str]) -> set[str]:
        """Return each `dest` that a command line sets or rules out."""
        used = self._root.survey(argv)
        return {dest for parser in self._root.family() for dest in overruled(parser, used)}

    def take_sweep_flags(self, argv: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Return the values of a sweep's flags, and the other words. `--help` now lists both."""
        parser = FlagParser(add_help=False)
        parser.add_skelly_flags("sweep", sweep_flags.FLAGS, self.dests(), prefix="")
        self._root.list_in_help(parser)
        self._sweep_actions = parser.own_actions()
        words = _before_separator(argv)
        separated = argv[len(words) :]
        if any(not action.option_strings for action in _actions(self._root)):
            words = sweep_flags.prune_spelt_out(parser, words)
        given, rest = parser.parse_known_args(words)
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in vars(given).items()}
        return values, [*rest, *separated]

    def peek(self, name: str, argv: Sequence[str], config: Config | None) -> str | None:
        """Return the text of a harness flag that decides how the others are parsed."""
        spellings = self._spellings(name)
        found = [None if name in self.claimed else self._root.get_default(name)]
        for key, tree in config.values.items() if config else ():
            if canonical(key) in spellings and isinstance(tree, Scalar):
                found.append(None if tree.value is None else tree.text)
        last = [*found, *words_after(spellings, argv)][-1]
        return None if last is None or str(last).startswith("--") else str(last)

    def _spellings(self, name: str) -> set[str]:
        return {f"skelly_{name}"} if name in self.claimed else {f"skelly_{name}", name}

    def read_config(self, argv: Sequence[str]) -> Config | None:
        """Read the file that `argv` names, if it names one."""
        flags = self._spellings("config")
        paths = words_after(flags, argv)
        if len(paths) > 1:
            raise UsageError(
                "--config is given more than once. Put the values in one file.", kind="conflict"
            )
        if paths and (not paths[0] or paths[0].startswith("--")):
            raise UsageError("--config needs the path of a file.")
        config = read_config(paths[0]) if paths else None
        if config and flags & {canonical(key) for key in config.values}:
            raise UsageError(
                f"{config.source}: it cannot name another config. Remove 'config'.", kind="bad_file"
            )
        return config

    def parse(
        self,
        argv: Sequence[str],
        config: Config | None = None,
        *,
        commands: Sequence[str] = (),
        excused: Callable[[str], bool] = lambda dest: False,
    ) -> Parsed:
        """Return the values: the command line's, else the config's, else the defaults.

        Args:
            argv: The command line.
            config: The file that it names.
            commands: The subcommands to take if neither chooses any.
            excused: Says which required flags may be missing, by their `dest`.
        """
        argv = list(argv)
        keys = ConfigKeys(config or Config("", {}), self._root)
        chosen, names, used = self._choose_commands(argv, keys, commands)
        keys.warn_of_unused(chosen)
        given, flags = set(), {}
        with contextlib.ExitStack() as stack:
            for parser in chosen:
                presets = keys.presets(parser, used)
                given |= overruled(parser, used.union(*(preset.actions for preset in presets)))
                given |= {preset.dest for preset in presets}
                for action in _script_flags(parser):
                    flags[action.dest] = functools.partial(reread_value, parser, action)
                    if action not in used and excused(action.dest):
                        presets.append(Preset(action.dest, [action], lambda namespace: None))
                stack.enter_context(parser.preset(presets))
            args = self._parse(argv)
        harness = {}
        for name in harness_flags.FLAGS:
            # `set_defaults(seed=7)` with no such flag changes the harness's default.
            default = None if name in self.claimed else vars(args).pop(name, None)
            value = vars(args).pop(f"skelly_{name}", default)
            if value is not None:
                harness[name] = value
        return Parsed(args, harness, frozenset(given), names, flags)

    def reread(self, argv: Sequence[str], config: Config | None, commands: Sequence[str]) -> Parsed:
        """Parse a recorded command line for as much as today's flags still make of it."""
        for parser in self._root.family():
            parser.is_lenient = True
        try:
            return self.parse(argv, config, commands=commands, excused=lambda dest: True)
        finally:
            for parser in self._root.family():
                parser.is_lenient = False

    def _add_harness_flags(self, parser: FlagParser) -> None:
        parser.add_skelly_flags("skelly", harness_flags.FLAGS, self.claimed, prefix="skelly_")
        free = [flag for flag in ("-h", "--help") if not parser.spelling_of(flag)]
        if free:
            parser.add_argument(*free, action="help", help="show this help and exit")

    def _choose_commands(
        self, argv: list[str], keys: ConfigKeys, recorded: Sequence[str]
    ) -> tuple[list[FlagParser], list[str], set[argparse.Action]]:
        """Return the parsers, commands and flags in use, adding to `argv` any command it lacks."""
        names: list[str] = []
        chosen, given, start = [self._root], self._root.survey(argv), 0
        while commands := chosen[-1].commands:
            name = given.get(commands, [""])[0]
            if name not in commands.choices:
                name = keys.command(chosen[-1]) or "".join(recorded[len(names) :][:1])
                if name not in commands.choices:
                    break
                foreign = (i for i in range(start, len(argv)) if _is_foreign(argv[i], chosen[-1:]))
                argv.insert(next(foreign, len(argv)), name)
                given = self._root.survey(argv)
            start = len(argv) - len(given.get(commands, argv)) + 1
            chosen.append(commands.choices[name])
            names.append(name)
        return chosen, names, set(given)

    def _parse(self, argv: list[str]) -> argparse.Namespace:
        try:
            args, extra = self._root.parse_known_args(argv)
        except UsageError as error:
            # A misspelt flag leaves its value to a positional, or a required flag missing.
            if not any(a.nargs == argparse.REMAINDER for a in _actions(self._root)):
                self._refuse_unknown_flags(argv)
            if several := _SEVERAL_NUMBERS.fullmatch(str(error)):
                grid = f"--grid {several[1]}={several[2]}"
                raise UsageError(f"{error}. To try each, give `skelly sweep` {grid}") from None
            raise
        if extra and not self._root.is_lenient:
            self._refuse_unknown_flags(extra)
            raise UsageError(f"unexpected argument {brief(extra[0])}. {self._stray_hint(extra[0])}")
        assert isinstance(args, argparse.Namespace)
        return args

    def _stray_hint(self, word: str) -> str:
        name, equals, value = word.partition("=")
        if equals and canonical(name) in self.dests():  # As Hydra and Sacred write it.
            grid = f", or --grid {word} to sweep it" if self._sweep_actions else ""
            return f"Write --{name} {value} to set it{grid}."
        if is_config_name(word):
            return f"A config file goes after its flag: --config {word}"
        commas = " The values of a --grid are separated by commas." if self._sweep_actions else ""
        return f"See --help for the flags.{commas}"

    def _refuse_unknown_flags(self, words: Sequence[str]) -> None:
        for word in _before_separator(words):
            if _is_foreign(word, self._root.family()):
                flag = word.partition("=")[0]
                known = [*_actions(self._root), *self._sweep_actions]
                shown = (a for a in known if a.help is not argparse.SUPPRESS)
                names = [name for action in shown for name in action.option_strings]
                hint = suggest(flag, names)
                if not self._sweep_actions and canonical(flag) in sweep_flags.FLAGS:
                    near = f" {hint}" if any(flag[:-1] in name for name in names) else ""
                    hint = f"It is a flag of `skelly sweep`, which runs many trials.{near}"
                raise UsageError(
                    f"unknown flag {brief(flag)}. {hint}", kind="unknown_name"
                ) from None


def words_after(flags: Collection[str], argv: Sequence[str]) -> list[str]:
    """Return the value of each use of these flags, without parsing the others."""
    values = []
    words = _before_separator(argv)
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        flag, equals, value = word.partition("=")
        if flag.startswith("--") and canonical(flag) in flags:
            values.append(value if equals else following)
    return values


def _script_flags(parser: FlagParser) -> list[argparse.Action]:
    others = (action for action in parser.own_actions() if action is not parser.commands)
    return [action for action in others if not action.dest.startswith("skelly_")]


def _actions(root: FlagParser) -> list[argparse.Action]:
    return [action for parser in root.family() for action in parser.own_actions()]


def _before_separator(argv: Sequence[str]) -> list[str]:
    return list(itertools.takewhile(lambda word: word != "--", argv))


def _is_foreign(word: str, parsers: Sequence[FlagParser]) -> bool:
    """Say whether this word looks like a flag, but is none of these parsers'."""
    flag = word.partition("=")[0]
    if not flag.startswith("-") or " " in flag or not flag.lstrip("-")[:1].isalpha():
        return False
    # `-vv` and `-n5` start with a short flag.
    known = any(parser.spelling_of(flag) or parser.spelling_of(flag[:2]) for parser in parsers)
    return not known and flag.lower() != "-inf"


def _claimed(root: FlagParser) -> dict[str, str]:
    used = {
        name: name
        for name in harness_flags.NEWER
        if any(name in p.own_defaults() or p.spelling_of(f"--{name}") for p in root.family())
    }
    return used | {
        name: action.dest
        for action in _actions(root)
        for name in harness_flags.FLAGS
        if name == action.dest or f"--{name}" in action.option_strings
    }
