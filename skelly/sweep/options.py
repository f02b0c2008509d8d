"""How a sweep is run, as opposed to which values it tries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from skelly.errors import UsageError


@dataclass(frozen=True)
class Options:
    """The options of `skelly sweep`, already checked. The defaults are the command's."""

    grid: tuple[str, ...] = ()
    seeds: int | None = None
    samples: int | None = None
    search: Literal["random", "tpe"] = "random"
    prune: Literal["median", "halving"] | None = None
    metric: str | None = None
    mode: Literal["min", "max"] | None = None
    backend: Literal["local", "ray", "slurm"] = "local"
    jobs: int | None = None
    gpus_per_trial: float | None = None
    cpus_per_trial: int | None = None
    retries: int = 0
    time_limit_s: float | None = None
    ray_address: str | None = None
    slurm_partition: str | None = None
    slurm_time_min: int | None = None
    slurm_memory_gb: float | None = None
    slurm_options: tuple[str, ...] = ()
    remote: str | None = None
    dry_run: bool = False
    format: Literal["table", "json"] | None = None

    def refuse_other_backends(self) -> None:
        """Raise if an option is for a back end that was not chosen."""
        slurm = (self.slurm_partition, self.slurm_time_min, self.slurm_memory_gb)
        asked = {"ray": self.ray_address, "slurm": any(slurm) or self.slurm_options}
        for backend, is_asked in asked.items():
            if is_asked and self.backend != backend:
                raise UsageError(
                    f"a --{backend}_ flag is given, but the back end is {self.backend}. Add "
                    f"--backend {backend}, or remove the flag.",
                    kind="conflict",
                )
