"""Calling a decorated function again with an earlier trial's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from skelly.base.signatures import signature_of
from skelly.errors import UsageError
from skelly.folder.identity import SEEDS
from skelly.harness.flags import signature
from skelly.harness.replay.recorded import Recorded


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
            raise UsageError(f"Trial {recorded.dir.name} has no parameter {name!r}. Give it one.")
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
