"""What a sweep tells the process of one trial: its flags, its values and its place."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from skelly.base import settings
from skelly.base.text import storable
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree
from skelly.harness.plan import TrialPlan
from skelly.harness.program import Program

# Linux refuses an environment variable of 128 KiB.
_MAX_PAYLOAD_BYTES = 100_000


class Assignment(NamedTuple):
    """The trial that this process is to run.

    Attributes:
        script: Where the sweep's own process found it.
    """

    trial_id: str
    project: ProjectDir
    argv: list[str]
    config: Config
    script: str | None
    note: dict[str, Any]

    def plan(self, program: Program) -> TrialPlan:
        """Return the trial, which leaves pushing to the sweep."""
        plan = program.plan(self.argv, self.config, project=self.project)
        launch = plan.launch.updated(sweep=self.note)
        # A cluster may run a copy of the script, and the trial belongs to the original.
        if os.path.isfile(self.script or ""):
            launch.script = self.script
        return plan._replace(
            project=self.project,
            launch=launch,
            resume="auto",
            reserved_id=self.trial_id,
            remote=None,
        )


def payload(plan: TrialPlan, config: Config, note: dict[str, Any]) -> dict[str, Any]:
    """Return what `take_assignment` needs to make the same plan in another process."""
    origin = {"script": plan.launch.script, "function": plan.launch.function}
    # As text, since strict JSON has no NaN, no huge integer and no undecodable file name.
    text = json.dumps([plan.launch.argv, config.source, _packed(config.values), origin, note])
    if len(json.dumps(text)) > _MAX_PAYLOAD_BYTES:
        raise UsageError(
            f"the flags and config of one trial take over {_MAX_PAYLOAD_BYTES // 1000} kB, the "
            "limit in a sweep. Keep data in a file of its own and give that file's path.",
            kind="too_large",
        )
    # A back end that ships the current folder leaves the data out of it.
    return {"plan": text, "dataroot": storable(str(plan.params.get("dataroot") or ""))}


def take_assignment(function_name: object) -> Assignment | None:
    """Return this process's trial if it is this function's, and hide it from child processes."""
    job = json.loads(os.environ[settings.SWEEP_JOB])
    argv, source, packed, origin, note = json.loads(job["payload"]["plan"])
    if origin["function"] != function_name:
        return None
    del os.environ[settings.SWEEP_JOB]
    config = Config(source, {key: _unpacked(item) for key, item in packed.items()})
    project = ProjectDir(job["project"])
    return Assignment(job["trial_id"], project, argv, config, origin["script"], note)


def _packed(tree: Tree) -> Any:
    """Keep both forms of each scalar. A list is marked by a leading null, where they have text."""
    if isinstance(tree, dict):
        return {key: _packed(item) for key, item in tree.items()}
    return [None, *map(_packed, tree)] if isinstance(tree, list) else list(tree)


def _unpacked(packed: Any) -> Tree:
    if isinstance(packed, dict):
        return {key: _unpacked(item) for key, item in packed.items()}
    return [_unpacked(item) for item in packed[1:]] if packed[0] is None else Scalar(*packed)
