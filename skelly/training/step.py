"""One batch through a model, with nothing read back from the device."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.nn.parallel import DistributedDataParallel

from skelly.errors import SkellyError
from skelly.training.batches import chunks, count_samples, map_tensors
from skelly.training.meters import Scalar, scalar
from skelly.training.ranks import weight_of_a_sample
from skelly.training.scores import BatchFunction, BatchValues, Scores


@dataclass
class Stepper:
    """Runs the batches of a pass. It trains if it has an optimizer; the caller sets grad mode."""

    model: nn.Module
    loss_fn: BatchFunction
    scores: Scores
    optimizer: torch.optim.Optimizer | None
    wrapper: DistributedDataParallel | None
    device: torch.device
    dtype: torch.dtype | None
    scaler: GradScaler | None
    max_chunk: int | None
    max_grad_norm: float | None

    def step(self, inputs: Any, target: Any) -> BatchValues:
        """Run one batch, and return its loss and metrics where they were computed."""
        samples = count_samples(inputs, target)
        if self.optimizer is None:
            values = self._batch(inputs, target, samples, None) if samples else {}
        elif not samples and self.wrapper is None:
            values = {}
        else:
            self.optimizer.zero_grad()
            # A rank with no samples still runs, since the others wait for its gradients.
            weight = None if self.wrapper is None else weight_of_a_sample(self.wrapper, samples)
            values = self._batch(inputs, target, samples, weight)
            self._apply_gradients(self.optimizer, values)
        self.scores.end_batch(samples, values)
        return values

    def _batch(self, inputs: Any, target: Any, samples: int, weight: Tensor | None) -> BatchValues:
        if self.max_chunk is None or samples <= self.max_chunk:
            return self._chunk(
                inputs, target, samples, None if weight is None else weight * samples
            )
        values: BatchValues = {}
        left = samples
        for (part, part_target), size in chunks((inputs, target), samples, self.max_chunk):
            left -= size
            share = size / samples
            with (
                self.wrapper.no_sync()
                if self.wrapper is not None and left
                else contextlib.nullcontext()
            ):
                own = self._chunk(
                    part, part_target, size, share if weight is None else weight * size
                )
            # A score that is missing for one chunk is unknown for the batch.
            before = values or dict.fromkeys(own, 0.0)
            values = {name: before[name] + own[name] * share for name in own if name in before}
        return values

    def _chunk(self, inputs: Any, target: Any, samples: int, weight: Scalar | None) -> BatchValues:
        if self.dtype is None:
            output = self.model(inputs)
            loss = self.loss_fn(output, target)
        else:
            with torch.autocast(self.device.type, self.dtype):
                output = self.model(inputs)
                loss = self.loss_fn(output, target)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            got = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise SkellyError(f"loss_fn returned {got}. It must return the batch's mean, a tensor.")
        if self.optimizer is not None:
            weighted = loss if weight is None else loss * weight
            (weighted if self.scaler is None else self.scaler.scale(weighted)).backward()
        if not samples:
            return {}
        output = map_tensors(Tensor.detach if self.dtype is None else _widened, output)
        return self.scores.update(loss, output, target, samples)

    def _apply_gradients(self, optimizer: torch.optim.Optimizer, values: BatchValues) -> None:
        if self.max_grad_norm is not None:
            if self.scaler is not None:
                self.scaler.unscale_(optimizer)
            trained = [param for group in optimizer.param_groups for param in group["params"]]
            values["grad_norm"] = scalar(nn.utils.clip_grad_norm_(trained, self.max_grad_norm))
        if self.scaler is None:
            optimizer.step()
        else:
            self.scaler.step(optimizer)
            self.scaler.update()


def _widened(output: Tensor) -> Tensor:
    """Metrics run outside autocast, where half precision would round their values."""
    is_half = output.dtype in (torch.float16, torch.bfloat16)
    return output.detach().float() if is_half else output.detach()
