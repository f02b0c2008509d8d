"""Which rank this process is, and of which launch.

A process is one of several ranks only on firm evidence: it is in a torch process group, or
`WORLD_SIZE` says so. The tasks of `srun`, `mpirun` and `mp.spawn` are as often independent.
A group may also hold an ensemble, so a process that has a trial of its own there stands alone.
"""

from __future__ import annotations

import os
import sys
import zlib
from typing import Any, NamedTuple

from skelly.tracking import runtime
from skelly.tracking.process import groups

# A task's number, how many there are, and what names their launch. MPI comes first, since its
# tasks inherit the variables of a Slurm job around them.
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MPIRUN_ID"),
    ("PMI_RANK", "PMI_SIZE", "PMI_JOBID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"),
)


class Standing(NamedTuple):
    """A process's number among those that were started with it, and how many they are."""

    rank: int = 0
    size: int = 1


def rank() -> int:
    """Return this process's rank, which is 0 for a process on its own."""
    return standing().rank


def world_size() -> int:
    """Return how many ranks train together, which is 1 for a process on its own."""
    return standing().size


def is_distributed() -> bool:
    """Say whether this process is one of several ranks."""
    return world_size() > 1


def is_follower() -> bool:
    """Say whether this is a rank other than 0."""
    return rank() > 0


def standing() -> Standing:
    """Return this process's rank and the number of ranks."""
    if runtime.kept_apart:
        return Standing()
    declared = _declared()
    if (joined := group()) is None:
        return declared
    # The first of a group within the launch, as of one replica, still follows the launch's first.
    is_part = declared.rank > 0 and joined.rank() == 0 and joined.size() < declared.size
    return declared if is_part else Standing(joined.rank(), joined.size())


def is_declared() -> bool:
    """Say whether `WORLD_SIZE` makes this process a rank, which leaves it no trial of its own."""
    return _declared().size > 1


def is_fork_of_a_member() -> bool:
    """Say whether this process has a rank only from the process group of a parent that forked."""
    return group() is not None and group() is runtime.unusable_group and not is_declared()


def group() -> Any:
    """Return torch's default process group if it has several ranks, without importing torch."""
    return groups.default_group()


def _declared() -> Standing:
    if (size := _number("WORLD_SIZE")) > 1:
        runtime.declared_size = size
    elif "WORLD_SIZE" not in os.environ and {"LOCAL_RANK", "NODE_RANK"} <= os.environ.keys():
        size = runtime.declared_size  # Lightning deletes it after each fit, and its ranks go on.
    if size <= 1:
        return Standing()
    if "RANK" in os.environ:
        return Standing(_number("RANK"), size)
    task, _ = _scheduled()
    # Lightning's launcher sets no RANK, nor says how many ranks a node has.
    placed = _number("NODE_RANK") * (_number("LOCAL_WORLD_SIZE") or 1) + _number("LOCAL_RANK")
    return Standing(task.rank if task.size == size else placed or task.rank, size)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _scheduled() -> tuple[Standing, str]:
    """Return this process's place among the tasks of `mpirun` or `srun`, and their launch's id."""
    for number, count, launch in _SCHEDULERS:
        if number in os.environ:
            return Standing(_number(number), _number(count)), os.environ.get(launch, "")
    return Standing(), ""


def task_number() -> int | None:
    """Return which task of `mp.spawn`, `mpirun` or `srun` this is. Tasks may yet become ranks."""
    if spawning := sys.modules.get("torch.multiprocessing.spawn"):
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            if frame.f_globals is vars(spawning) and isinstance(frame.f_locals.get("i"), int):
                return int(frame.f_locals["i"])
    task, _ = _scheduled()
    return task.rank if task.size > 1 else None


def label() -> str:
    """Return what tells this process from the launch's others, even if its rank is not known."""
    if not is_distributed():
        return str(task_number())
    return f"{rank()}-{0 if 'RANK' in os.environ else _number('NODE_RANK')}"


def is_elastic() -> bool:
    """Say whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def parent_process() -> int | None:
    """Return the id of the process that started this one through `multiprocessing`, if one did."""
    module = sys.modules.get("multiprocessing")
    parent = module and module.parent_process()
    return parent.pid if parent else None


def launch_name() -> str:
    """Return a name that this launch's processes share. A later launch may have it too.

    The count of restarts is no part of it, since each node of an elastic launch keeps its own.
    """
    run = os.environ.get("TORCHELASTIC_RUN_ID", "none")
    # The nodes of one elastic run may be separate jobs.
    parts = [run if run != "none" else os.environ.get("SLURM_JOB_ID")]
    if is_distributed() and has_address():
        parts += [os.environ.get("MASTER_ADDR"), os.environ["MASTER_PORT"], str(world_size())]
    else:
        parts += [_scheduled()[1], str(parent_process())]
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def has_address() -> bool:
    """Say whether the environment tells where the ranks meet, which no other launch can use now."""
    return "MASTER_PORT" in os.environ
