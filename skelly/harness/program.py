"""A function with its flags: from a command line and a config to the plan for one trial."""

from __future__ import annotations

import argparse
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from skelly.base.messages import warn
from skelly.base.params import dataclass_marks, flatten_params
from skelly.base.secrets import masked_argv
from skelly.base.signatures import signature_of
from skelly.base.text import brief
from skelly.base.values import same
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import replayable
from skelly.harness.decorator import Experiment, refuse_deferred
from skelly.harness.flags import signature
from skelly.harness.flags.command_line import CommandLine
from skelly.harness.flags.harness_flags import DEFAULT_DATAROOT
from skelly.harness.invocation import Invocation
from skelly.harness.origin import origin_of
from skelly.harness.plan import TrialPlan, choose_seed
from skelly.harness.replay.arguments import RecordedFlags
from skelly.harness.replay.recorded import Recorded

if TYPE_CHECKING:
    from skelly.tracking.forking import ForkPoint


class Program:
    """A decorated function, or one that takes `args`. It plans any number of trials, runs none."""

    def __init__(
        self, function: Callable[..., Any], argv: Sequence[str], invocation: Invocation
    ) -> None:
        self.function, self.invocation = function, invocation
        self._experiment = Experiment.of(function)
        self._forks: dict[str, ForkPoint] = {}
        add_args, description = invocation.add_args, None
        if self._experiment is None:
            _require_one_argument(function)
        else:
            add_args = functools.partial(signature.add_flags, function)
            description = (inspect.getdoc(function) or "").partition("\n\n")[0]
        self.command_line = CommandLine(add_args, argv, description=description)

    def plan(
        self,
        argv: Sequence[str],
        config: Config | None = None,
        rerun_of: Recorded | None = None,
        *,
        project: ProjectDir | None = None,
        in_sweep: bool = False,
        fork: ForkPoint | None = None,
    ) -> TrialPlan:
        """Check these values against the flags, and return the trial that they ask for.

        Args:
            fork: What `--fork` meant to the process that started this one.
        """
        # A rerun is a new trial, even if the script resumes by default.
        resumed = None if rerun_of else self._resumed(argv, config)
        fork = fork or self._fork(argv, config, rerun_of, resumed, in_sweep=in_sweep)
        parent = Recorded.parent_at(fork) if fork and not rerun_of else None
        recorded = rerun_of or resumed or parent
        defaults = signature.defaults(self.function) if self._experiment else {}
        replay = None if recorded is None else RecordedFlags(recorded, self.command_line)
        if replay is None:
            args, harness, *_ = self.command_line.parse(argv, config)
        else:
            args, harness, *_ = replay.parse(argv, config, defaults)
        if harness.get("allow_changes") and resumed is None:
            raise UsageError(
                "--allow_changes needs --resume TRIAL, which names the trial to change.",
                kind="conflict",
            )
        fresh_code = bool(harness.get("fresh_code"))
        is_auto = harness.get("resume") == "auto" and not rerun_of
        if fresh_code and not (is_auto or in_sweep or rerun_of):
            raise UsageError(
                "--fresh_code chooses which earlier trials count for a sweep or for --resume auto, "
                "and this is neither. Give --resume auto, or leave it out.",
                kind="conflict",
            )
        if self._experiment and not (rerun_of or resumed):
            fresh_code |= self._experiment.fresh_code
        if (name := harness.get("name")) in ("best", "last"):
            warn(f"{name!r} already means a trial on the command line, so name this one by its id.")
        if home := recorded.project if recorded else project:
            harness["project"] = home
        before = {name: flatten_params({name: v}) for name, v in (defaults | vars(args)).items()}
        if self._experiment is None:
            call, params = self._with_args(args, harness, replay)
            marks = {}
        else:
            bound = signature.bind(self.function, vars(args))
            call, params = self._with_signature(self._experiment, bound, harness)
            marks = dataclass_marks(bound.arguments)
        own_seed = params.get(self.command_line.claimed.get("seed", "seed"))
        launch = origin_of(self.function).updated(
            style="decorator" if self._experiment else "argparse",
            argv=list(argv),
            config=replayable(config.values) if config else {},
        )
        if marks:
            launch.dataclasses = marks
        if checked := _changed(before, params):
            launch.checked = checked
        if pick := self.invocation.pick:  # Without it, a resume would run the script's choice.
            launch.picked = pick.name
        if parent is not None:
            launch = parent.as_parent(launch)
        plan = TrialPlan(
            call=call,
            params=params,
            seed=choose_seed(harness.get("seed"), own_seed),
            project=recorded.project if recorded else ProjectDir(harness.get("project")),
            name=harness.get("name"),
            tags=harness.get("tag", ()),
            launch=rerun_of.as_rerun(launch) if rerun_of else launch,
            resume=resumed or ("auto" if is_auto else None),
            fresh_code=fresh_code,
            fork=fork,
            allow_changes=harness.get("allow_changes", False),
            profile=harness.get("profile"),
            remote=harness.get("remote"),
        )
        plan.refuse_changes("--allow_changes")
        return plan

    def _resumed(self, argv: Sequence[str], config: Config | None) -> Recorded | None:
        reference = self.command_line.peek("resume", argv, config)
        if not reference or reference == "auto":
            return None
        recorded = Recorded.find(self._project(argv, config), reference)
        recorded.require_origin(origin_of(self.function))
        return recorded

    def _project(self, argv: Sequence[str], config: Config | None) -> ProjectDir:
        own = self._experiment.project if self._experiment else None
        return ProjectDir(self.command_line.peek("project", argv, config) or own)

    def _fork(
        self,
        argv: Sequence[str],
        config: Config | None,
        rerun_of: Recorded | None,
        resumed: Recorded | None,
        *,
        in_sweep: bool,
    ) -> ForkPoint | None:
        """Return where a new trial starts."""
        reference = self.command_line.peek("fork", argv, config)
        if not reference:
            return rerun_of.fork if rerun_of else None
        from skelly.tracking.forking import ForkPoint

        if resumed is not None:
            ForkPoint.of_resumed(resumed.trial, resumed.record, reference)
            return None
        if reference not in self._forks:  # Once for a sweep, whose parent may be saving still.
            again = in_sweep or self.command_line.peek("resume", argv, config) == "auto"
            command: object = [masked_argv(argv), replayable(config.values) if config else {}]
            project = rerun_of.project if rerun_of else self._project(argv, config)
            self._forks[reference] = ForkPoint.choose(
                project, reference, command if again else None
            )
        return self._forks[reference]

    def _with_args(
        self, args: argparse.Namespace, harness: dict[str, Any], replay: RecordedFlags | None
    ) -> tuple[Callable[[], Any], dict[str, Any]]:
        own_seed = vars(args).get(self.command_line.claimed.get("seed", "seed"))
        offered = {
            "seed": choose_seed(harness.get("seed"), own_seed),
            "dataroot": harness.get("dataroot", DEFAULT_DATAROOT),
            "project": str(ProjectDir(harness.get("project"))),
        }
        offered = {name: value for name, value in offered.items() if name not in args}
        vars(args).update(offered)
        if self.invocation.check is not None:
            try:
                self.invocation.check(args)
            except SkellyError as error:
                raise UsageError(str(error), kind=error.kind) from None
            if replay is not None:
                replay.undo_drift(vars(args))
        params = dict(vars(args))
        if "project" in offered:
            harness["project"] = params.pop("project", None)
        if "seed" in offered and "seed" not in self.command_line.claimed:
            harness.pop("seed", None)  # It is in `args` now, where `check` may have changed it.
        return functools.partial(self.function, args), params

    def _with_signature(
        self, experiment: Experiment, bound: inspect.BoundArguments, harness: dict[str, Any]
    ) -> tuple[Callable[[], Any], dict[str, Any]]:
        params = signature.params_of(bound)
        if "dataroot" in harness:
            params.setdefault("dataroot", harness["dataroot"])
        harness.setdefault("project", experiment.project)
        return functools.partial(experiment.call_untracked, self.function, bound), params


def _changed(before: dict[str, Any], params: dict[str, Any]) -> list[str]:
    """List the values that `check`, or a dataclass's `__post_init__`, has changed."""
    shared = (name for name in before if name in params)
    return [name for name in shared if not same(before[name], flatten_params({name: params[name]}))]


def _require_one_argument(function: Callable[..., Any]) -> None:
    if not callable(function):
        raise SkellyError(f"execute() takes a function, not {brief(function)}: execute(train).")
    refuse_deferred(function)
    try:
        signature_of(function).bind(None)
    except TypeError:
        name = getattr(function, "__name__", "train")
        raise SkellyError(
            f"{name} must take the parsed flags as its one argument: def {name}(args). "
            "To make its own parameters the flags, decorate it with @skelly.experiment."
        ) from None
