"""What passes between a sweep's search, its harness, its driver and its back end."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from skelly.base import settings
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, Status
from skelly.folder.trial_dir import TrialDir

# Linux refuses an environment variable of 128 KiB.
_MAX_PAYLOAD_BYTES = 100_000


@dataclass(frozen=True)
class Point:
    """The values of one trial.

    Attributes:
        values: The swept values, `seed` among them, as strict JSON by dotted name.
        note: JSON that the trial records as `launch["sweep"]`, to rebuild a search from.
    """

    values: dict[str, Any]
    note: dict[str, Any]


@dataclass(frozen=True)
class Work:
    """A point that the script's flags have accepted.

    Attributes:
        key: The same for the same script and parameters, whichever sweep asks; fit for a file name.
        existing: The ids of the project's trials that have that script and those parameters.
        arguments: What follows `python` to run the script, from the driver's folder.
        payload: JSON from which the script's harness learns its flags and values. A back end whose
            nodes cannot see the project sends them the paths in it that `reads` lists. A
            `stop_signal` in it names what asks the process to stop, in place of SIGTERM.
        accepts: Says whether a trial that was once reserved for it may still stand for it.
    """

    point: Point
    key: str
    existing: tuple[str, ...]
    arguments: tuple[str, ...]
    payload: dict[str, Any]
    accepts: Callable[[TrialDir, Record], bool] | None = None


Prepare = Callable[[Point], Work]


class Proposer(Protocol):
    """Tells the driver what to run. The driver ends when nothing is proposed and nothing runs.

    Attributes:
        total: The most points that it proposes.
    """

    total: int

    def propose(self, limit: int, /) -> list[Point]:
        """Return at most this many points that can start now."""

    def finished(self, point: Point, trial: TrialDir, status: Status, /) -> None:
        """Learn how a point ended."""

    def should_stop(self, point: Point, trial: TrialDir, /) -> bool:
        """Say whether to prune a running trial."""


@dataclass(frozen=True)
class Job:
    """A process to run. It creates the trial with this id, resumes it, or finds it done."""

    trial_id: str
    arguments: tuple[str, ...]
    payload: dict[str, Any]

    def command(self) -> list[str]:
        """Return the command line, for this machine's interpreter."""
        return [sys.executable, *self.arguments]

    def environment(self, project: ProjectDir) -> dict[str, str]:
        """Return the variables to add. They may hold secrets, which is why they are no file."""
        job = {"trial_id": self.trial_id, "project": str(project), "payload": self.payload}
        return {settings.SWEEP_JOB: orjson.dumps(job).decode()}


def refuse_too_large(text: str) -> None:
    """Raise if a payload's text would not fit in a job's environment."""
    if len(json.dumps(text)) > _MAX_PAYLOAD_BYTES:
        raise UsageError(
            f"the flags and config of one trial take over {_MAX_PAYLOAD_BYTES // 1000} kB, the "
            "limit in a sweep. Keep data in a file of its own and give that file's path.",
            kind="too_large",
        )
