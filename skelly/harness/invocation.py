"""What a script, and the command that runs it, have told the harness.

The script calls `execute` itself, so this cannot reach the harness as an argument. It waits in
`runtime.invocation`, is picked up there on entry, and is passed along from then on.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.harness.origin import origin_of
from skelly.harness.plan import TrialPlan
from skelly.harness.replay.recorded import Recorded
from skelly.tracking import runtime

if TYPE_CHECKING:
    from skelly.postprocess.project import Project

AddArgs = Callable[[argparse.ArgumentParser], object]
Check = Callable[[argparse.Namespace], object]


class Pick(NamedTuple):
    """The function that `script.py:name` names. It can be found once the script has defined it."""

    name: str
    find: Callable[[str], Callable[..., Any]]


class Rerun(NamedTuple):
    """The trial to run again, and any flags to lay over its parameters."""

    recorded: Recorded
    flags: list[str]


class Invocation(NamedTuple):
    """It lasts as long as the process, so that a notebook can execute again.

    Attributes:
        sweeps: Whether the command is `skelly sweep`.
        pick: Runs in place of the function that the script gives to `execute`.
        is_run_directly: Whether `skelly run` calls `execute`, since the script does not.
        rerun: In the process of `skelly rerun`, what replaces the first call of its function.
        replan: In a process of `skelly compare --run`, what each call's plan passes through.
        has_executed: Whether `execute` has been called.
    """

    # From `supply_args` and `supply_postprocess`.
    add_args: AddArgs | None = None
    check: Check | None = None
    postprocess: Callable[[Project], object] | None = None
    save_proj: bool = False

    sweeps: bool = False
    pick: Pick | None = None
    is_run_directly: bool = False
    rerun: Rerun | None = None
    replan: Callable[[TrialPlan], TrialPlan] = lambda plan: plan
    has_executed: bool = False


def handed_over() -> Invocation:
    """Return what has been said so far."""
    return runtime.invocation or Invocation()


def hand_over(**changes: Any) -> Invocation:
    """Leave a changed invocation for the harness's next entry, and return it."""
    runtime.invocation = changed = handed_over()._replace(**changes)
    return changed


def claim_rerun(invocation: Invocation, function: Callable[..., Any]) -> Rerun | None:
    """Return the rerun that this function is to make. No later call gets it."""
    rerun = invocation.rerun
    if rerun is None or rerun.recorded.launch.function != origin_of(function).function:
        return None
    hand_over(rerun=None)
    return rerun
