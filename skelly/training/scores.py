"""The loss and the batch metrics of one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.training.meters import Mean, RunningAverage, Scalar, Tally, ratio, scalar, scalar_if_any
from skelly.training.metrics import Accuracy, TopKAccuracy
from skelly.training.ranks import Totals, sum_over_ranks
from skelly.training.timers import BatchTimer, DataWait

BatchValues = dict[str, Scalar]
BatchFunction = Callable[[Any, Any], Any]


@runtime_checkable
class Metric(Protocol):
    """A metric object. If `update` returns the batch's own value, each step reports it."""

    def reset(self) -> object: ...
    def update(self, output: Any, target: Any, /) -> Any: ...
    def compute(self) -> Any: ...


BatchMetrics = Mapping[str, Metric | BatchFunction | DataWait]


class Scores:
    """Feeds every kind of batch metric, and reads them only when asked."""

    def __init__(self, batch_metrics: BatchMetrics, wrapper: DistributedDataParallel | None):
        if not isinstance(batch_metrics, Mapping):
            raise SkellyError(
                f"batch_metrics is {brief(batch_metrics)}. Give a dict: {{'acc': Accuracy()}}."
            )
        self._wrapper = wrapper
        self._ranks = 1 if wrapper is None else distributed.get_world_size(wrapper.process_group)
        self._loss = Mean()
        self._metrics: dict[str, Any] = {"loss": self._loss}
        self._updates: dict[str, BatchFunction] = {}
        self._function_means: dict[str, Mean] = {}
        self._timers: dict[str, BatchTimer] = {}
        for name, given in batch_metrics.items():
            self._add(name, given)
        for metric in self._metrics.values():
            metric.reset()

    def _add(self, name: str, given: Any) -> None:
        _check(name, given)
        self._metrics[name] = given
        if isinstance(given, BatchTimer):
            self._timers[name] = given
        elif type(given) in (Accuracy, TopKAccuracy):  # A subclass may have its own `update`.
            self._updates[name] = given._score
        elif isinstance(given, Metric):
            self._updates[name] = given.update
        elif not isinstance(given, DataWait):
            self._updates[name] = given
            self._metrics[name] = self._function_means[name] = Mean()

    def watch(self, batches: Iterable[Any]) -> Iterable[Any]:
        """Let any `DataWait` time these batches."""
        for metric in self._metrics.values():
            if isinstance(metric, DataWait):
                batches = metric.watch(batches)
        return batches

    def update(self, loss: Tensor, output: Any, target: Any, samples: int) -> BatchValues:
        """Count one chunk, and return its own values."""
        values = {"loss": scalar(loss)}
        self._loss.update(values["loss"], samples)
        for name, update in self._updates.items():
            value = update(output, target)
            if type(value) is float:
                values[name] = value
            elif name in self._function_means or isinstance(value, Tensor | float | int):
                try:
                    if (number := scalar_if_any(value)) is not None:
                        values[name] = number
                except SkellyError as error:
                    raise SkellyError(
                        f"The batch metric {name!r}: {error}", kind=error.kind
                    ) from None
        for name, mean in self._function_means.items():
            if name in values:
                mean.update(values[name], samples)
        return values

    def end_batch(self, samples: int, values: BatchValues) -> None:
        """Add the timers' readings to a finished batch's values."""
        for name, timer in self._timers.items():
            values[name] = timer._tick(samples)

    def so_far(self) -> dict[str, float]:
        """Return this rank's means. Others' metrics are left out: `compute` may be a collective."""
        return {name: metric.compute() for name, metric in self._metrics.items() if _ours(metric)}

    def final(self) -> dict[str, float] | None:
        """Return the means over all ranks, or None if there were no samples."""
        _, samples = self._loss._totals()  # Waits for the device, so that timers count its work.
        if not samples and self._wrapper is None:
            return None
        totals = [self._totals(metric, samples) for metric in self._metrics.values()]
        if self._wrapper is not None:
            totals = sum_over_ranks(totals, self._wrapper)
        return dict(zip(self._metrics, map(ratio, totals), strict=True)) if totals[0][1] else None

    def _totals(self, metric: Any, samples: float) -> Totals:
        if isinstance(metric, BatchTimer | DataWait):
            metric._stop()
            return metric._totals(self._ranks)
        if _ours(metric):
            return Tally._totals(metric)
        if self._wrapper is None:
            return _computed(metric), 1
        try:  # Even with no samples here, since the other ranks may wait in their `compute`.
            value = _computed(metric)
        except ZeroDivisionError:
            if samples:
                raise
        return (value * samples if samples else 0), samples


def _computed(metric: Any) -> float:
    value = scalar_if_any(metric.compute())
    return math.nan if value is None else float(value)


def _ours(metric: Any) -> bool:
    return isinstance(metric, BatchTimer | DataWait) or type(metric).compute is Tally.compute


def _check(name: str, given: Any) -> None:
    if name == "loss":
        raise SkellyError("'loss' is the name of loss_fn's value. Rename that batch metric.")
    if isinstance(given, type):
        raise SkellyError(f"The batch metric {name!r} is a class. Give {given.__name__}() instead.")
    if isinstance(given, Mean | RunningAverage):
        raise SkellyError(
            f"The batch metric {name!r} averages values, and cannot score an output. Give the "
            "function of (output, target) itself, and pass_epoch takes its mean."
        )
    if not (isinstance(given, Metric | DataWait) or callable(given)):
        raise SkellyError(
            f"The batch metric {name!r} is {brief(given)}. Give a function of (output, target), "
            "or an object with reset, update and compute."
        )
