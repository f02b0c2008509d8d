"""Accuracy, counted on the device that holds the predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import overload

from torch import Tensor

from skelly.errors import SkellyError, suggest
from skelly.text import brief
from skelly.training.checks import require_count

_TASKS = ("multiclass", "binary", "multilabel")


class Accuracy:
    """The fraction of right predictions. Only `compute` waits for the device.

    Args:
        task: "multiclass" takes scores (N, C, ...) and class numbers (N, ...). "binary" takes one
            score and one 0 or 1 per prediction. "multilabel" takes both as (N, C, ...), and a
            prediction is right when all C labels are.
        threshold: Binary and multilabel scores above this predict 1. The default suits logits and
            hard 0 or 1 predictions; give 0.5 for probabilities.
    """

    def __init__(self, task: str = "multiclass", *, threshold: float = 0.0) -> None:
        if task not in _TASKS:
            raise SkellyError(f"Unknown task {brief(task)}. {suggest(str(task), _TASKS)}")
        self._task = task
        self._threshold = threshold
        self.reset()

    def reset(self) -> None:
        self._right: Tensor | int = 0
        self._count = 0

    def update(self, output: Tensor, target: Tensor) -> Tensor:
        """Count a batch, and return its own accuracy as a tensor on its device."""
        hits = self._hits(output, target)
        right = hits.sum()
        self._right = self._right + right
        self._count += hits.numel()
        return right / hits.numel()

    def compute(self) -> float:
        """Return the accuracy since the last `reset`, or NaN before the first update."""
        return int(self._right) / self._count if self._count else math.nan

    def _hits(self, output: Tensor, target: Tensor) -> Tensor:
        if self._task == "multiclass":
            _require_class_scores(output, target)
            return output.argmax(1) == target
        if self._task == "binary" and output.ndim == target.ndim + 1 > 1:
            output = output.squeeze(1)
        if output.shape != target.shape:
            raise _shape_error(f"{self._task} accuracy needs equal shapes", output, target)
        hits = (output > self._threshold) == target
        if self._task == "binary":
            return hits
        if output.ndim < 2:
            raise _shape_error("multilabel accuracy needs shapes (N, C, ...)", output, target)
        return hits.all(1)


@overload
def accuracy(output: Tensor, target: Tensor, topk: None = None) -> Tensor: ...
@overload
def accuracy(output: Tensor, target: Tensor, topk: Sequence[int]) -> list[Tensor]: ...
def accuracy(
    output: Tensor, target: Tensor, topk: Sequence[int] | None = None
) -> Tensor | list[Tensor]:
    """Return a batch's accuracy: one fraction, or with `topk` a percentage for each k."""
    if topk is None:
        return Accuracy().update(output, target)
    return [100 * _top_k_hits(output, target, k).sum() / target.numel() for k in topk]


def _top_k_hits(output: Tensor, target: Tensor, k: int) -> Tensor:
    _require_class_scores(output, target)
    require_count("k", k)
    if k > output.shape[1]:
        raise SkellyError(
            f"Top-{k} accuracy needs {k} classes or more, and the output has {output.shape[1]}."
        )
    return (output.topk(k, dim=1).indices == target.unsqueeze(1)).any(1)


def _require_class_scores(output: Tensor, target: Tensor) -> None:
    # Broadcasting would turn a target of shape (N, 1) into a wrong number with no error.
    if output.ndim < 2 or target.shape != (output.shape[0], *output.shape[2:]):
        raise _shape_error(
            "multiclass accuracy needs scores (N, C, ...) and classes (N, ...)", output, target
        )
    if output.shape[1] == 1:
        raise _shape_error("one score per sample needs Accuracy(task='binary')", output, target)


def _shape_error(rule: str, output: Tensor, target: Tensor) -> SkellyError:
    return SkellyError(
        f"The output has shape {tuple(output.shape)} and the target {tuple(target.shape)}: {rule}."
    )
