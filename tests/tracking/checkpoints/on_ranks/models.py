"""One small model, split among ranks in each of the ways that skelly saves."""

import functools
import random

import torch
from launching import own_rank
from torch import distributed, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.wrap import lambda_auto_wrap_policy
from torch.distributed.optim import ZeroRedundancyOptimizer


def mesh():
    return init_device_mesh("cpu", (distributed.get_world_size(),))


def _fsdp2(model):
    from torch.distributed.fsdp import fully_shard

    ranks = mesh()
    fully_shard(model[0], mesh=ranks)
    return fully_shard(model, mesh=ranks)


def _fsdp1(model, *, recomputing=False, **options):
    if recomputing:  # That adds a level to the names of its parameters.
        model[0] = checkpoint_wrapper(model[0])
    # Wrapping the first layer apart puts it last among the flat parameters.
    policy = functools.partial(lambda_auto_wrap_policy, lambda_fn=lambda each: each is model[0])
    cpu = torch.device("cpu")
    return FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=cpu, **options)


WRAPPERS = {
    "whole": lambda model: model,
    "ddp": nn.parallel.DistributedDataParallel,
    "zero": nn.parallel.DistributedDataParallel,
    "fsdp2": _fsdp2,
    "fsdp1": _fsdp1,
    "fsdp1, recomputing": functools.partial(_fsdp1, recomputing=True),
    "fsdp1 with its own parameters": functools.partial(_fsdp1, use_orig_params=True),
}


def build(kind, *, seed=0, lr=0.05):
    """Sizes of 5 and 1 split unevenly, and leave some ranks no part at all."""
    torch.manual_seed(seed)
    layers = [nn.Linear(5, 5), nn.Tanh(), nn.Dropout(0.2), nn.Linear(5, 5), nn.Linear(5, 1)]
    model = WRAPPERS[kind](nn.Sequential(*layers))
    if kind == "zero":
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=lr)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    torch.manual_seed(seed + 1 + own_rank())
    random.seed(seed + 1 + own_rank())
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def step(state, *, alike=False):
    """Train on each rank's own random batch or, if `alike`, as one process would."""
    inputs = torch.linspace(-1, 1, 20).view(4, 5) if alike else torch.randn(4, 5) * random.random()
    loss = state["model"].train(not alike)(inputs).square().mean()
    state["optimizer"].zero_grad()
    loss.backward()
    state["optimizer"].step()
    state["scheduler"].step()
    return loss.item()
