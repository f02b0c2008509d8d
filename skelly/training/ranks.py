"""What a pass needs to know and share under torch.distributed."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

# A ratio's numerator and denominator, which can be summed over batches and ranks.
Totals = tuple[float, float]


def is_first_rank() -> bool:
    """Say whether this is rank 0, or a process on its own."""
    return not in_group() or distributed.get_rank() == 0


def in_group() -> bool:
    """Say whether this process has joined a process group."""
    return distributed.is_available() and distributed.is_initialized()


def parallel_wrapper(model: nn.Module) -> DistributedDataParallel | None:
    """Return the model if it is a DistributedDataParallel, looking through `torch.compile`."""
    inner = getattr(model, "_orig_mod", model)
    return inner if isinstance(inner, DistributedDataParallel) else None


def copy_first_ranks_buffers(wrapper: DistributedDataParallel) -> None:
    """Make every rank score the model that rank 0 saves: batch norm's statistics drift apart."""
    renamed = hasattr(wrapper, "forward_sync_buffers")  # Since torch 2.13.
    if getattr(wrapper, "forward_sync_buffers" if renamed else "broadcast_buffers"):
        source = distributed.get_global_rank(wrapper.process_group, 0)
        for buffer in wrapper.modules_buffers:
            distributed.broadcast(buffer, source, group=wrapper.process_group)


def weight_of_a_sample(wrapper: DistributedDataParallel, samples: int) -> Tensor:
    """Return what makes the ranks' averaged gradient the mean over all their samples."""
    everyones = torch.full((), samples, dtype=torch.float32, device=wrapper.device)
    distributed.all_reduce(everyones, group=wrapper.process_group)
    return distributed.get_world_size(wrapper.process_group) / everyones


def sum_over_ranks(
    totals: Sequence[Totals], wrapper: DistributedDataParallel | None = None
) -> list[Totals]:
    """Add up every rank's totals in one collective, in the wrapper's group or the default one."""
    if not in_group():
        return list(totals)
    if wrapper is not None:
        group, device = wrapper.process_group, wrapper.device
    else:
        group, device = None, torch.device("cuda" if distributed.get_backend() == "nccl" else "cpu")
    summed = torch.tensor(totals, dtype=torch.float64, device=device)
    distributed.all_reduce(summed, group=group)
    return [(total, count) for total, count in summed.tolist()]
