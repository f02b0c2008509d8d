"""One batch through a model, with nothing read back from the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from skelly.errors import SkellyError
from skelly.text import brief
from skelly.training.meters import Mean

BatchValues = dict[str, Tensor | float]
BatchFunction = Callable[[Any, Tensor], Any]


@runtime_checkable
class Metric(Protocol):
    """A metric object. If `update` returns the batch's own value, each step reports it."""

    def reset(self) -> object: ...
    def update(self, output: Any, target: Tensor, /) -> Any: ...
    def compute(self) -> Any: ...


class _FunctionMetric:
    """A function that gives a batch's mean, as a metric object."""

    def __init__(self, function: BatchFunction) -> None:
        self._function = function
        self._mean = Mean()

    def reset(self) -> None:
        self._mean.reset()

    def update(self, output: Any, target: Tensor) -> Any:
        value = self._function(output, target)
        self._mean.update(value, len(target))
        return value

    def compute(self) -> float:
        return self._mean.compute()


class Stepper:
    """Runs the batches of one pass and keeps their means. It trains if it has an optimizer."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: BatchFunction,
        optimizer: torch.optim.Optimizer | None,
        batch_metrics: Mapping[str, Metric | BatchFunction],
        max_chunk: int | None,
    ) -> None:
        self._model = model
        self._loss_fn = loss_fn
        self._optimizer = optimizer
        self._max_chunk = max_chunk
        self._loss = Mean()
        self._metrics = {name: _as_metric(name, given) for name, given in batch_metrics.items()}
        for metric in self._metrics.values():
            metric.reset()

    def step(self, inputs: Tensor, target: Tensor) -> BatchValues:
        """Run one batch, and return its loss and metrics where they were computed."""
        if self._optimizer is not None:
            self._optimizer.zero_grad()
        values: BatchValues = {}
        for chunk, chunk_target in self._chunks(inputs, target):
            share = len(chunk_target) / len(target)
            for name, value in self._run(chunk, chunk_target, share).items():
                values[name] = value if share == 1 else values.get(name, 0.0) + value * share
        if self._optimizer is not None:
            self._optimizer.step()
        return values

    def means(self) -> dict[str, float]:
        """Return the loss and the metrics so far. This waits for the device."""
        metrics = {name: float(metric.compute()) for name, metric in self._metrics.items()}
        return {"loss": self._loss.compute(), **metrics}

    def _chunks(self, inputs: Tensor, target: Tensor) -> list[tuple[Tensor, Tensor]]:
        if self._max_chunk is None or len(target) <= self._max_chunk:
            return [(inputs, target)]
        # Near-equal chunks, since batch norm would get poor statistics from a small remainder.
        count = math.ceil(len(target) / self._max_chunk)
        return list(zip(inputs.tensor_split(count), target.tensor_split(count), strict=True))

    def _run(self, inputs: Tensor, target: Tensor, share: float) -> BatchValues:
        with torch.set_grad_enabled(self._optimizer is not None):
            output = self._model(inputs)
            loss = self._loss_fn(output, target)
            if loss.numel() != 1:
                raise SkellyError(
                    f"loss_fn returned shape {tuple(loss.shape)}. It must return the batch's mean."
                )
            if self._optimizer is not None:
                (loss if share == 1 else loss * share).backward()
        self._loss.update(loss, len(target))
        values: BatchValues = {"loss": loss.detach()}
        if isinstance(output, Tensor):
            output = output.detach()
        with torch.no_grad():
            for name, metric in self._metrics.items():
                value = metric.update(output, target)
                if isinstance(value, Tensor | float | int):
                    values[name] = value
        return values


def _as_metric(name: str, given: Metric | BatchFunction) -> Metric:
    if name == "loss":
        raise SkellyError("'loss' is the name of loss_fn's value. Rename that batch metric.")
    if isinstance(given, type):
        raise SkellyError(f"The batch metric {name!r} is a class. Give {given.__name__}() instead.")
    if isinstance(given, Metric):
        return given
    if callable(given):
        return _FunctionMetric(given)
    raise SkellyError(
        f"The batch metric {name!r} is {brief(given)}. Give a function of (output, target), "
        "or an object with reset, update and compute."
    )
