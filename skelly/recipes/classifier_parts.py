"""What the built-in classifier's flags ask for: a device, loaders, a network, a schedule."""

from __future__ import annotations

import atexit
import os
from argparse import Namespace

import torch
import torch.distributed as dist
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from skelly.datasets import build_dataset, num_classes
from skelly.datasets.loaders import Loader
from skelly.models import build_model
from skelly.optimizers import cosine_schedule, polynomial_schedule
from skelly.recipes import classifier_flags as flags


def device_for(args: Namespace) -> torch.device:
    """Return this process's device. Under torchrun, also join the other ranks."""
    device = torch.device("cpu")
    if args.cuda:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if flags.world_size() > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if args.cuda else "gloo")
        atexit.register(dist.destroy_process_group)
    return device


def build_loaders(args: Namespace, device: torch.device) -> tuple[Loader, ...]:
    """Return the training, validation and test loaders. Ranks share every batch."""
    return build_dataset(
        args.dataset,
        dataroot=args.dataroot,
        batch_size=args.batch_size,
        eval_batch_size=args.eval_batch_size,
        num_workers=args.num_workers,
        val_fraction=args.val_fraction,
        device=device,
        seed=args.seed,
        channels_last=args.channels_last,
        distributed=dist.is_initialized(),
    )


def build_network(args: Namespace, device: torch.device) -> nn.Module:
    """Return the model on its device. Checkpoints leave out the wrappers that it may get here."""
    model = build_model(args.arch, num_classes=num_classes(args.dataset, dataroot=args.dataroot))
    model.to(device)
    if args.channels_last:
        model.to(memory_format=torch.channels_last)
    if dist.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    if args.compile:
        model.compile()
    return model


def build_schedule(args: Namespace, optimizer: torch.optim.Optimizer, steps: int) -> LRScheduler:
    """Return a schedule that warms up over a tenth of the steps, then decays to 0."""
    schedule = cosine_schedule if args.schedule == "cosine" else polynomial_schedule
    return schedule(optimizer, steps, warmup_steps=steps // 10)


def reseed_rank(args: Namespace, epoch: int) -> None:
    """Give each rank its own dropout, which a resume on any number of ranks can repeat."""
    if dist.is_initialized():
        torch.manual_seed(hash((args.seed, epoch, dist.get_rank())) % 2**63)
