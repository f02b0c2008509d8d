"""Accuracy, counted on the device that holds the predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from skelly.base.text import brief
from skelly.base.values import check_whole
from skelly.errors import SkellyError, suggest
from skelly.training.checks import require_count
from skelly.training.meters import Scalar, Tally

_TASKS = ("multiclass", "binary", "multilabel")
_FEW_CLASSES = 16  # With many more, torch's partial sort beats NumPy's full one.


class HitRate(Tally):
    """The fraction of predictions that a subclass counts as right."""

    def update(self, output: Tensor, target: Tensor) -> Tensor:
        """Count a batch, and return its own fraction as a tensor on its device."""
        fraction = self._score(output, target)
        return fraction if isinstance(fraction, Tensor) else torch.scalar_tensor(fraction)

    def _score(self, output: Tensor, target: Tensor) -> Scalar:
        if not (isinstance(output, Tensor) and isinstance(target, Tensor)):
            raise SkellyError(
                f"Accuracy needs two tensors, not a {type(output).__name__} and a "
                f"{type(target).__name__}. Pick them out in a function, such as "
                "lambda output, target: accuracy(output[0], target)."
            )
        check_whole(output)
        check_whole(target)
        right, count = self._count_right(output, target)
        self._add(right, 1, count)
        return right / count if count else math.nan

    def _count_right(self, output: Tensor, target: Tensor) -> tuple[Scalar, int]:
        """Return how many predictions are right, and how many there are."""
        raise NotImplementedError


class Accuracy(HitRate):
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
            raise SkellyError(
                f"Unknown task {brief(task)}. {suggest(str(task), _TASKS)}", kind="unknown_name"
            )
        self._task = task
        self._threshold = threshold
        super().__init__()

    def _count_right(self, output: Tensor, target: Tensor) -> tuple[Scalar, int]:
        if self._task != "multiclass":
            hits = self._thresholded_hits(output, target)
            return _count(hits), hits.numel()
        _require_class_scores(output, target)
        if _suits_numpy(output, target):
            same = _array(output).argmax(1) == target.numpy()
            return int(np.count_nonzero(same)), same.size
        return _count(output.argmax(1) == target), target.numel()

    def _thresholded_hits(self, output: Tensor, target: Tensor) -> Tensor:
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


class TopKAccuracy(HitRate):
    """The fraction of targets (N, ...) among the `k` highest of the scores (N, C, ...)."""

    def __init__(self, k: int = 5) -> None:
        require_count("k", k)
        self._k = k
        super().__init__()

    def _count_right(self, output: Tensor, target: Tensor) -> tuple[Scalar, int]:
        _require_class_scores(output, target)
        if self._k > output.shape[1]:
            raise SkellyError(
                f"Top-{self._k} accuracy needs {self._k} classes or more, and the output has "
                f"{output.shape[1]}. Use a smaller k."
            )
        if output.shape[1] <= _FEW_CLASSES and _suits_numpy(output, target):
            highest = _array(output).argsort(1)[:, -self._k :]
            return int(np.count_nonzero(highest == target.numpy()[:, None])), target.numel()
        best = output.topk(self._k, 1, sorted=False).indices
        return _count(best == target.unsqueeze(1)), target.numel()


@overload
def accuracy(output: Tensor, target: Tensor, topk: None = None) -> Tensor: ...
@overload
def accuracy(output: Tensor, target: Tensor, topk: Sequence[int]) -> list[Tensor]: ...
def accuracy(
    output: Tensor, target: Tensor, topk: Sequence[int] | None = None
) -> Tensor | list[Tensor]:
    """Return a batch's accuracy: one fraction, or with `topk` a percentage for each k.

    Args:
        output: Scores, of shape (N, C).
        target: Class numbers, of shape (N,).
        topk: Such as `(1, 5)`.
    """
    if topk is None:
        return Accuracy().update(output, target)
    return [100 * TopKAccuracy(k).update(output, target) for k in topk]


def _suits_numpy(output: Tensor, target: Tensor) -> bool:
    """On the host, NumPy's calls cost a fraction of torch's."""
    return output.is_cpu and output.dtype is torch.float32 and target.dtype is torch.int64


def _array(output: Tensor) -> np.ndarray[Any, Any]:
    return (output.detach() if output.requires_grad else output).numpy()


def _count(hits: Tensor) -> Scalar:
    return int(np.count_nonzero(hits.numpy())) if hits.is_cpu else hits.sum()


def _require_class_scores(output: Tensor, target: Tensor) -> None:
    # Broadcasting would turn a target of shape (N, 1) into a wrong number with no error.
    shape = tuple(output.shape)
    if len(shape) < 2 or target.shape != shape[:1] + shape[2:]:
        raise _shape_error(
            "multiclass accuracy needs scores (N, C, ...) and classes (N, ...)", output, target
        )
    if shape[1] == 1:
        raise _shape_error("one score per sample needs Accuracy(task='binary')", output, target)


def _shape_error(rule: str, output: Tensor, target: Tensor) -> SkellyError:
    return SkellyError(
        f"The output has shape {tuple(output.shape)} and the target {tuple(target.shape)}: {rule}."
    )
