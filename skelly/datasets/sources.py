"""Where the built-in data sets come from."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from skelly.datasets.downloads import downloading
from skelly.datasets.splits import hold_out

Images = tuple[Tensor, Tensor]
"""Pixels as uint8 of shape (N, C, H, W), and the N class numbers."""

_DIGITS_TEST_FRACTION = 0.2


def digits(dataroot: Path) -> tuple[Images, Images]:
    """Return scikit-learn's 1,797 digits of 8 by 8 pixels, which need no files of ours."""
    from sklearn.datasets import load_digits

    flat, classes = load_digits(return_X_y=True)
    images = torch.from_numpy(flat).to(torch.uint8).reshape(-1, 1, 8, 8)
    labels = torch.from_numpy(classes)
    train, test = hold_out(len(labels), _DIGITS_TEST_FRACTION)
    return (images[train], labels[train]), (images[test], labels[test])


def cifar(classes: int, dataroot: Path) -> tuple[Images, Images]:
    """Return CIFAR-10 or CIFAR-100, downloading it if `dataroot` does not hold it."""
    from torchvision import datasets

    source = getattr(datasets, f"CIFAR{classes}")
    parts = _checked(
        f"CIFAR-{classes}",
        dataroot,
        lambda download: [source(dataroot, train, download=download) for train in (True, False)],
        files=[source.base_folder, source.filename],
        urls=[source.url],
    )
    train, test = (
        (torch.from_numpy(part.data).permute(0, 3, 1, 2), torch.tensor(part.targets))
        for part in parts
    )
    return train, test


def svhn(dataroot: Path) -> tuple[Images, Images]:
    """Return SVHN without its extra images, downloading it if `dataroot` does not hold it."""
    from torchvision.datasets import SVHN

    splits = ("train", "test")
    parts = _checked(
        "SVHN",
        dataroot,
        lambda download: [SVHN(dataroot, split, download=download) for split in splits],
        files=[SVHN.split_list[split][1] for split in splits],
        urls=[SVHN.split_list[split][0] for split in splits],
    )
    train, test = ((torch.from_numpy(part.data), torch.from_numpy(part.labels)) for part in parts)
    return train, test


def _checked(
    title: str, dataroot: Path, read: Callable[[bool], list[Any]], files: list[str], urls: list[str]
) -> list[Any]:
    """Read a set that torchvision verifies by checksum. Intact files need no right to write."""
    try:
        return read(False)
    except (RuntimeError, OSError):
        found = [name for name in files if os.path.exists(dataroot / name)]
    problem = f"{title} is not in {dataroot}"
    if found:
        problem = f"{title} in {dataroot} is incomplete or damaged ({', '.join(found)})"
    with downloading(dataroot, problem, " and ".join(urls)):
        return read(True)
