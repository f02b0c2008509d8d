"""An argparse parser with skelly's spelling rules, whose flags can be given values in advance.

argparse has no public hook for either, and no public way to look into a parser. Every private name
of argparse's that skelly uses is in this file, and each is the same from Python 3.10 to 3.14.
"""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from skelly.base.secrets import MASK
from skelly.base.text import brief
from skelly.errors import UsageError, suggest
from skelly.harness.flags.spelling import boolean, canonical

AppendAction = argparse._AppendAction
AppendConstAction = argparse._AppendConstAction
CountAction = argparse._CountAction
StoreConstAction = argparse._StoreConstAction
PRINTING_ACTIONS = (argparse._HelpAction, argparse._VersionAction)

_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf(inity)?$)", re.IGNORECASE)


class Preset(NamedTuple):
    """A value for a flag that the command line leaves out."""

    dest: str
    actions: Sequence[argparse.Action]
    apply: Callable[[argparse.Namespace], None]


class FlagParser(argparse.ArgumentParser):
    """The parser that a script's `add_args` receives. Its errors are `UsageError`s."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{**options, "allow_abbrev": False})
        self.register("type", bool, boolean)
        # For a script that calls `parse_known_args()` to see which further flags it needs.
        self.argv: Sequence[str] = ()
        # For an old command line: a value that is masked, or refused today, is left out.
        self.is_lenient = False
        self._presets: Sequence[Preset] = ()
        self._surveyed: dict[argparse.Action, list[str]] | None = None

    def error(self, message: str) -> NoReturn:
        raise UsageError(message) from None  # A notebook would show argparse's own errors too.

    def add_subparsers(self, **options: Any) -> Any:
        own = options.get("parser_class", FlagParser)
        if not issubclass(own, FlagParser):
            options["parser_class"] = type(own.__name__, (FlagParser, own), {})
        return super().add_subparsers(**options)

    @property
    def commands(self) -> argparse._SubParsersAction[FlagParser] | None:
        """The action that chooses a subcommand, if there is one."""
        return next((a for a in self._actions if isinstance(a, argparse._SubParsersAction)), None)

    def own_actions(self) -> Sequence[argparse.Action]:
        """Return this parser's flags and positionals, without those of its subcommands."""
        return self._actions

    def own_defaults(self) -> Mapping[str, Any]:
        """Return what `set_defaults` was given."""
        return self._defaults

    def exclusive_sets(self) -> list[set[argparse.Action]]:
        """Return the flags of each mutually exclusive group."""
        return [set(group._group_actions) for group in self._mutually_exclusive_groups]

    def read_word(self, action: argparse.Action, word: str) -> Any:
        """Return what a flag's type makes of a word, or raise `argparse.ArgumentError`."""
        return self._get_value(action, word)

    def require_choice(self, action: argparse.Action, value: Any) -> None:
        """Raise `argparse.ArgumentError` if a flag has choices, and this is none of them."""
        self._check_value(action, value)

    def add_skelly_flags(
        self, title: str, flags: Mapping[str, dict[str, Any]], taken: Container[str], prefix: str
    ) -> None:
        """Add each as `--skelly-NAME`, and as `--NAME` unless the script has taken that name.

        Args:
            prefix: What goes before a name to make its `dest`.
        """
        group = self.add_argument_group(title)
        for name, options in flags.items():
            # With a default, a subcommand would overwrite what was given before its name.
            shared = {"dest": prefix + name, **options, "default": argparse.SUPPRESS}
            if name not in taken:
                group.add_argument(f"--{name}", **shared).nullable = True  # type: ignore[attr-defined]
                shared["help"] = argparse.SUPPRESS
            group.add_argument(f"--skelly-{name}", **shared).nullable = True  # type: ignore[attr-defined]

    def list_in_help(self, other: FlagParser) -> None:
        """Show the flags of another parser in this one's `--help`."""
        self._action_groups += other._action_groups

    def family(self) -> list[FlagParser]:
        """Return this parser and those of its subcommands, at every depth."""
        children = dict.fromkeys(self.commands.choices.values()) if self.commands else {}
        return [self, *(parser for child in children for parser in child.family())]

    def spelling_of(self, flag: str) -> str | None:
        """Return the declared flag that differs from this one at most in `_` and `-`."""
        if flag in self._option_string_actions:
            return flag
        known = (name for name in self._option_string_actions if name.startswith("--"))
        if flag.startswith("--") and not flag.startswith("---"):
            return next((name for name in known if canonical(name) == canonical(flag)), None)
        return None

    def survey(self, argv: Sequence[str]) -> dict[argparse.Action, list[str]]:
        """Return the flags that `argv` gives, without running the script's types or actions."""
        given: dict[argparse.Action, list[str]] = {}
        for parser in self.family():
            parser._surveyed = given
        try:
            # A config may yet supply what is missing, and the real parse meets any other error.
            with contextlib.suppress(UsageError):
                self.parse_known_args(argv)
        finally:
            for parser in self.family():
                parser._surveyed = None
        return given

    @contextlib.contextmanager
    def preset(self, presets: Sequence[Preset]) -> Iterator[None]:
        """Parse as if these values came first, so that their flags are no longer required."""
        actions = {action for preset in presets for action in preset.actions}
        groups = [g for g in self._mutually_exclusive_groups if actions & set(g._group_actions)]
        holders: list[Any] = [*actions, *groups]
        satisfied = [holder for holder in holders if holder.required]
        self._presets = presets
        for holder in satisfied:
            holder.required = False
        try:
            yield
        finally:
            self._presets = ()
            for holder in satisfied:
                holder.required = True

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._presets:
            namespace = namespace or argparse.Namespace()
            defaults = [(action.dest, action.default) for action in self._actions]
            for dest, default in [*defaults, *self._defaults.items()]:
                if dest is not argparse.SUPPRESS and default is not argparse.SUPPRESS:
                    vars(namespace).setdefault(dest, default)
            for preset in self._presets:
                preset.apply(namespace)
        return super().parse_known_args(self.argv if args is None else args, namespace)

    def _parse_optional(self, arg_string: str) -> Any:
        flag, equals, value = arg_string.partition("=")
        if declared := self.spelling_of(flag):
            return super()._parse_optional(declared + equals + value)
        return None if _NEGATIVE_NUMBER.match(arg_string) else super()._parse_optional(arg_string)

    def _get_values(self, action: argparse.Action, arg_strings: list[str]) -> Any:
        # argparse does not call an action whose values are SUPPRESS.
        if self._surveyed is not None:
            if action.option_strings or arg_strings:
                self._surveyed[action] = list(arg_strings)
            if action is not self.commands:
                return argparse.SUPPRESS
        elif not arg_strings and any(action in preset.actions for preset in self._presets):
            return argparse.SUPPRESS  # An absent positional would put its default back.
        elif self.is_lenient and action is not self.commands:
            if not any(MASK in word for word in arg_strings):
                with contextlib.suppress(argparse.ArgumentError):
                    return super()._get_values(action, arg_strings)
            return argparse.SUPPRESS
        return super()._get_values(action, arg_strings)

    def _get_value(self, action: argparse.Action, arg_string: str) -> Any:
        if self._surveyed is not None:
            return arg_string
        return super()._get_value(action, arg_string)

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        try:
            super()._check_value(action, value)
        except argparse.ArgumentError:
            hint = suggest(str(value), map(str, action.choices or ()))
            raise argparse.ArgumentError(
                action, f"invalid choice: {brief(value)}. {hint}"
            ) from None
