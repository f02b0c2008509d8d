"""Filling in, from an earlier trial, what a command line or a call leaves out."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from skelly.base.params import flatten_params
from skelly.base.signatures import signature_of
from skelly.base.values import same
from skelly.errors import UsageError
from skelly.folder.identity import MACHINE_PARAMS, SEEDS
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import tree_of
from skelly.harness.flags import signature
from skelly.harness.flags.command_line import CommandLine, Parsed
from skelly.harness.replay.recorded import Recorded, Unrecoverable


class RecordedFlags:
    """A trial's command lines, read again by the script's flags as they are today.

    Only the flags' own types and actions can make some of the objects, so those run again. The
    recorded parameters then decide which of the results are still right.
    """

    def __init__(self, recorded: Recorded, command_line: CommandLine) -> None:
        self._recorded = recorded
        self._command_line = command_line
        self._earlier: list[Parsed] = []  # Newest first.
        self._has_new_values = False
        for launch in recorded.launches:
            values = {key: tree_of(value) for key, value in launch.config.items()}
            # A config that the script no longer accepts must not take the flags down with it.
            for config in (Config("the recorded config", values), None):
                with contextlib.suppress(UsageError):
                    parsed = command_line.reread(launch.argv, config, self._commands())
                    self._earlier.insert(0, parsed)
                    break

    def parse(
        self, argv: Sequence[str], config: Config | None, defaults: Mapping[str, Any]
    ) -> Parsed:
        """Return the values: the command line's, else the config's, else the recorded ones.

        Args:
            argv: The new command line.
            config: Its config file.
            defaults: Those that the flags themselves do not put in the namespace.
        """
        recorded = self._recorded
        parsed = self._command_line.parse(
            argv,
            config,
            commands=self._commands(),
            excused=lambda dest: bool(recorded.stored(dest)),
        )
        values = vars(parsed.args)
        for name in dict.fromkeys([*values, *defaults, *parsed.flags]):
            if name in parsed.given:
                self._has_new_values |= name in values and self._is_new(name, values[name])
            elif recorded.stored(name):
                self._restore(name, parsed, defaults)
        if "seed" in parsed.harness:
            self._has_new_values |= parsed.harness["seed"] != recorded.seed
        elif "skelly_seed" in recorded.params or "seed" not in self._command_line.claimed:
            parsed.harness["seed"] = recorded.seed
        if "dataroot" in recorded.params and "dataroot" not in self._command_line.claimed:
            parsed.harness.setdefault("dataroot", recorded.params["dataroot"])
        return parsed

    def undo_drift(self, values: dict[str, Any]) -> None:
        """Put back what `check` works out differently today, unless new flags are the reason."""
        if self._has_new_values:
            return
        recorded = self._recorded
        for name, value in values.items():
            stays = name in MACHINE_PARAMS or not recorded.stored(name) or recorded.is_masked(name)
            if not stays and not recorded.holds(name, value):
                with contextlib.suppress(Unrecoverable):  # It then shows as a change.
                    values[name] = recorded.value(name)

    def _commands(self) -> Sequence[str]:
        return self._earlier[0].commands if self._earlier else ()

    def _as_given(self, name: str) -> list[Any]:
        """Return the value that a flag last gave, before the script changed it, if one did."""
        given = [vars(each.args) for each in self._earlier if name in each.given]
        return [values[name] for values in given[:1] if name in values]

    def _is_new(self, name: str, value: object) -> bool:
        if name in MACHINE_PARAMS:
            return False
        if name in self._recorded.checked and (before := self._as_given(name)):
            return not same(flatten_params({name: before[0]}), flatten_params({name: value}))
        return not self._recorded.holds(name, value)

    def _restore(self, name: str, parsed: Parsed, defaults: Mapping[str, Any]) -> None:
        recorded, values = self._recorded, vars(parsed.args)
        was_given = any(name in each.given for each in self._earlier)
        if name in recorded.checked and not was_given:
            return
        # `check` runs again, and must not scale a rate that it has scaled already.
        if name in recorded.checked and not recorded.is_masked(name):
            for value in self._as_given(name):
                values[name] = value
            return
        today = [source[name] for source in (values, defaults) if name in source]
        candidates = self._candidates(name, parsed, today)
        if was_given and recorded.is_masked(name):  # The default is then hardly what was masked.
            candidates = (each for each in candidates if not recorded.is_guess(name, each))
        value = recorded.value(name, candidates)
        if not (name in defaults and value is defaults[name]):
            values[name] = value

    def _candidates(self, name: str, parsed: Parsed, today: list[Any]) -> Iterator[Any]:
        yield from self._as_given(name)
        yield from today
        yield from (vars(each.args)[name] for each in self._earlier if name in each.args)
        if name in self._recorded.params and name in parsed.flags:
            yield from parsed.flags[name](self._recorded.params[name])


def recorded_call(
    function: Callable[..., Any],
    recorded: Recorded,
    arguments: Mapping[str, Any],
    flags: Mapping[str, Any] | None = None,
    lent: Mapping[str, Any] | None = None,
) -> inspect.BoundArguments:
    """Return the call with the recorded value of everything that is not given anew.

    Args:
        function: The decorated function.
        recorded: The trial.
        arguments: New values, by parameter.
        flags: New values, by flag.
        lent: Objects to use wherever they fit the record, by flag.
    """
    values, lent = dict(flags or {}), lent or {}
    for name, default in signature.defaults(function, besides=arguments).items():
        is_required = default is inspect.Parameter.empty
        if name in values:
            continue
        if recorded.stored(name):
            offers = [*([lent[name]] if name in lent else []), *([] if is_required else [default])]
            if (value := recorded.value(name, offers)) is not default:
                values[name] = value
        elif is_required:
            raise UsageError(
                f"Trial {recorded.trial.id} has no parameter {name!r}. Give it one.",
                kind="not_repeatable",
            )
    arguments = {**arguments, **_variadic(function, recorded, arguments, lent)}
    return signature.bind(function, values, arguments)


def _variadic(
    function: Callable[..., Any],
    recorded: Recorded,
    arguments: Mapping[str, Any],
    lent: Mapping[str, Any],
) -> dict[str, Any]:
    """Return `*args` and `**kwargs`. The latter are recorded beside the other parameters."""

    def value(name: str) -> Any:
        return recorded.value(name, [lent[name]] if name in lent else [])

    parameters = signature_of(function).parameters
    known = {name.partition(".")[0] for name in (*signature.defaults(function), *parameters)}
    found = {}
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL and recorded.stored(name):
            found[name] = arguments.get(name) or value(name)
        elif parameter.kind is parameter.VAR_KEYWORD:
            given = arguments.get(name, {})
            keys = dict.fromkeys(key.partition(".")[0] for key in recorded.params)
            missing = (key for key in keys if key not in {*known, *given, *SEEDS})
            found[name] = {key: value(key) for key in missing} | given
    return found
