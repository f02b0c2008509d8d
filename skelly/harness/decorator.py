"""`@skelly.experiment`: each call of the function is a trial."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from skelly.errors import SkellyError, UsageError
from skelly.harness.command_line import is_seed
from skelly.harness.environment import origin_of
from skelly.harness.plan import Plan, choose_seed, run_in
from skelly.harness.signature import params_of
from skelly.paths import project_dir
from skelly.text import brief

Result = TypeVar("Result")
_Project = str | os.PathLike[str] | None

# Set by `execute`, which has opened the trial already. It calls the function as the script sees
# it, rather than unwrapped, so that decorators stacked on top of ours still run.
_already_tracked: ContextVar[Experiment | None] = ContextVar("already_tracked", default=None)


class Experiment:
    """What the decorator knows of a function."""

    def __init__(self, function: Callable[..., Any], project: _Project) -> None:
        self.function = function
        self.project = project

    @staticmethod
    def of(candidate: object) -> Experiment | None:
        # Statically: a script's globals may be proxies that answer to any attribute.
        found = inspect.getattr_static(getattr(candidate, "__func__", candidate), "_skelly", None)
        return found if isinstance(found, Experiment) else None

    def call_untracked(self, decorated: Callable[..., Any], bound: inspect.BoundArguments) -> Any:
        token = _already_tracked.set(self)
        try:
            return decorated(*bound.args, **bound.kwargs)
        finally:
            _already_tracked.reset(token)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _already_tracked.get() is self:
            _already_tracked.set(None)
            return self.function(*args, **kwargs)
        signature = inspect.signature(self.function)
        seed = None if "seed" in signature.parameters else kwargs.pop("seed", None)
        if seed is not None and not is_seed(seed):
            raise UsageError(f"seed must be a whole number, 0 or more, not {brief(seed)}.")
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.function.__name__}(): {error}") from None
        bound.apply_defaults()
        if seed is not None:
            seed = int(seed)
            _set_dataclass_seed(bound, seed)
        params = params_of(bound)
        plan = Plan(
            call=lambda: self.function(*bound.args, **bound.kwargs),
            params=params,
            seed=choose_seed(seed, params.get("seed")),
            project=project_dir(self.project),
            launch={**origin_of(self.function), "argv": [], "config": {}},
        )
        return run_in(plan.trial(), plan.call)


def _set_dataclass_seed(bound: inspect.BoundArguments, seed: int) -> None:
    """Give `seed=` to a dataclass that has such a field, as `--seed` would."""
    for name, value in bound.arguments.items():
        is_instance = dataclasses.is_dataclass(value) and not isinstance(value, type)
        if is_instance and any(f.name == "seed" and f.init for f in dataclasses.fields(value)):
            bound.arguments[name] = dataclasses.replace(value, seed=seed)


@overload
def experiment(function: Callable[..., Result], /) -> Callable[..., Result]: ...
@overload
def experiment(
    *, project: _Project = None
) -> Callable[[Callable[..., Result]], Callable[..., Result]]: ...
def experiment(function: Any = None, /, *, project: _Project = None) -> Any:
    """Make each call of a function one seeded trial, whose parameters are the arguments.

    A call may also pass `seed=`. With `skelly.execute` or `skelly run`, the function's
    parameters become flags.

    Args:
        function: The function, when this is used as a bare `@skelly.experiment`.
        project: Where its trials go, unless `--project` says otherwise.
    """
    if function is None:
        return functools.partial(experiment, project=project)
    if not callable(function):
        raise SkellyError(
            f"@skelly.experiment takes a function, not {brief(function)}. "
            "To choose a project, write @skelly.experiment(project=...)."
        )
    refuse_deferred(function)
    details = Experiment(function, project)

    @functools.wraps(function)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        return details.call(args, kwargs)

    vars(tracked)["_skelly"] = details
    return tracked


def refuse_deferred(function: Callable[..., Any]) -> None:
    """Refuse a function whose body would run only after its trial had ended."""
    tests = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(test(function) for test in tests):
        raise SkellyError(
            f"{getattr(function, '__name__', function)} is a generator or async, so it returns "
            "before it has run. Call it from a plain function, or use `with skelly.trial():` in it."
        )
