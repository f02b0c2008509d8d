"""`@skelly.experiment`: each call of the function is a trial."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, overload

from skelly.base.params import dataclass_marks
from skelly.base.signatures import signature_of
from skelly.base.text import brief
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.harness.flags.command_line import CommandLine
from skelly.harness.flags.harness_flags import NEWER, is_seed
from skelly.harness.flags.signature import add_flags, params_of
from skelly.harness.invocation import Rerun, claim_rerun, handed_over
from skelly.harness.origin import origin_of
from skelly.harness.plan import TrialPlan, choose_seed, run_and_exit, run_in
from skelly.harness.replay.arguments import recorded_call
from skelly.harness.replay.recorded import Recorded
from skelly.tracking.block_launch import start_folder

Result = TypeVar("Result")
_Project = str | os.PathLike[str] | None
# Keywords of a call that are skelly's, unless the function declares them.
_OPTIONS = ("seed", "resume", "allow_changes")
_RECEIVERS: tuple[str, ...] = ("self", "cls")

# Set by `execute`, which has opened the trial already. It calls the function as the script sees
# it, rather than unwrapped, so that decorators stacked on top of ours still run.
_already_tracked: ContextVar[Experiment | None] = ContextVar("already_tracked", default=None)


class Experiment:
    """What the decorator knows of a function."""

    def __init__(self, function: Callable[..., Any], project: _Project, fresh_code: bool) -> None:
        self.function = function
        self.project = project
        self.fresh_code = fresh_code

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
        invocation = handed_over()
        if (rerun := claim_rerun(invocation, self.function)) is not None:
            run_and_exit(invocation.replan(self._rerun_plan(rerun, args, kwargs)))
        options = {name: kwargs.pop(name) for name in self._options() if name in kwargs}
        plan = invocation.replan(self._plan(args, kwargs, **options))
        plan.refuse_changes("allow_changes=True")
        return run_in(plan.trial(), plan)

    def _options(self) -> list[str]:
        """Name the keywords of a call that are skelly's."""
        own = signature_of(self.function).parameters
        # `**kwargs` received the newer ones before they were options, and so it still does.
        takes_any = any(each.kind is each.VAR_KEYWORD for each in own.values())
        names = _OPTIONS if takes_any else (*_OPTIONS, *NEWER)
        return [name for name in names if name not in own]

    def _plan(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        seed: Any = None,
        resume: Any = None,
        allow_changes: bool = False,
        fresh_code: bool | None = None,
        fork: Any = None,
    ) -> TrialPlan:
        if seed is not None and not is_seed(seed):
            raise UsageError(f"seed must be a whole number, 0 or more, not {brief(seed)}.")
        if not isinstance(resume, str | os.PathLike | None):
            raise UsageError(
                f"resume must be a trial's id or name, or 'auto', not {brief(resume)}."
            )
        recorded = None
        if resume not in (None, "auto"):
            recorded = Recorded.find(ProjectDir(self.project), resume)
            recorded.require_origin(origin_of(self.function))
        point, source = None, recorded
        if fork is not None:
            from skelly.tracking.forking import ForkPoint

            point = ForkPoint.for_trial(
                ProjectDir(self.project), fork, resume, [args, kwargs, seed]
            )
            source = recorded or Recorded.parent_at(point)
        bound = self._bind(args, kwargs, partly=source is not None)
        if source is not None:
            bound = recorded_call(self.function, source, bound.arguments)
        bound.apply_defaults()
        if seed is not None:
            seed = int(seed)
            _set_dataclass_seed(bound, seed)
        plan = self._plan_call(bound, seed, source)
        if source is not None and recorded is None:
            plan = plan._replace(fork=point, launch=source.as_parent(plan.launch))
        target: Recorded | Literal["auto"] | None = recorded or ("auto" if resume else None)
        if fresh_code is None:
            fresh_code = self.fresh_code and recorded is None
        return plan._replace(resume=target, allow_changes=allow_changes, fresh_code=fresh_code)

    def _rerun_plan(self, rerun: Rerun, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TrialPlan:
        """Plan the recorded call. The script's own call lends objects that only it can make."""
        options = self._options()
        kwargs = {key: value for key, value in kwargs.items() if key not in options}
        lent = self._bind(args, kwargs, partly=True)
        flags, seed = {}, None
        if rerun.flags:
            command_line = CommandLine(functools.partial(add_flags, self.function))
            parsed = command_line.parse(rerun.flags, excused=lambda dest: True)
            flags, seed = vars(parsed.args), parsed.harness.get("seed")
        receiver = {key: value for key, value in lent.arguments.items() if key in _RECEIVERS}
        bound = recorded_call(self.function, rerun.recorded, receiver, flags, params_of(lent))
        plan = self._plan_call(bound, seed, rerun.recorded)
        return plan._replace(launch=rerun.recorded.as_rerun(plan.launch), fork=rerun.recorded.fork)

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, partly: bool
    ) -> inspect.BoundArguments:
        signature = signature_of(self.function)
        try:
            return (signature.bind_partial if partly else signature.bind)(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.function.__name__}(): {error}") from None

    def _plan_call(
        self, bound: inspect.BoundArguments, seed: int | None, recorded: Recorded | None
    ) -> TrialPlan:
        params = params_of(bound)
        if seed is None and recorded and ("skelly_seed" in recorded.params or "seed" not in params):
            seed = recorded.seed
        origin = origin_of(self.function).updated(**start_folder())
        if marks := dataclass_marks(bound.arguments):  # `params` has only their fields.
            origin.dataclasses = marks
        return TrialPlan(
            call=lambda: self.function(*bound.args, **bound.kwargs),
            params=params,
            seed=choose_seed(seed, params.get("seed")),
            project=recorded.project if recorded else ProjectDir(self.project),
            launch=origin.updated(style="call", argv=[], config={}),
        )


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
    *, project: _Project = None, fresh_code: bool = False
) -> Callable[[Callable[..., Result]], Callable[..., Result]]: ...
def experiment(
    function: Any = None, /, *, project: _Project = None, fresh_code: bool = False
) -> Any:
    """Make each call of a function one seeded trial, whose parameters are the arguments.

    A call may also pass `seed=`, `resume=`, `allow_changes=`, `fresh_code=` and `fork=`. With
    `skelly.execute` or `skelly run`, the function's parameters become flags.

    Args:
        function: The function, when this is used as a bare `@skelly.experiment`.
        project: Where its trials go, unless `--project` says otherwise.
        fresh_code: Makes its sweeps and `resume="auto"` count only trials of the present code.
    """
    if function is None:
        return functools.partial(experiment, project=project, fresh_code=fresh_code)
    if not callable(function):
        raise SkellyError(
            f"@skelly.experiment takes a function, not {brief(function)}. "
            "To choose a project, write @skelly.experiment(project=...)."
        )
    refuse_deferred(function)
    details = Experiment(function, project, bool(fresh_code))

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
            "before it has run. Call it from a plain function, or use `with skelly.trial():` in "
            "it.",
            kind="unsupported",
        )
