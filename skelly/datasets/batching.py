"""Cutting an epoch into batches, and each batch among the ranks."""

from __future__ import annotations

import os
from dataclasses import dataclass

from torch import distributed

from skelly.errors import SkellyError
from skelly.training.ranks import in_group


@dataclass(frozen=True)
class Batching:
    """How one loader cuts its samples. It is for training if there is a seed."""

    num_samples: int
    batch_size: int
    seed: int | None
    rank: int = 0
    world_size: int = 1

    def slices(self) -> list[slice]:
        """Return this rank's share of each batch. Every rank gets as many, so none waits."""
        slices, start = [], 0
        for size in self._sizes():
            share, extra = divmod(size, self.world_size)
            first = start + self.rank * share + min(self.rank, extra)
            slices.append(slice(first, first + share + (self.rank < extra)))
            start += size
        return slices

    def _sizes(self) -> list[int]:
        training = self.seed is not None
        least = self.world_size * (2 if training else 1)  # Batch norm cannot train on one sample.
        if self.world_size > 1 and self.num_samples < least:
            raise SkellyError(
                f"{self.world_size} ranks need at least {least} samples to "
                f"{'train' if training else 'evaluate'} on, and there are {self.num_samples}. "
                "Use fewer ranks.",
                kind="conflict",
            )
        if self.world_size > 1 and training and self.batch_size < least:
            raise SkellyError(
                f"batch_size is shared among the {self.world_size} ranks, so it must be "
                f"{least} or more, not {self.batch_size}.",
                kind="conflict",
            )
        size = max(self.batch_size, self.world_size)
        whole, rest = divmod(self.num_samples, size)
        sizes = [size] * whole
        if whole and rest < least:
            sizes[-1] += rest
        elif rest:
            sizes.append(rest)
        return sizes


def rank_and_world_size() -> tuple[int, int]:
    """Return this process's place in the process group, or that of a process on its own."""
    if in_group():
        return distributed.get_rank(), distributed.get_world_size()
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise SkellyError(
            "distributed=True needs the process group. "
            "Call torch.distributed.init_process_group() before build_dataset().",
            kind="conflict",
        )
    return 0, 1
