"""The harness: flags in, a trial out, then the postprocess stage."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from skelly.base import settings
from skelly.base.messages import print_error
from skelly.base.text import brief
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.harness import failures
from skelly.harness.invocation import (
    AddArgs,
    Check,
    Invocation,
    claim_rerun,
    hand_over,
    handed_over,
)
from skelly.harness.origin import is_interactive
from skelly.harness.plan import run_and_exit, run_in
from skelly.harness.program import Program
from skelly.harness.sweep.job import take_plan
from skelly.tracking import runtime
from skelly.tracking.lifecycle import generators_kept

if TYPE_CHECKING:
    from skelly.harness.config.reading import Config
    from skelly.postprocess.project import Project

Result = TypeVar("Result")


def supply_args(add_args: AddArgs, check: Check | None = None) -> None:
    """Declare the script's flags.

    Args:
        add_args: Called with an `argparse.ArgumentParser`, to add flags to it.
        check: Called with the parsed flags before the trial exists. It may change them, and the
            changes are recorded, or raise `SkellyError` to refuse them.
    """
    _require_function("supply_args", add_args)
    hand_over(add_args=add_args, check=check)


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
    hand_over(postprocess=postprocess, save_proj=save_proj)


def execute(function: Callable[..., Result], argv: Sequence[str] | None = None) -> Result:
    """Parse the flags, run the function as one trial, postprocess, and return its result.

    On a command line, a `SkellyError` is printed as one message and ends the program. In a
    notebook it is raised. If `--resume auto` finds the work done, the result is None. So it is
    if the config holds a sweep, which runs each trial in a process of its own.

    Args:
        function: One that takes the parsed flags, or one decorated with `@skelly.experiment`.
        argv: The flags. By default the command line's, and none in a notebook.
    """
    invocation = hand_over(has_executed=True)
    if is_interactive():
        return cast("Result", _execute(invocation, function, [] if argv is None else argv))
    try:
        return cast(
            "Result", _execute(invocation, function, sys.argv[1:] if argv is None else argv)
        )
    except UsageError as error:
        print_error(str(error))
        raise SystemExit(2) from None
    except SkellyError as error:
        print_error(f"{error}{failures.user_location(error)}")
        raise SystemExit(1) from None
    except (Exception, KeyboardInterrupt) as error:
        runtime.edit_traceback_if_uncaught(error, failures.user_traceback)
        raise


def _execute(invocation: Invocation, function: Callable[..., Any], argv: Sequence[str]) -> Any:
    if isinstance(argv, str):
        raise UsageError(f"argv must be a list, such as {brief(argv.split())}, not one string.")
    if invocation.pick is not None:
        function = invocation.pick.find(invocation.pick.name)
    words = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv]
    if settings.SWEEP_JOB in os.environ:
        if job := take_plan(function, invocation):
            run_and_exit(job)
        return None  # The sweep is over another of the script's functions.
    rerun = claim_rerun(invocation, function)
    if rerun is not None:
        words = rerun.flags
    program = Program(function, words, invocation)
    config = program.command_line.read_config(words)
    if invocation.sweeps or _asks_for_sweep(config, program):
        if rerun is not None:
            raise UsageError(
                "a rerun is one trial, so its config cannot hold a sweep.", kind="conflict"
            )
        from skelly.harness.sweep import command

        return command.run(program, words, config, _postprocess)
    plan = invocation.replan(program.plan(words, config, rerun.recorded if rerun else None))
    if rerun is not None:
        run_and_exit(plan)
    trial = plan.trial()
    with generators_kept(trial):
        try:
            result = run_in(trial, plan)
        except SystemExit as stop:
            if not stop.code and trial.is_owner:
                _postprocess(ProjectDir(trial.project_dir))
            raise
        if trial.is_owner and not trial.already_completed:
            _postprocess(ProjectDir(trial.project_dir))
    return result


def _asks_for_sweep(config: Config | None, program: Program) -> bool:
    if config is None:
        return False
    from skelly.harness.sweep.axes import holds_axes

    return holds_axes(config, program.command_line)


def _postprocess(folder: ProjectDir) -> None:
    invocation = handed_over()  # Anew, since the trial's own function may have supplied this stage.
    if invocation.postprocess is None and not invocation.save_proj:
        return
    from skelly.postprocess.project import Project

    project = Project(folder.path)
    if invocation.save_proj:
        from skelly.postprocess.tables.parquet import save_project

        save_project(project)
    if invocation.postprocess is not None:
        invocation.postprocess(project)


def _require_function(caller: str, given: object) -> None:
    if not callable(given):
        raise SkellyError(f"{caller}() takes a function, without calling it, not {brief(given)}.")
