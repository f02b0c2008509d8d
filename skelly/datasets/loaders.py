"""Loaders whose order and augmentation depend on the seed and the epoch, and on nothing else."""

from __future__ import annotations

import abc
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from skelly.datasets.transforms import Augmentation


class Loader(abc.ABC):
    """Batches of `(inputs, target)`: shuffled if there is a seed, else always in order.

    Each pass is the next epoch. No pass draws from a global generator, so an extra evaluation
    changes nothing that follows, and `set_epoch` is all that a resumed run needs.
    """

    def __init__(self, num_samples: int, batch_size: int, seed: int | None) -> None:
        self.num_samples = num_samples
        self.batch_size = batch_size
        self._seed = seed
        self._epoch = 0
        whole, rest = divmod(num_samples, batch_size)
        self._sizes = [batch_size] * whole
        if rest == 1 and whole and seed is not None:
            self._sizes[-1] += 1  # Batch norm cannot train on a batch of one.
        elif rest:
            self._sizes.append(rest)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`, counted from 0."""
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[Any]:
        # Mixed rather than added, or seed 2's first epoch would be seed 1's second.
        mixed = random.Random(f"{self._seed} {self._epoch}").getrandbits(63)
        generator = torch.Generator().manual_seed(mixed)
        self._epoch += 1
        if self._seed is None:
            return self._batches(torch.arange(self.num_samples), generator)
        return self._batches(torch.randperm(self.num_samples, generator=generator), generator)

    @abc.abstractmethod
    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]: ...


class TensorLoader(Loader):
    """Images held on one device as bytes, and made into batches there."""

    def __init__(
        self,
        images: Tensor,
        labels: Tensor,
        batch_size: int,
        seed: int | None,
        *,
        statistics: tuple[Tensor, Tensor],
        augmentation: Augmentation,
        channels: int,
        device: torch.device,
    ) -> None:
        super().__init__(len(labels), batch_size, seed)
        self._images = images.contiguous().to(device)
        self._labels = labels.long().to(device)
        self._mean, self._deviation = (value.to(device) for value in statistics)
        self._augmentation = augmentation
        self._channels = channels

    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        # Drawn on the host, so that every device sees the same epoch, and sent over once.
        draws = self._augmentation.draw(len(order), generator).to(self._images.device)
        order = order.to(self._images.device)
        for indices, rows in zip(order.split(self._sizes), draws.split(self._sizes), strict=True):
            pixels = self._augmentation.apply(self._images.index_select(0, indices), rows)
            inputs = ((pixels - self._mean) / self._deviation).expand(-1, self._channels, -1, -1)
            yield inputs.contiguous(), self._labels[indices]


class DatasetLoader(Loader):
    """A torch `Dataset`, read a sample at a time with its own transforms."""

    def __init__(
        self,
        dataset: Dataset[Any],
        indices: Tensor,
        batch_size: int,
        seed: int | None,
        workers: int,
    ) -> None:
        super().__init__(len(indices), batch_size, seed)
        self._dataset = dataset
        self._indices = indices
        self._workers = workers

    def _batches(self, order: Tensor, generator: torch.Generator) -> Iterator[Any]:
        batches = [batch.tolist() for batch in self._indices[order].split(self._sizes)]
        yield from DataLoader(
            self._dataset, batch_sampler=batches, num_workers=self._workers, generator=generator
        )
