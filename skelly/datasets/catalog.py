"""The data sets that have a name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import Dataset

from skelly.base.extras import needing_torch
from skelly.base.text import brief
from skelly.datasets import fake, folders, mnist, sources
from skelly.datasets.batching import Batching, rank_and_world_size
from skelly.datasets.lazy import LazyImages
from skelly.datasets.loaders import DatasetLoader, Loader, StreamLoader, TensorLoader
from skelly.datasets.parts import Part, count_classes, count_samples, statistics_of
from skelly.datasets.splits import hold_out
from skelly.datasets.transforms import Augmentation, Preparation
from skelly.errors import SkellyError
from skelly.training.checks import require_count
from skelly.training.registry import Registry, accepts

Load = Callable[[Path], tuple[Part, Part]]

_MOST_BYTES_HELD = 2**30
_LONGEST_SIDE = 4096
_SHIFT_AND_FLIP = Augmentation(crop_padding=4, flip=True)


@dataclass(frozen=True)
class _Entry:
    load: Load
    num_classes: int | Callable[[Path], int] | None  # None: only the loaded data can tell.
    augmentation: Augmentation


def _sized_family(name: str) -> tuple[str, _Entry] | None:
    """Resolve `fake` and `folder`, alone or with a size: `fake:224`, `folder:48x64`."""
    family, colon, text = name.casefold().partition(":")
    if family not in ("fake", "folder"):
        return None
    size = None
    if colon:
        match = re.fullmatch(r"(\d{1,9})(?:x(\d{1,9}))?", text)
        size = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
            raise SkellyError(
                f"The size in {brief(name)} must be from 1 to {_LONGEST_SIDE} pixels, "
                f"as in {family}:224, or {family}:48x64 for height and width."
            )
    if family == "fake":
        size = size or (32, 32)
        entry = _Entry(partial(fake.load, *size), fake.NUM_CLASSES, _SHIFT_AND_FLIP)
    else:
        entry = _Entry(partial(folders.load, size), folders.count_classes, _SHIFT_AND_FLIP)
    if size is None:
        return family, entry
    return f"{family}:{size[0]}" + ("" if size[0] == size[1] else f"x{size[1]}"), entry


_datasets: Registry[_Entry] = Registry(
    "data set",
    adopt=lambda load: _Entry(load, None, Augmentation()),
    family=_sized_family,
    family_names=lambda: ("fake", "folder"),
)


def add_dataset(
    name: str,
    load: Load,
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


def canonical_name(name: str) -> str:
    return _datasets.canonical(name)


@needing_torch("This data set")
def num_classes(name: str, dataroot: str | os.PathLike[str] = "data") -> int:
    """Return the number of classes. Only a `module:function` data set is loaded to find it."""
    entry, root = _datasets.find(name), Path(dataroot).expanduser()
    if entry.num_classes is None:
        parts = _load(name, entry, root)
        for part in parts:
            count_samples(name, part, classes=None, in_channels=None)
        return max(count_classes(name, part) for part in parts)
    return entry.num_classes(root) if callable(entry.num_classes) else entry.num_classes


@needing_torch("This data set")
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
    channels_last: bool = False,
    distributed: bool = False,
) -> tuple[Loader, ...]:
    """Return the loaders `(train, test)`, or with `val_fraction` `(train, val, test)`.

    Args:
        name: A built-in or added data set, or `module:function`.
        dataroot: The folder that holds the files, or that they are downloaded to.
        batch_size: Samples in a training batch.
        eval_batch_size: Samples in the other batches. By default, `batch_size`.
        num_workers: Processes that read a torch data set. Images held as tensors need none.
        val_fraction: The share of the training set to hold out: the same samples for every seed.
        in_channels: Grey images are repeated to this many channels.
        device: Where images held as tensors are kept and augmented.
        seed: With the epoch, it decides order and augmentation. By default, torch's seed.
        channels_last: Yield images in that memory layout.
        distributed: Yield this rank's slice of each batch. Sizes stay those of the whole batch.
    """
    entry = _datasets.find(name)
    eval_batch_size = batch_size if eval_batch_size is None else eval_batch_size
    require_count("batch_size", batch_size)
    require_count("eval_batch_size", eval_batch_size)
    require_count("num_workers", num_workers, minimum=0)
    require_count("in_channels", in_channels)
    ranks = rank_and_world_size() if distributed else (0, 1)

    load = partial(_load, name, entry, Path(dataroot).expanduser())
    seed = torch.initial_seed() if seed is None else seed
    (train, test), seed = _first_rank_first(load, seed) if ranks[1] > 1 else (load(), seed)
    classes = entry.num_classes if isinstance(entry.num_classes, int) else None
    count, test_count = (count_samples(name, part, classes, in_channels) for part in (train, test))
    statistics = statistics_of(train)

    def loader(part: Part, indices: Tensor, size: int, seed: int | None = None) -> Loader:
        batching = Batching(len(indices), size, seed, *ranks)
        if isinstance(part, Dataset) and not isinstance(part, LazyImages):
            return DatasetLoader(part, indices, batching, num_workers, channels_last)
        if statistics is None:
            raise SkellyError(f"Give both parts of {name!r} as tensors, or both as data sets.")
        augmentation = Augmentation() if seed is None else entry.augmentation
        preparation = Preparation(
            augmentation, statistics, in_channels, channels_last, torch.device(device)
        )
        if isinstance(part, LazyImages):
            return StreamLoader(part, indices, batching, num_workers, preparation)
        return TensorLoader(part[0][indices], part[1][indices], batching, preparation)

    kept, *held = [torch.arange(count)] if val_fraction is None else hold_out(count, val_fraction)
    return (
        loader(train, kept, batch_size, seed),
        *(loader(train, indices, eval_batch_size) for indices in held),
        loader(test, torch.arange(test_count), eval_batch_size),
    )


def _load(name: str, entry: _Entry, dataroot: Path) -> tuple[Part, Part]:
    if not accepts(entry.load, dataroot):
        raise SkellyError(f"{name!r} must take one argument, the data folder.")
    parts = entry.load(dataroot)
    if not isinstance(parts, tuple | list) or len(parts) != 2:
        raise SkellyError(f"{name!r} must return (train, test), not {brief(parts)}.")
    train, test = parts
    match train, test:
        case LazyImages() as a, LazyImages() as b if a.nbytes + b.nbytes <= _MOST_BYTES_HELD:
            return a.read_all(), b.read_all()
    return train, test


def _first_rank_first(
    load: Callable[[], tuple[Part, Part]], seed: int
) -> tuple[tuple[Part, Part], int]:
    """Let rank 0 do any downloading. The others wait for its seed, which all must share."""
    shared = [seed]
    try:
        parts = load() if torch.distributed.get_rank() == 0 else None
    finally:
        torch.distributed.broadcast_object_list(shared)
    return parts or load(), shared[0]


add_dataset("digits", sources.digits, num_classes=10, crop_padding=1)
add_dataset("mnist", partial(mnist.load, "MNIST"), num_classes=10, crop_padding=2)
add_dataset("fashion-mnist", partial(mnist.load, "FashionMNIST"), num_classes=10, flip=True)
add_dataset("cifar10", partial(sources.cifar, 10), num_classes=10, crop_padding=4, flip=True)
add_dataset("cifar100", partial(sources.cifar, 100), num_classes=100, crop_padding=4, flip=True)
add_dataset("svhn", sources.svhn, num_classes=10, crop_padding=2)
