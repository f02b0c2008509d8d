"""Noise with labels, for timing a model at any image size."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from skelly.datasets.lazy import LazyImages

NUM_CLASSES = 10
_TRAIN_COUNT, _TEST_COUNT = 512, 128


class _Noise(LazyImages):
    def __init__(self, first: int, count: int, height: int, width: int) -> None:
        super().__init__(torch.arange(count) % NUM_CLASSES, (3, height, width))
        self._first = first

    def read(self, index: int) -> Tensor:
        generator = np.random.default_rng(self._first + index)
        return torch.from_numpy(generator.integers(256, size=self.shape, dtype=np.uint8))


def load(height: int, width: int, dataroot: Path) -> tuple[LazyImages, LazyImages]:
    """Return the same images every time."""
    return _Noise(0, _TRAIN_COUNT, height, width), _Noise(_TRAIN_COUNT, _TEST_COUNT, height, width)
