"""The harness: flags in, a trial out, then the postprocess stage."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from skelly.errors import SkellyError, UsageError, print_error
from skelly.harness import failures, rerunning
from skelly.harness.config_tree import grid_keys
from skelly.harness.environment import is_interactive
from skelly.harness.plan import run_in
from skelly.harness.program import AddArgs, Check, Program
from skelly.text import brief

if TYPE_CHECKING:
    from pathlib import Path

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
    notebook it is raised. If `--resume auto` finds the work done, the result is None.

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
    rerun = rerunning.claim(function)
    if rerun is not None:
        words = rerun.flags
    program = Program(function, words, supplied.add_args, supplied.check)
    config = program.command_line.read_config(words)
    if config is not None and (swept := grid_keys(config.values)):
        raise UsageError(
            f"{config.source}: {brief(swept[0])} has a grid_search, and this release cannot run "
            "sweeps. Give it one value, and run the script once for each."
        )
    plan = program.plan(words, config, rerun.recorded if rerun else None)
    trial = plan.trial()
    if rerun is not None:
        run_in(trial, plan)
        raise SystemExit(0)
    try:
        result: Result = run_in(trial, plan)
    except SystemExit as stop:
        if not stop.code and trial.is_owner:
            _postprocess(trial.project_dir)
        raise
    if trial.is_owner and not trial.already_completed:
        _postprocess(trial.project_dir)
    return result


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
