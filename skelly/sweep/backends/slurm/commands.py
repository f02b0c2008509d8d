"""Talking to Slurm: a sweep's options as sbatch's, and what the queue holds."""

from __future__ import annotations

import math
import os
import re
import subprocess
from collections.abc import Collection, Mapping
from typing import NamedTuple

from skelly.errors import SkellyError, UsageError
from skelly.sweep.backends.slurm.task import WARNING_SIGNAL
from skelly.sweep.options import Options

_TIMEOUT_S = 60
_WARNING_S = 90
_DEFAULT_MAX_ARRAY_SIZE = 1001
_OPTION = re.compile(r"(?:--)?([a-z][a-z0-9_-]+)(?: *= *(.*))?")
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}
_VARIABLES = {
    **{
        name: f"SBATCH_{name.upper()}" for name in ("account", "gres", "partition", "qos", "signal")
    },
    "mem": "SBATCH_MEM_PER_NODE",
    "time": "SBATCH_TIMELIMIT",
}
_RESERVED = {
    "array": "use --jobs to limit how many trials run at once",
    "time": "use --slurm_time",
    "job-name": "the sweep finds its jobs by their names",
    "export": "a job learns its trial from the environment",
    "signal": "the sweep uses it to requeue a trial before its time runs out",
    "chdir": "trials run in the folder where the sweep was started",
    "clusters": "the sweep follows jobs on the default cluster only",
    "parsable": "the sweep reads sbatch's usual output",
    "wait": "the sweep waits for its jobs by itself",
    "wrap": "the sweep writes the batch script",
}


class Queued(NamedTuple):
    """A task as squeue shows it."""

    array_id: str
    state: str
    why: str

    @property
    def ended(self) -> bool:
        """Whether its processes are gone and it will not run again."""
        return self.state in _ENDED


def sbatch_options(options: Options) -> dict[str, str | bool]:
    """Return sbatch's long options by name. One that is absent takes the cluster's default."""
    gpus = options.gpus_per_trial or 0
    if gpus != int(gpus):
        raise UsageError(
            f"--gpus_per_trial is {gpus:g}, but Slurm gives out whole GPUs. Use {math.ceil(gpus)}, "
            "or ask for a part of one as your cluster names it: --slurm_option gres=shard:1."
        )
    minutes, memory_gb = options.slurm_time_min, options.slurm_memory_gb
    warning_s = min(_WARNING_S, minutes * 60 // 4) if minutes else _WARNING_S
    wanted = {
        "partition": options.slurm_partition,
        "time": minutes,
        "mem": memory_gb and f"{math.ceil(memory_gb * 1024)}M",
        "cpus-per-task": options.cpus_per_trial,
        "gres": gpus and f"gpu:{int(gpus)}",
        # B: warns the task alone. The script has no handler, and would die of it.
        "signal": f"B:{WARNING_SIGNAL}@{warning_s}",
    }
    found: dict[str, str | bool] = {name: str(value) for name, value in wanted.items() if value}
    found.update(map(_parse_option, options.slurm_options))
    if "no-requeue" not in found:
        found["requeue"] = True
    for name, value in found.items():
        if not str(value).isprintable():
            raise UsageError(f"Slurm's {name} is {value!r}. Remove its control characters.")
    return found


def _parse_option(text: str) -> tuple[str, str | bool]:
    match = _OPTION.fullmatch(text)
    if match is None:
        raise UsageError(
            f"--slurm_option {text!r} is not one of sbatch's long options. "
            "Write it as KEY=VALUE, such as account=vision, or exclusive= for a switch."
        )
    name = match[1].replace("_", "-")
    if name in _RESERVED:
        raise UsageError(f"--slurm_option cannot set {name}: {_RESERVED[name]}.")
    return name, match[2] or True


def sbatch_variables(options: Mapping[str, str | bool]) -> dict[str, str]:
    """Return the variables to submit with, so that the user's environment does not interfere."""
    # sbatch's variables outrank a script's options, and many sites set them.
    found = {name: str(options[option]) for option, name in _VARIABLES.items() if option in options}
    # A driver that is itself a job would pass these on to jobs for which Slurm does not set them.
    inherited = ("SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_RESTART_COUNT")
    return found | {name: "" for name in inherited if name in os.environ} | {"SBATCH_EXPORT": "ALL"}


def max_array_size() -> int:
    """Return how many tasks the cluster allows in an array, which is 1 if it allows no arrays."""
    config = _run("scontrol", "show", "config")
    limits = re.findall(r"(?:^MaxArraySize\s*= |max_array_tasks=)(\d+)", config, re.MULTILINE)
    return max(1, min(map(int, limits), default=_DEFAULT_MAX_ARRAY_SIZE))


def read_queue(names: Collection[str]) -> dict[tuple[str, int], Queued]:
    """Return the tasks of these arrays by name and index. Slurm forgets ended ones in minutes."""
    listing = _run(
        *("squeue", "--noheader", "--all", "--array", "--states=all"),
        *("--format=%j|%K|%F|%T|%r", f"--name={','.join(names)}"),
    )
    rows = [line.split("|", 4) for line in listing.splitlines() if line.count("|") >= 4]
    # A lone job is no array, and its index reads N/A.
    return {
        (name, int(index) if index.isdigit() else 0): Queued(*row) for name, index, *row in rows
    }


def cancel(job_ids: Collection[str]) -> None:
    """Cancel jobs, whole arrays or tasks of them."""
    _run("scancel", "--quiet", *job_ids)


def _run(*command: str) -> str:
    # A user's default filters would hide jobs, which would then be taken for ended.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"no answer in {_TIMEOUT_S} s"
    else:
        if done.returncode == 0:
            return done.stdout
        cause = " ".join(done.stderr.split())
    raise SkellyError(
        f"{command[0]} failed ({cause}). See whether `sinfo` reaches the cluster.", kind="external"
    )
