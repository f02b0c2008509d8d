"""Batch metrics that watch the clock: throughput, and time lost to the loader."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any, TypeVar

from skelly.training.batches import count_samples
from skelly.training.meters import ratio
from skelly.training.ranks import Totals

_Batch = TypeVar("_Batch")


class BatchTimer:
    """Speed since the last `reset`, from total work and total time rather than a mean of rates.

    Args:
        rate: Give work per second, not seconds per unit of work.
        per_sample: Count work in samples, not batches.
    """

    def __init__(self, rate: bool = True, per_sample: bool = True) -> None:
        self._rate = rate
        self._per_sample = per_sample
        self.reset()

    def reset(self) -> None:
        """Start the clock again."""
        self._started = self._latest = perf_counter()
        self._work = 0

    def update(self, output: Any, target: Any) -> float:
        """Count a batch, and return the speed since the one before."""
        return self._tick(count_samples(output, target))

    def compute(self) -> float:
        """Return the speed up to the latest batch, or NaN before the first."""
        return ratio(self._totals())

    def _tick(self, samples: int) -> float:
        work = samples if self._per_sample else 1
        before, self._latest = self._latest, perf_counter()
        self._work += work
        seconds = self._latest - before
        return ratio((work, seconds) if self._rate else (seconds, work))

    def _stop(self) -> None:
        self._latest = perf_counter()

    def _totals(self, ranks: int = 1) -> Totals:
        # Ranks work side by side on shared batches: only their samples add up.
        seconds = (self._latest - self._started) / ranks
        work = self._work if self._per_sample else self._work / ranks
        return (work, seconds) if self._rate else (seconds, work)


class DataWait:
    """The share of time, from 0 to 1, that a loop spends waiting for its next batch."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start the clock again."""
        self._started = self._latest = perf_counter()
        self._waited = 0.0

    def watch(self, loader: Iterable[_Batch]) -> Iterator[_Batch]:
        """Yield the loader's batches, timing each. `pass_epoch` does this for a batch metric."""
        asked = perf_counter()
        for batch in loader:
            self._latest = perf_counter()
            self._waited += self._latest - asked
            yield batch
            asked = self._latest = perf_counter()

    def compute(self) -> float:
        """Return the share so far, or NaN before the first batch."""
        return ratio(self._totals())

    def _stop(self) -> None:
        self._latest = perf_counter()

    def _totals(self, ranks: int = 1) -> Totals:
        return self._waited / ranks, (self._latest - self._started) / ranks
