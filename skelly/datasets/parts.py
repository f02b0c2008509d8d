"""Checking and measuring a training or test part, in whichever form it was loaded."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from skelly.datasets.lazy import LazyImages
from skelly.datasets.sources import Images
from skelly.datasets.transforms import channel_statistics
from skelly.errors import SkellyError

Part = Images | Dataset[Any]


def statistics_of(train: Part) -> tuple[Tensor, Tensor] | None:
    """Return each channel's mean and deviation, or None for a data set with its own transforms."""
    if isinstance(train, LazyImages):
        return channel_statistics(train.read_sample())
    return None if isinstance(train, Dataset) else channel_statistics(train[0])


def count_classes(name: str, part: Part) -> int:
    """Return how many classes a part shows itself to have."""
    if not isinstance(part, Dataset):
        return int(part[1].max()) + 1
    if hasattr(part, "classes"):
        return len(part.classes)
    if isinstance(part, torch.utils.data.Subset):
        return count_classes(name, part.dataset)
    if isinstance(part, torch.utils.data.TensorDataset):
        return int(part.tensors[-1].max()) + 1
    raise SkellyError(
        f"Cannot tell how many classes {name!r} has. Give its data sets a list named `classes`."
    )


def count_samples(name: str, part: object, classes: int | None, in_channels: int | None) -> int:
    """Return the number of samples in one part of a data set, if it is well formed."""
    match part:
        case LazyImages():
            _check_channels(name, part.shape[0], in_channels)
            return len(part)
        case Dataset() if isinstance(part, Sized) and len(part):
            return len(part)
        case (Tensor(dtype=torch.uint8, ndim=4) as images, Tensor(ndim=1) as labels) if (
            len(images) == len(labels) > 0
        ):
            _check_channels(name, images.shape[1], in_channels)
            low, high = int(labels.min()), int(labels.max())
            classes = classes or high + 1
            if low < 0 or high >= classes:
                raise SkellyError(
                    f"{name!r} has labels from {low} to {high}, but with "
                    f"{classes} classes they must be 0 to {classes - 1}."
                )
            return len(labels)
    raise SkellyError(
        f"Each part of {name!r} must hold samples: a torch data set with a length, or a pair of "
        "tensors, uint8 images of shape (N, C, H, W) and N labels."
    )


def _check_channels(name: str, channels: int, wanted: int | None) -> None:
    if wanted is not None and channels not in (1, wanted):
        raise SkellyError(
            f"{name!r} has {channels} channels and cannot give {wanted}. "
            "Its images must have shape (N, C, H, W), and only grey ones are repeated."
        )
