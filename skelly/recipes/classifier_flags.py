"""The built-in classifier's flags: their defaults, and what is refused before a trial starts."""

from __future__ import annotations

import math
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from skelly.errors import SkellyError, UsageError, warn

# Any other data set is treated like CIFAR-10.
_DIGITS = {"epochs": 12, "batch_size": 64, "val_fraction": 0.2}
_DIGITS_RATES = {"lars": 2.0, "sgd": 0.05}
_CIFAR = {"epochs": 50, "batch_size": 128, "val_fraction": 0.1}
_CIFAR_RATES = {"lars": 2.0, "sgd": 0.1}
_ETA = 0.001

# Batch norm cannot train on one sample, and chunks of at most 2 would leave one of an odd batch.
_LEAST = {"epochs": 1, "batch_size": 2, "eval_batch_size": 1, "max_samples_per_gpu": 3}


def add_args(parser: ArgumentParser) -> None:
    """Declare the flags. Those with no default here get theirs in `check`."""
    add = parser.add_argument
    add("--arch", default="ResNet18", help="ResNet18, 34, 50, 101 or 152 (default: ResNet18)")
    add("--dataset", default="digits", help="digits (the default; no download) or cifar10")
    add("--optimizer", default="lars", help="lars (the default) or sgd")
    add("--lr", type=float, help="peak learning rate (default: by data set and optimizer)")
    add("--epochs", type=int, help="passes over the training data (default: by data set)")
    add("--batch_size", type=int, help="samples in a training step (default: by data set)")
    add("--eval_batch_size", type=int, default=512, help="samples scored at once (default: 512)")
    add("--eta", type=float, help=f"LARS's trust coefficient (default: {_ETA})")
    add("--momentum", type=float, default=0.9, help="below 1 (default: 0.9)")
    add("--weight_decay", type=float, default=5e-4, help="L2 penalty (default: 0.0005)")
    add("--val_fraction", type=float, help="training data held out (default: by data set)")
    add("--cuda", action=BooleanOptionalAction, help="use the GPU (default: if there is one)")
    add(
        "--max_samples_per_gpu",
        type=int,
        default=512,
        help="most samples in a forward pass; larger batches add up gradients (default: 512)",
    )


def check(args: Namespace) -> None:
    """Fill in the remaining defaults, and refuse whatever would make the trial fail."""
    _fill_defaults(args)
    _check_numbers(args)
    _choose_device(args)
    _check_parts(args)


def optimizer_options(args: Namespace) -> dict[str, float]:
    """Return the flags that the chosen optimizer takes."""
    options = {name: getattr(args, name) for name in ("lr", "momentum", "weight_decay", "eta")}
    return {name: value for name, value in options.items() if value is not None}


def _fill_defaults(args: Namespace) -> None:
    args.dataset, args.optimizer = args.dataset.lower(), args.optimizer.lower()
    defaults, rates = (
        (_DIGITS, _DIGITS_RATES) if args.dataset == "digits" else (_CIFAR, _CIFAR_RATES)
    )
    eta = _ETA if args.optimizer == "lars" else None
    for name, value in {**defaults, "lr": rates.get(args.optimizer), "eta": eta}.items():
        if getattr(args, name) is None:
            setattr(args, name, value)
    # Not an error, since one config may sweep over both optimizers.
    if args.optimizer == "sgd" and args.eta is not None:
        warn("--eta belongs to LARS. SGD does not use it, and it is not recorded.")
        args.eta = None


def _check_numbers(args: Namespace) -> None:
    for name, least in _LEAST.items():
        if getattr(args, name) < least:
            raise UsageError(f"--{name} must be {least} or more, not {getattr(args, name)}.")
    for name in ("lr", "eta"):
        value = getattr(args, name)
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"--{name} must be a finite number above 0, not {value}.")
    if not 0 <= args.momentum < 1:
        raise UsageError(f"--momentum must be at least 0 and below 1, not {args.momentum}.")
    if not 0 <= args.weight_decay < math.inf:
        raise UsageError(f"--weight_decay must be finite, 0 or more, not {args.weight_decay}.")
    if not 0 < args.val_fraction < 1:
        raise UsageError(f"--val_fraction must be between 0 and 1, not {args.val_fraction}.")


def _choose_device(args: Namespace) -> None:
    import torch

    if args.cuda is None:
        args.cuda = torch.cuda.is_available()
    elif args.cuda and not torch.cuda.is_available():
        cause = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise UsageError(
            f"--cuda was given, but torch {torch.__version__} {cause}. "
            "Leave the flag out to train on the CPU."
        )


def _check_parts(args: Namespace) -> None:
    """Build everything once, the data last, since it may need a download."""
    from skelly.datasets import build_dataset, num_classes
    from skelly.models import build_model
    from skelly.optimizers import build_optimizer

    try:
        model = build_model(args.arch, num_classes=num_classes(args.dataset))
        build_optimizer(args.optimizer, model.parameters(), **optimizer_options(args))
    except SkellyError as error:
        raise UsageError(str(error)) from error
    train_loader, *_ = build_dataset(args.dataset, args.dataroot, val_fraction=args.val_fraction)
    if train_loader.num_samples < _LEAST["batch_size"]:
        raise UsageError(f"--val_fraction {args.val_fraction} leaves one sample to train on.")
