"""What Ray Tune's `experiment_state-*.json` says of each trial. Its pickles stay as text."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from skelly.errors import Unreadable
from skelly.folder.record import Status
from skelly.importers.result_files import json_object

_STATUSES: dict[str, Status] = {
    "TERMINATED": "completed",
    "ERROR": "failed",
    "PAUSED": "interrupted",
    "PENDING": "running",
    "RUNNING": "running",
}


@dataclass(frozen=True)
class TrialState:
    """A trial at the experiment's last snapshot. None stands for what is not known."""

    status: Status | None = None
    name: str | None = None
    started_at: int | None = None


def trial_states(experiment: Path) -> dict[str, TrialState]:
    """Return the states by the name of each trial's folder."""
    states = {}
    # Each restart writes a file of its own, and their names sort by time.
    for path in sorted(experiment.glob("experiment_state-*.json")):
        snapshot = json_object(path)
        try:
            for entry in snapshot.get("trial_data") or snapshot.get("checkpoints") or ():
                fields = _fields(entry)
                # This kind of path splits at the separators of every system.
                folder = PureWindowsPath(
                    fields.get("relative_logdir") or fields.get("logdir") or ""
                )
                started_at = fields.get("start_time")
                states[folder.name] = TrialState(
                    _STATUSES.get(fields["status"]),
                    fields.get("custom_trial_name"),
                    int(started_at) if started_at else None,  # Results have whole seconds too.
                )
        except (KeyError, TypeError, ValueError):
            raise Unreadable(f"{path} is not in a layout that skelly knows.") from None
    return states


def _fields(entry: Any) -> dict[str, Any]:
    """Releases store a trial as an object, as JSON text, or as a pair of JSON texts."""
    fields: dict[str, Any] = {}
    for part in entry if isinstance(entry, list) else [entry]:
        fields.update(json.loads(part) if isinstance(part, str) else part)
    return fields
