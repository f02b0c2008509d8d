"""One trial for all ranks of a distributed launch: rank 0 owns it and tells the others where.

They meet through a small file in the project, because a collective call would hang whenever
only rank 0 opens a trial.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder import liveness
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Process
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import runtime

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
GROUP_MODULE = "torch.distributed.distributed_c10d"

# A task's number, how many there are, and what names their launch. MPI comes first, since its
# tasks inherit the variables of a Slurm job around them.
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MPIRUN_ID"),
    ("PMI_RANK", "PMI_SIZE", "PMI_JOBID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"),
)


class Position(NamedTuple):
    """A process's number among those that were started with it, and how many they are."""

    rank: int = 0
    size: int = 1


def rank() -> int:
    """Return this process's rank, which is 0 for a process on its own."""
    return position().rank


def world_size() -> int:
    """Return how many ranks train together, which is 1 for a process on its own."""
    return position().size


def is_distributed() -> bool:
    """Say whether this process is one of several ranks."""
    return world_size() > 1


def is_follower() -> bool:
    """Say whether this is a rank other than 0."""
    return rank() > 0


def position() -> Position:
    """Return this process's rank and the number of ranks."""
    declared = _declared()
    if (joined := group()) is None:
        return declared
    # The first of a group within the launch, as of one replica, still follows the launch's first.
    is_part = declared.rank > 0 and joined.rank() == 0 and joined.size() < declared.size
    return declared if is_part else Position(joined.rank(), joined.size())


def group() -> Any:
    """Return torch's default process group if it has several ranks, without importing torch."""
    members = getattr(sys.modules.get(GROUP_MODULE), "GroupMember", None)
    found = members and members.WORLD
    return found if found is not None and found.size() > 1 else None


def _declared() -> Position:
    if (size := _number("WORLD_SIZE")) > 1:
        runtime.declared_size = size
    elif "WORLD_SIZE" not in os.environ and {"LOCAL_RANK", "NODE_RANK"} <= os.environ.keys():
        size = runtime.declared_size  # Lightning deletes it after each fit, and its ranks go on.
    if size <= 1:
        return Position()
    if "RANK" in os.environ:
        return Position(_number("RANK"), size)
    task, _ = _scheduled()
    # Lightning's launcher sets no RANK, nor says how many ranks a node has.
    placed = _number("NODE_RANK") * (_number("LOCAL_WORLD_SIZE") or 1) + _number("LOCAL_RANK")
    return Position(task.rank if task.size == size else placed or task.rank, size)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _scheduled() -> tuple[Position, str]:
    """Return this process's place among the tasks of `mpirun` or `srun`, and their launch's id."""
    for number, count, launch in _SCHEDULERS:
        if number in os.environ:
            return Position(_number(number), _number(count)), os.environ.get(launch, "")
    return Position(), ""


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
