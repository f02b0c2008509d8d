"""What a sweep tells the process of one trial: its flags, its values and its place."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from skelly.base import settings
from skelly.base.text import storable
from skelly.folder.forks import Fork
from skelly.folder.project_dir import ProjectDir
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree
from skelly.harness.invocation import Invocation
from skelly.harness.origin import origin_of
from skelly.harness.plan import TrialPlan
from skelly.harness.program import Program
from skelly.sweep.work import refuse_too_large
from skelly.tracking import runtime


def payload(plan: TrialPlan, config: Config, note: dict[str, Any]) -> dict[str, Any]:
    """Return what `take_plan` needs to make the same plan in another process."""
    origin: dict[str, Any] = {"script": plan.launch.script, "function": plan.launch.function}
    # As text, since strict JSON has no NaN, no huge integer and no undecodable file name.
    origin["fork"] = plan.fork and plan.fork.fork.raw
    text = json.dumps([plan.launch.argv, config.source, _packed(config.values), origin, note])
    refuse_too_large(text)
    # A back end that ships the current folder leaves the data out of it.
    found = {"plan": text, "dataroot": storable(str(plan.params.get("dataroot") or ""))}
    reads = (
        [path.relative_to(plan.project).as_posix() for path in plan.fork.files()]
        if plan.fork
        else []
    )
    return found | ({"reads": reads} if reads else {})


def take_plan(function: Callable[..., Any], invocation: Invocation) -> TrialPlan | None:
    """Return this process's trial if it is this function's. Of its children, only ranks see it."""
    job = json.loads(os.environ[settings.SWEEP_JOB])
    argv, source, packed, origin, note = json.loads(job["payload"]["plan"])
    if origin["function"] != origin_of(function).function:
        return None
    runtime.hidden_variables[settings.SWEEP_JOB] = os.environ.pop(settings.SWEEP_JOB)
    config = Config(source, {key: _unpacked(item) for key, item in packed.items()})
    project = ProjectDir(job["project"])
    fork = None
    if origin.get("fork"):
        from skelly.tracking.forking import ForkPoint

        fork = ForkPoint(project, Fork(origin["fork"]))
    program = Program(function, argv, invocation)
    plan = program.plan(argv, config, project=project, in_sweep=True, fork=fork)
    launch = plan.launch.updated(sweep=note)
    # A cluster may run a copy of the script, and the trial belongs to the original.
    if os.path.isfile(origin["script"] or ""):
        launch.script = origin["script"]
    # Pushing to a remote is left to the sweep.
    return plan._replace(
        project=project, launch=launch, resume="auto", reserved_id=job["trial_id"], remote=None
    )


def _packed(tree: Tree) -> Any:
    """Keep both forms of each scalar. A list is marked by a leading null, where they have text."""
    if isinstance(tree, dict):
        return {key: _packed(item) for key, item in tree.items()}
    return [None, *map(_packed, tree)] if isinstance(tree, list) else list(tree)


def _unpacked(packed: Any) -> Tree:
    if isinstance(packed, dict):
        return {key: _unpacked(item) for key, item in packed.items()}
    return [_unpacked(item) for item in packed[1:]] if packed[0] is None else Scalar(*packed)
