"""One trial for all ranks of a distributed launch: rank 0 owns it and tells the others where.

They meet through a small file in the project, because a collective call would hang whenever
only rank 0 opens a trial.
"""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from pathlib import Path

import orjson

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder import liveness
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Process
from skelly.folder.trial_dir import TrialDir

_WAIT_S = 600.0
_TICKET_LIFE_S = 30 * 86_400
_LAUNCH_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "SLURM_JOB_ID",
)
_IMPORTED_AT = time.time()


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def is_distributed() -> bool:
    """Say whether a launcher such as torchrun started this process as one of several."""
    return _number("WORLD_SIZE") > 1


def is_follower() -> bool:
    """Say whether this is a rank other than 0. Lightning's launcher sets no RANK."""
    ranks = ["RANK"] if "RANK" in os.environ else ["LOCAL_RANK", "NODE_RANK"]
    return is_distributed() and any(map(_number, ranks))


def _ticket(project: ProjectDir, turn: int) -> Path:
    launch = "\0".join(os.environ.get(variable, "") for variable in _LAUNCH_VARIABLES)
    return project.launches / f"{zlib.crc32(os.fsencode(launch)):08x}-{turn}.json"


def announce(trial: TrialDir, attempt: int, turn: int) -> None:
    """As rank 0, say where the launch's trial number `turn` is."""
    ticket = _ticket(ProjectDir.of(trial), turn)
    ticket.parent.mkdir(exist_ok=True)
    content = [trial.id, attempt, liveness.this_process(), time.time()]
    with files.replacing(ticket) as draft:
        draft.write_bytes(orjson.dumps(content))
    for old in ticket.parent.iterdir():
        with contextlib.suppress(OSError):
            if old.stat().st_mtime < time.time() - _TICKET_LIFE_S:
                old.unlink()


def await_trial(project: ProjectDir, turn: int) -> tuple[TrialDir, int]:
    """As another rank, wait for rank 0's word; return the trial's directory and attempt."""
    ticket = _ticket(project, turn)
    deadline = time.monotonic() + _WAIT_S
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValueError):
            os.listdir(ticket.parent)  # Makes an NFS client forget that the file was missing.
            trial_id, attempt, process, written_at = orjson.loads(ticket.read_bytes())
            if _is_of_this_launch(process, written_at):
                return project.trial(trial_id), attempt
        time.sleep(0.05)
    raise SkellyError(
        f"Rank 0 started no trial in {project} within {_WAIT_S / 60:.0f} minutes. Every rank must "
        "use the same project, on a filesystem that all of them can see.",
        kind="no_trial",
    )


def _is_of_this_launch(rank_zero: Process, written_at: float) -> bool:
    """An earlier launch on the same address and port left a ticket of the same name."""
    alive = liveness.is_alive(rank_zero)
    # Ranks on other machines start a little apart, and their clocks differ a little.
    return bool(alive) or written_at >= _started_at() - (10.0 if alive is None else 0.0)


def _started_at() -> float:
    """Return when this process started: imports can take longer than rank 0's whole trial."""
    ticks = liveness.this_process()["start"]
    if not ticks:
        return _IMPORTED_AT
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(ticks) / os.sysconf("SC_CLK_TCK")
    return time.time() - age
