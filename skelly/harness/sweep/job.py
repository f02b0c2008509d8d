"""What a sweep tells the process of one trial: its flags, its values and its place."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.text import storable
from skelly.errors import UsageError
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree
from skelly.harness.plan import Plan
from skelly.harness.program import Program
from skelly.sweep.work import JOB_VARIABLE

# Linux refuses an environment variable of 128 KiB.
_MAX_PAYLOAD_BYTES = 100_000


class Assignment(NamedTuple):
    """The trial that this process is to run.

    Attributes:
        origin: The script and function, as the sweep's own process knows them.
    """

    trial_id: str
    project: Path
    argv: list[str]
    config: Config
    origin: dict[str, Any]
    note: dict[str, Any]

    def plan(self, program: Program) -> Plan:
        """Return the trial, which leaves pushing to the sweep."""
        plan = program.plan(self.argv, self.config, project=self.project)
        launch = {**plan.launch, "sweep": self.note}
        # A cluster may run a copy of the script, and the trial belongs to the original.
        if os.path.isfile(self.origin["script"] or ""):
            launch["script"] = self.origin["script"]
        return plan._replace(
            project=self.project,
            launch=launch,
            resume="auto",
            reserved_id=self.trial_id,
            remote=None,
        )


def payload(plan: Plan, config: Config, note: dict[str, Any]) -> dict[str, Any]:
    """Return what `take_assignment` needs to make the same plan in another process."""
    origin = {key: plan.launch[key] for key in ("script", "function")}
    # As text, since strict JSON has no NaN, no huge integer and no undecodable file name.
    text = json.dumps([plan.launch["argv"], config.source, _packed(config.values), origin, note])
    if len(json.dumps(text)) > _MAX_PAYLOAD_BYTES:
        raise UsageError(
            f"the flags and config of one trial take over {_MAX_PAYLOAD_BYTES // 1000} kB, the "
            "limit in a sweep. Keep data in a file of its own and give that file's path."
        )
    # A back end that ships the current folder leaves the data out of it.
    return {"plan": text, "dataroot": storable(str(plan.params.get("dataroot") or ""))}


def take_assignment(function_name: object) -> Assignment | None:
    """Return this process's trial if it is this function's, and hide it from child processes."""
    job = json.loads(os.environ[JOB_VARIABLE])
    argv, source, packed, origin, note = json.loads(job["payload"]["plan"])
    if origin["function"] != function_name:
        return None
    del os.environ[JOB_VARIABLE]
    config = Config(source, {key: _unpacked(item) for key, item in packed.items()})
    return Assignment(job["trial_id"], Path(job["project"]), argv, config, origin, note)


def _packed(tree: Tree) -> Any:
    """Keep both forms of each scalar. A list is marked by a leading null, where they have text."""
    if isinstance(tree, dict):
        return {key: _packed(item) for key, item in tree.items()}
    return [None, *map(_packed, tree)] if isinstance(tree, list) else list(tree)


def _unpacked(packed: Any) -> Tree:
    if isinstance(packed, dict):
        return {key: _unpacked(item) for key, item in packed.items()}
    return [_unpacked(item) for item in packed[1:]] if packed[0] is None else Scalar(*packed)
