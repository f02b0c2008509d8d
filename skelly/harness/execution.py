"""The harness: flags in, a trial out, then the postprocess stage."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from skelly.base.secrets import masked_argv
from skelly.base.text import brief
from skelly.errors import SkellyError, UsageError, print_error
from skelly.harness import failures
from skelly.harness.environment import is_interactive, origin_of
from skelly.harness.plan import Plan, run_in
from skelly.harness.program import AddArgs, Check, Program
from skelly.harness.replay import rerunning
from skelly.harness.sweep.job import take_assignment
from skelly.sweep.work import JOB_VARIABLE
from skelly.tracking.lifecycle import generators_kept

if TYPE_CHECKING:
    from pathlib import Path

    from skelly.harness.config.reading import Config
    from skelly.postprocess.project import Project

Result = TypeVar("Result")


class Supplied:
    """What the script has told the harness. It lasts, so a notebook can execute again."""

    def __init__(self) -> None:
        self.add_args: AddArgs | None = None
        self.check: Check | None = None
        self.postprocess: Callable[[Project], object] | None = None
        self.save_proj = False
        # For `skelly run`: the function that `script.py:name` picks, and whether any has run.
        self.picked: Callable[[], Callable[..., Any]] | None = None
        self.executed = False
        # For sweeps: whether `skelly sweep` was the command, and what to append to the script's
        # path for `skelly run`, or None if Python alone gets to the function.
        self.sweeps = False
        self.target: str | None = None


supplied = Supplied()


def supply_args(add_args: AddArgs, check: Check | None = None) -> None:
    """Declare the script's flags.

    Args:
        add_args: Called with an `argparse.ArgumentParser`, to add flags to it.
        check: Called with the parsed flags before the trial exists. It may change them, and the
            changes are recorded, or raise `SkellyError` to refuse them.
    """
    _require_function("supply_args", add_args)
    supplied.add_args, supplied.check = add_args, check


def supply_postprocess(
    postprocess: Callable[[Project], object] | None = None, save_proj: bool = False
) -> None:
    """Declare what happens after a trial that did not fail.

    Args:
        postprocess: Called with the `Project`.
        save_proj: Whether to write the project's rows to `project.parquet` first.
    """
    if postprocess is not None:
        _require_function("supply_postprocess", postprocess)
    supplied.postprocess, supplied.save_proj = postprocess, save_proj


def execute(function: Callable[..., Result], argv: Sequence[str] | None = None) -> Result:
    """Parse the flags, run the function as one trial, postprocess, and return its result.

    On a command line, a `SkellyError` is printed as one message and ends the program. In a
    notebook it is raised. If `--resume auto` finds the work done, the result is None. So it is
    if the config holds a sweep, which runs each trial in a process of its own.

    Args:
        function: One that takes the parsed flags, or one decorated with `@skelly.experiment`.
        argv: The flags. By default the command line's, and none in a notebook.
    """
    supplied.executed = True
    if is_interactive():
        return _execute(function, [] if argv is None else argv)
    try:
        return _execute(function, sys.argv[1:] if argv is None else argv)
    except UsageError as error:
        print_error(str(error))
        raise SystemExit(2) from None
    except SkellyError as error:
        print_error(f"{error}{failures.user_location(error)}")
        raise SystemExit(1) from None
    except (Exception, KeyboardInterrupt) as error:
        failures.hide_plumbing_if_uncaught(error)
        raise


def _execute(function: Callable[..., Result], argv: Sequence[str]) -> Result:
    if isinstance(argv, str):
        raise UsageError(f"argv must be a list, such as {brief(argv.split())}, not one string.")
    if supplied.picked is not None:
        function = supplied.picked()
    words = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv]
    if JOB_VARIABLE in os.environ:
        return cast("Result", _run_job(function))
    rerun = rerunning.claim(function)
    if rerun is not None:
        words = rerun.flags
    program = Program(function, words, supplied.add_args, supplied.check)
    config = program.command_line.read_config(words)
    if supplied.sweeps or _asks_for_sweep(config, program):
        if rerun is not None:
            raise UsageError("a rerun is one trial, so its config cannot hold a sweep.")
        return cast("Result", _sweep(function, program, words, config))
    plan = _noting_pick(program.plan(words, config, rerun.recorded if rerun else None))
    trial = plan.trial()
    if rerun is not None:
        run_in(trial, plan)
        raise SystemExit(0)
    with generators_kept(trial):
        try:
            result: Result = run_in(trial, plan)
        except SystemExit as stop:
            if not stop.code and trial.is_owner:
                _postprocess(trial.project_dir)
            raise
        if trial.is_owner and not trial.already_completed:
            _postprocess(trial.project_dir)
    return result


def _noting_pick(plan: Plan) -> Plan:
    """Record the name in `script.py:name`, without which a resume would run the script's choice."""
    if supplied.picked is None or not supplied.target:
        return plan
    return plan._replace(launch={**plan.launch, "picked": supplied.target.removeprefix(":")})


def _asks_for_sweep(config: Config | None, program: Program) -> bool:
    if config is None:
        return False
    from skelly.harness.sweep.axes import holds_axes

    return holds_axes(config, program.command_line)


def _sweep(
    function: Callable[..., Any], program: Program, words: list[str], config: Config | None
) -> None:
    from skelly.harness.sweep import command, flags, sweeping
    from skelly.sweep.options import Options

    arguments = command.job_arguments(function, supplied.target)
    options, is_whole_line = Options(), words == sys.argv[1:]
    if supplied.sweeps:
        options, words = flags.take_options(program.command_line, words)
    # Only for a script that looks at `sys.argv` itself: a job is planned from its payload.
    arguments += masked_argv(words if is_whole_line else sys.argv[1:])
    sweep = sweeping.Sweep(program, words, config, options, arguments)
    if not command.run(sweep, _postprocess):
        raise SystemExit(1)
    if supplied.sweeps:
        raise SystemExit(0)


def _run_job(function: Callable[..., Any]) -> None:
    """Run the trial that a sweep started this process for, and end. Skip any other function."""
    assignment = take_assignment(origin_of(function)["function"])
    if assignment is not None:
        program = Program(function, assignment.argv, supplied.add_args, supplied.check)
        plan = _noting_pick(assignment.plan(program))
        run_in(plan.trial(), plan)
        raise SystemExit(0)


def _postprocess(path: Path) -> None:
    if supplied.postprocess is None and not supplied.save_proj:
        return
    from skelly.postprocess.project import Project

    project = Project(path)
    if supplied.save_proj:
        from skelly.postprocess.parquet import save_project

        save_project(project)
    if supplied.postprocess is not None:
        supplied.postprocess(project)


def _require_function(caller: str, given: object) -> None:
    if not callable(given):
        raise SkellyError(f"{caller}() takes a function, without calling it, not {brief(given)}.")
