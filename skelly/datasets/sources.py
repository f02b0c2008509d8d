"""Where the built-in data sets come from."""

from __future__ import annotations

import contextlib
import http.client
import socket
import tarfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from skelly.datasets.splits import hold_out
from skelly.errors import SkellyError

Images = tuple[Tensor, Tensor]
"""Pixels as uint8 of shape (N, C, H, W), and the N class numbers."""

_DIGITS_TEST_FRACTION = 0.2
_DOWNLOAD_STALL_S = 30


def digits(dataroot: Path) -> tuple[Images, Images]:
    """Return scikit-learn's 1,797 digits of 8 by 8 pixels, which need no files of ours."""
    from sklearn.datasets import load_digits

    flat, classes = load_digits(return_X_y=True)
    images = torch.from_numpy(flat).to(torch.uint8).reshape(-1, 1, 8, 8)
    labels = torch.from_numpy(classes)
    train, test = hold_out(len(labels), _DIGITS_TEST_FRACTION)
    return (images[train], labels[train]), (images[test], labels[test])


def cifar10(dataroot: Path) -> tuple[Images, Images]:
    """Return torchvision's CIFAR-10, downloading it if `dataroot` does not hold it."""
    from torchvision.datasets import CIFAR10

    try:
        with _stall_limit():
            parts = CIFAR10(dataroot, download=True), CIFAR10(dataroot, train=False)
    except (OSError, RuntimeError, EOFError, http.client.HTTPException, tarfile.TarError) as error:
        raise SkellyError(
            f"CIFAR-10 is not in {dataroot} and could not be downloaded there: {error}\n"
            f"Put {CIFAR10.url} in that folder, or give another dataroot. "
            "The data set 'digits' needs no download."
        ) from error
    train, test = (
        (torch.from_numpy(part.data).permute(0, 3, 1, 2), torch.tensor(part.targets))
        for part in parts
    )
    return train, test


@contextlib.contextmanager
def _stall_limit() -> Iterator[None]:
    """torchvision sets no timeout, so behind a firewall that drops packets it would hang."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(before or _DOWNLOAD_STALL_S)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)
