"""The data sets that have a name."""

from __future__ import annotations

import os
from collections.abc import Callable, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from skelly.datasets import sources
from skelly.datasets.loaders import DatasetLoader, Loader, TensorLoader
from skelly.datasets.splits import hold_out
from skelly.datasets.transforms import Augmentation, channel_statistics
from skelly.errors import SkellyError
from skelly.training.checks import require_count
from skelly.training.registry import Registry

Part = sources.Images | Dataset[Any]


@dataclass(frozen=True)
class _Entry:
    load: Callable[[Path], tuple[Part, Part]]
    num_classes: int
    augmentation: Augmentation


_datasets: Registry[_Entry] = Registry("data set")


def add_dataset(
    name: str,
    load: Callable[[Path], tuple[Part, Part]],
    *,
    num_classes: int,
    crop_padding: int = 0,
    flip: bool = False,
) -> None:
    """Name a data set.

    Args:
        name: What `build_dataset` will be given.
        load: Called with the data folder; returns `(train, test)`. Both are `(images, labels)`,
            with uint8 images of shape (N, C, H, W), or both are torch data sets, used as they are.
        num_classes: Labels run from 0 to one less than this.
        crop_padding: Shift training images given as tensors by up to this many pixels.
        flip: Mirror half of them.
    """
    require_count("num_classes", num_classes)
    require_count("crop_padding", crop_padding, minimum=0)
    _datasets.add(name, _Entry(load, num_classes, Augmentation(crop_padding, flip)))


def num_classes(name: str) -> int:
    """Return the number of classes, without loading the data."""
    return _datasets.find(name).num_classes


def build_dataset(
    name: str,
    dataroot: str | os.PathLike[str] = "data",
    batch_size: int = 128,
    eval_batch_size: int | None = None,
    num_workers: int = 0,
    *,
    val_fraction: float | None = None,
    in_channels: int = 3,
    device: torch.device | str = "cpu",
    seed: int | None = None,
) -> tuple[Loader, ...]:
    """Return the loaders `(train, test)`, or with `val_fraction` `(train, val, test)`.

    Args:
        name: The data set, in any letter case.
        dataroot: The folder that holds downloads.
        batch_size: Samples in a training batch.
        eval_batch_size: Samples in the other batches. By default, `batch_size`.
        num_workers: Processes that read a torch data set. Images held as tensors need none.
        val_fraction: The share of the training set to hold out: the same samples for every seed.
        in_channels: Grey images are repeated to this many channels.
        device: Where images held as tensors are kept and augmented.
        seed: With the epoch, it decides order and augmentation. By default, torch's seed.
    """
    entry = _datasets.find(name)
    eval_batch_size = batch_size if eval_batch_size is None else eval_batch_size
    require_count("batch_size", batch_size)
    require_count("eval_batch_size", eval_batch_size)
    require_count("num_workers", num_workers, minimum=0)
    require_count("in_channels", in_channels)

    train, test = entry.load(Path(dataroot).expanduser())
    count, test_count = (_count(name, part, entry, in_channels) for part in (train, test))
    statistics = None if isinstance(train, Dataset) else channel_statistics(train[0])

    def loader(part: Part, indices: Tensor, size: int, seed: int | None = None) -> Loader:
        if isinstance(part, Dataset):
            return DatasetLoader(part, indices, size, seed, num_workers)
        if statistics is None:
            raise SkellyError(f"Give both parts of {name!r} as tensors, or both as data sets.")
        return TensorLoader(
            part[0][indices],
            part[1][indices],
            size,
            seed,
            statistics=statistics,
            augmentation=Augmentation() if seed is None else entry.augmentation,
            channels=in_channels,
            device=torch.device(device),
        )

    kept, *held = [torch.arange(count)] if val_fraction is None else hold_out(count, val_fraction)
    return (
        loader(train, kept, batch_size, torch.initial_seed() if seed is None else seed),
        *(loader(train, indices, eval_batch_size) for indices in held),
        loader(test, torch.arange(test_count), eval_batch_size),
    )


def _count(name: str, part: object, entry: _Entry, in_channels: int) -> int:
    """Return the number of samples in one part of a data set, if it is well formed."""
    match part:
        case Dataset() if isinstance(part, Sized) and len(part):
            return len(part)
        case (Tensor(dtype=torch.uint8, ndim=4) as images, Tensor(ndim=1) as labels) if (
            len(images) == len(labels) > 0
        ):
            if images.shape[1] not in (1, in_channels):
                raise SkellyError(
                    f"{name!r} has {images.shape[1]} channels and cannot give {in_channels}. "
                    "Its images must have shape (N, C, H, W), and only grey ones are repeated."
                )
            if labels.min() < 0 or labels.max() >= entry.num_classes:
                raise SkellyError(
                    f"{name!r} has labels from {labels.min()} to {labels.max()}, but with "
                    f"num_classes={entry.num_classes} they must be 0 to {entry.num_classes - 1}."
                )
            return len(labels)
    raise SkellyError(
        f"Each part of {name!r} must hold samples: a torch data set with a length, or a pair of "
        "tensors, uint8 images of shape (N, C, H, W) and N labels."
    )


add_dataset("digits", sources.digits, num_classes=10, crop_padding=1)
add_dataset("cifar10", sources.cifar10, num_classes=10, crop_padding=4, flip=True)
