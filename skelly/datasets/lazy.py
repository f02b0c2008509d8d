"""Images that are made or decoded one at a time, and held in memory if they fit."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

_SAMPLE_BYTES = 2**26


class LazyImages(Dataset[tuple[Tensor, Tensor]], abc.ABC):
    """Labelled uint8 images of one shape, (C, H, W)."""

    def __init__(self, labels: Tensor, shape: tuple[int, int, int]) -> None:
        self.labels = labels
        self.shape = shape
        self.nbytes = len(labels) * math.prod(shape)

    @abc.abstractmethod
    def read(self, index: int) -> Tensor: ...

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.read(index), self.labels[index]

    def read_all(self) -> tuple[Tensor, Tensor]:
        return self._stack(range(len(self))), self.labels

    def read_sample(self) -> Tensor:
        """Return evenly spaced images, enough to estimate each channel's statistics."""
        return self._stack(range(0, len(self), math.ceil(self.nbytes / _SAMPLE_BYTES)))

    def _stack(self, indices: Sequence[int]) -> Tensor:
        images = torch.empty(len(indices), *self.shape, dtype=torch.uint8)
        for row, index in enumerate(indices):
            images[row] = self.read(index)
        return images
