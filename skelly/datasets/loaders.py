"""Loaders whose order and augmentation depend on the seed and the epoch, and on nothing else."""

from __future__ import annotations

import abc
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from skelly.datasets.batching import Batching
from skelly.datasets.transforms import Preparation


class Loader(abc.ABC):
    """Batches of `(inputs, target)`: shuffled if there is a seed, else always in order.

    Each pass is the next epoch. No pass draws from a global generator, so an extra evaluation
    changes nothing that follows, and `set_epoch` is all that a resumed run needs.

    Attributes:
        num_samples: The samples in a pass, over all ranks. `len()` counts the batches.
        batch_size: The samples in a batch, over all ranks.
    """

    def __init__(self, batching: Batching) -> None:
        self.num_samples = batching.num_samples
        self.batch_size = batching.batch_size
        self._seed = batching.seed
        self._slices = batching.slices()
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`, counted from 0."""
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._slices)

    def __iter__(self) -> Iterator[Any]:
        # Mixed rather than added, or seed 2's first epoch would be seed 1's second.
        epoch = 0 if self._seed is None else self._epoch
        mixed = random.Random(f"{self._seed} {epoch}").getrandbits(63)
        generator = torch.Generator().manual_seed(mixed)
        self._epoch += 1
        if self._seed is None:
            return self._batches(torch.arange(self.num_samples), generator)
        return self._batches(torch.randperm(self.num_samples, generator=generator), generator)

    @abc.abstractmethod
    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        """Draw for all of `order`, whatever the rank, and yield this rank's slices."""


class TensorLoader(Loader):
    """Images held on one device as bytes, and made into batches there."""

    def __init__(
        self, images: Tensor, labels: Tensor, batching: Batching, preparation: Preparation
    ) -> None:
        super().__init__(batching)
        self._images = images.contiguous().to(preparation.device)
        self._labels = labels.long().to(preparation.device)
        self._preparation = preparation

    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        draws = self._preparation.draw(len(order), generator)
        order = order.to(self._images.device, non_blocking=True)
        labels = self._labels[order]
        for part in self._slices:
            pixels = self._images.index_select(0, order[part])
            yield self._preparation.apply(pixels, draws[part]), labels[part]


class DatasetLoader(Loader):
    """A torch `Dataset`, read a sample at a time with its own transforms."""

    def __init__(
        self,
        dataset: Dataset[Any],
        indices: Tensor,
        batching: Batching,
        workers: int,
        channels_last: bool = False,
    ) -> None:
        super().__init__(batching)
        self._dataset = _Seeded(dataset)
        self._indices = indices
        self._workers = workers
        self._channels_last = channels_last

    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        seeds = torch.randint(2**32, (len(order),), generator=generator)
        keys = torch.stack([self._indices[order], seeds], dim=1)
        for batch in DataLoader(
            self._dataset,
            batch_sampler=[keys[part].tolist() for part in self._slices],
            num_workers=self._workers,
            generator=generator,
        ):
            match batch:
                case [Tensor(ndim=4) as inputs, *rest] if self._channels_last:
                    yield [inputs.contiguous(memory_format=torch.channels_last), *rest]
                case _:
                    yield batch


class StreamLoader(DatasetLoader):
    """Images too many to hold: read as bytes, then treated as `TensorLoader` treats them."""

    def __init__(
        self,
        dataset: Dataset[Any],
        indices: Tensor,
        batching: Batching,
        workers: int,
        preparation: Preparation,
    ) -> None:
        super().__init__(dataset, indices, batching, workers)
        self._preparation = preparation

    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        draws = self._preparation.draw(len(order), generator)
        for part, batch in zip(self._slices, super()._batches(order, generator), strict=True):
            pixels, labels = (column.to(draws.device, non_blocking=True) for column in batch)
            yield self._preparation.apply(pixels, draws[part]), labels


class _Seeded(Dataset[Any]):
    """Reads each sample under a seed of its own, so no worker or rank changes its transforms."""

    def __init__(self, dataset: Dataset[Any]) -> None:
        self._dataset = dataset

    def __getitems__(self, keys: list[list[int]]) -> list[Any]:
        states = random.getstate(), np.random.get_state(), torch.get_rng_state()
        try:
            return [self._read(index, seed) for index, seed in keys]
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
            torch.set_rng_state(states[2])

    def _read(self, index: int, seed: int) -> Any:
        random.seed(seed)
        np.random.seed(seed ^ 1)  # NumPy and torch share an algorithm, and must not share a stream.
        torch.default_generator.manual_seed(seed)
        return self._dataset[index]
