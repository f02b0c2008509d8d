"""The built-in classifier's flags: their defaults, and what is refused before a trial starts."""

from __future__ import annotations

import functools
import math
import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from skelly.base.extras import needing_torch
from skelly.base.messages import warn
from skelly.errors import UsageError

_CIFAR = {"epochs": 50, "batch_size": 128, "val_fraction": 0.1}
_DEFAULTS = {
    "digits": {"epochs": 12, "batch_size": 64, "val_fraction": 0.2},
    "mnist": {**_CIFAR, "epochs": 5},
    "fashion-mnist": {**_CIFAR, "epochs": 8},
    "fake": {**_CIFAR, "epochs": 1},
}
_RATES = {"LARS": 2.0, "SGD": 0.1, "Adam": 1e-3, "AdamW": 1e-3}
_RATES_BY_DATASET = {("digits", "SGD"): 0.05, ("fashion-mnist", "LARS"): 4.0}
# Flags that only some optimizers take, with their defaults there.
_OPTIONAL = {"momentum": 0.9, "weight_decay": 5e-4, "eta": 1e-3, "exclude_bias_and_norm": False}

# Batch norm cannot train on one sample, and chunks of at most 2 would leave one of an odd batch.
_LEAST = {"epochs": 1, "batch_size": 2, "eval_batch_size": 1, "max_samples_per_gpu": 3}
_LEAST |= {"num_workers": 0}
_NEVER_NONE = "arch dataset optimizer eval_batch_size max_samples_per_gpu num_workers".split()  # noqa: SIM905


def add_args(parser: ArgumentParser) -> None:
    """Declare the flags. Those with no default here get theirs in `check`."""
    add = parser.add_argument
    add(
        "--arch",
        default="ResNet18",
        help="ResNet18 (the default) to ResNet152, VGG11 to VGG19, ConvNet, Conv4, MLP, a "
        "torchvision classifier, or module:function",
    )
    add(
        "--dataset",
        default="digits",
        help="digits (the default; no download), mnist, fashion-mnist, cifar10, cifar100, svhn, "
        "folder[:SIZE], fake[:SIZE], or module:function",
    )
    add("--optimizer", default="lars", help="lars (the default), sgd, adam, adamw, module:function")
    add("--lr", type=float, help="peak learning rate (default: by data set and optimizer)")
    add("--epochs", type=int, help="passes over the training data (default: by data set)")
    add("--batch_size", type=int, help="samples in a training step (default: by data set)")
    add("--eval_batch_size", type=int, default=512, help="samples scored at once (default: 512)")
    add("--eta", type=float, help="LARS's trust coefficient (default: 0.001)")
    add("--momentum", type=float, help="below 1 (default: 0.9)")
    add("--weight_decay", type=float, help="L2 penalty (default: 0.0005)")
    add(
        "--exclude_bias_and_norm",
        action=BooleanOptionalAction,
        help="LARS leaves biases and norms to plain SGD; lower --lr and raise --eta with it",
    )
    add(
        "--schedule",
        choices=["polynomial", "cosine"],
        default="polynomial",
        help="how the rate decays after warm-up (default: polynomial)",
    )
    add("--val_fraction", type=float, help="training data held out (default: by data set)")
    add("--cuda", action=BooleanOptionalAction, help="use the GPU (default: if there is one)")
    add(
        "--max_samples_per_gpu",
        type=int,
        default=512,
        help="most samples in a forward pass; larger batches add up gradients (default: 512)",
    )
    add("--amp", choices=["bfloat16", "float16"], help="mixed precision (default: none)")
    add("--channels_last", action=BooleanOptionalAction, default=False, help="memory layout")
    add("--compile", action=BooleanOptionalAction, default=False, help="use torch.compile")
    add("--num_workers", type=int, default=0, help="processes that read image files (default: 0)")


@needing_torch(
    "The built-in classifier",
    whole_kit=True,
    instead="A script of your own does not: `skelly init` writes one.",
)
def check(args: Namespace, *, load_data: bool = True) -> None:
    """Fill in the remaining defaults, and refuse whatever would make the trial fail."""
    for name in _NEVER_NONE:
        if getattr(args, name) is None:
            raise UsageError(f"{name} cannot be null. Give it a value, or remove the key.")
    _fill_defaults(args)
    _check_numbers(args)
    choose_device(args)
    _check_parts(args, load_data)


def optimizer_options(args: Namespace) -> dict[str, float]:
    """Return the flags that the chosen optimizer takes."""
    options = {name: getattr(args, name) for name in ("lr", *_OPTIONAL)}
    return {name: value for name, value in options.items() if value is not None}


def world_size() -> int:
    """Return how many ranks torchrun started, or 1."""
    return int(os.environ.get("WORLD_SIZE") or 1)


def _fill_defaults(args: Namespace) -> None:
    from skelly.datasets import catalog as datasets
    from skelly.models import catalog as models
    from skelly.optimizers import catalog as optimizers

    # One spelling each, so that resnet18 and ResNet18 are the same configuration.
    args.arch = models.canonical_name(args.arch)
    args.dataset = datasets.canonical_name(args.dataset)
    optimizer = optimizers.canonical_name(args.optimizer)
    args.optimizer = optimizer if ":" in optimizer else optimizer.lower()
    defaults = {
        **_DEFAULTS.get(args.dataset.partition(":")[0], _CIFAR),
        "lr": _RATES_BY_DATASET.get((args.dataset, optimizer), _RATES.get(optimizer)),
    }
    for name, value in _OPTIONAL.items():
        if optimizers.takes_option(optimizer, name):
            # An optimizer of the user's own keeps its own defaults.
            defaults[name] = value if optimizer in _RATES else None
        elif getattr(args, name) is not None:
            # Not an error, since one config may sweep over several optimizers.
            warn(f"{optimizer} does not use --{name}, so it is not recorded.")
            setattr(args, name, None)
    for name, default in defaults.items():
        if getattr(args, name) is None:
            setattr(args, name, default)


def _check_numbers(args: Namespace) -> None:
    for name, least in _LEAST.items():
        if getattr(args, name) < least:
            raise UsageError(f"--{name} must be {least} or more, not {getattr(args, name)}.")
    for name in ("lr", "eta"):
        value = getattr(args, name)
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"--{name} must be a finite number above 0, not {value}.")
    if args.momentum is not None and not 0 <= args.momentum < 1:
        raise UsageError(f"--momentum must be at least 0 and below 1, not {args.momentum}.")
    if args.weight_decay is not None and not 0 <= args.weight_decay < math.inf:
        raise UsageError(f"--weight_decay must be finite, 0 or more, not {args.weight_decay}.")
    if args.batch_size < _LEAST["batch_size"] * world_size():
        raise UsageError(
            f"--batch_size {args.batch_size} is shared by {world_size()} ranks, and each needs two "
            "samples. Raise it.",
            kind="conflict",
        )
    if not 0 < args.val_fraction < 1:
        raise UsageError(f"--val_fraction must be between 0 and 1, not {args.val_fraction}.")


def choose_device(args: Namespace) -> None:
    """Settle `args.cuda`."""
    import torch

    if args.cuda is None:
        args.cuda = torch.cuda.is_available()
    elif args.cuda and not torch.cuda.is_available():
        cause = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise UsageError(
            f"--cuda was given, but torch {torch.__version__} {cause}. "
            "Leave the flag out to use the CPU.",
            kind="unsupported",
        )
    if args.cuda and int(os.environ.get("LOCAL_WORLD_SIZE") or 1) > torch.cuda.device_count():
        raise UsageError(
            f"torchrun started {os.environ['LOCAL_WORLD_SIZE']} processes on a machine with "
            f"{torch.cuda.device_count()} GPU(s). Lower --nproc-per-node, or pass --no-cuda.",
            kind="unsupported",
        )


def _check_parts(args: Namespace, load_data: bool) -> None:
    """Build everything once, the data last, since it may need a download."""
    import torch

    from skelly.optimizers import build_optimizer

    dataroot = os.path.abspath(os.path.expanduser(args.dataroot))
    _check_model(args.arch, args.dataset, dataroot)
    build_optimizer(args.optimizer, torch.nn.Linear(1, 1).parameters(), **optimizer_options(args))
    if load_data:
        _check_data(args.dataset, dataroot, args.val_fraction)


# These two are cached, because a sweep checks every point of its grid.
@functools.cache
def _check_model(arch: str, dataset: str, dataroot: str) -> None:
    from skelly.datasets import num_classes
    from skelly.models import build_model

    build_model(arch, num_classes=num_classes(dataset, dataroot))


@functools.cache
def _check_data(dataset: str, dataroot: str, val_fraction: float) -> None:
    from skelly.datasets import build_dataset

    train_loader, *_ = build_dataset(dataset, dataroot, val_fraction=val_fraction)
    if train_loader.num_samples < _LEAST["batch_size"]:
        raise UsageError(f"--val_fraction {val_fraction} leaves one sample to train on.")
