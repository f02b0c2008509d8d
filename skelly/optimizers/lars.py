"""Layer-wise adaptive rate scaling: You, Gitman and Ginsburg, arXiv 1708.03888, Algorithm 1."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from skelly.errors import SkellyError
from skelly.training.checks import require_amount, require_count


class LARS(Optimizer):
    """SGD with momentum, where each tensor moves in proportion to its own norm.

    For weights `w` with gradient `g`, from `v = 0`:

        trust = eta * |w| / (|g| + weight_decay * |w|)
        v = momentum * v + lr * trust * (g + weight_decay * w)
        w = w - v

    Where `|w|` or the denominator is 0, `trust` is 1, so a bias that starts at zero still learns.

    Args:
        params: Tensors, or groups with options of their own.
        lr: The global rate. `lr * eta` is the step's share of each norm, so it is often above 1.
        momentum: How much of the last step is kept.
        weight_decay: The L2 penalty.
        eta: The trust coefficient.
        max_epoch: For scripts with no scheduler: `step(epoch)` then multiplies the rate by
            `(1 - epoch / max_epoch) ** 2`.
        exclude_bias_and_norm: Tensors of fewer than two dimensions get no weight decay and a
            `trust` of 1. They then move by `lr` alone, which calls for a lower `lr`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        eta: float = 1e-3,
        max_epoch: int | None = None,
        *,
        exclude_bias_and_norm: bool = False,
    ) -> None:
        amounts = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "eta": eta}
        for name, amount in amounts.items():
            require_amount(name, amount)
        if max_epoch is not None:
            require_count("max_epoch", max_epoch)
        options = {"max_epoch": max_epoch, "exclude_bias_and_norm": exclude_bias_and_norm}
        super().__init__(params, {**amounts, **options})

    def step(
        self, closure: Callable[[], Any] | int | None = None, *, epoch: int | None = None
    ) -> Any:
        """Take one step, and return the closure's loss. An integer in its place is the epoch."""
        loss = None
        if callable(closure):
            with torch.enable_grad():
                loss = closure()
        elif closure is not None:
            epoch = closure
        for group in self.param_groups:
            rate = group["lr"] * _decay(epoch, group["max_epoch"])
            alike: defaultdict[tuple[bool, object, object], list[Tensor]] = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    excluded = weight.ndim < 2 and group.get("exclude_bias_and_norm", False)
                    alike[excluded, weight.device, weight.dtype].append(weight)
            for (excluded, _, _), weights in alike.items():
                self._update(weights, group, rate, excluded)
        return loss

    @torch.no_grad()
    def _update(
        self, weights: list[Tensor], group: dict[str, Any], rate: float, excluded: bool
    ) -> None:
        grads = [weight.grad for weight in weights if weight.grad is not None]
        if any(grad.is_sparse for grad in grads):
            raise SkellyError(
                "LARS needs dense gradients. Build embeddings with sparse=False.",
                kind="unsupported",
            )
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        velocities = [self.state[weight]["momentum_buffer"] for weight in weights]
        torch._foreach_mul_(velocities, group["momentum"])
        if excluded:
            torch._foreach_add_(velocities, grads, alpha=rate)
            torch._foreach_sub_(weights, velocities)
            return

        norms = torch.stack(torch._foreach_norm(weights))
        bounds = torch.stack(torch._foreach_norm(grads)) + group["weight_decay"] * norms
        # A Python `if` on a norm would wait for the device.
        trust = torch.where((norms == 0) | (bounds == 0), 1.0, group["eta"] * norms / bounds)

        directions = torch._foreach_add(grads, weights, alpha=group["weight_decay"])
        torch._foreach_addcmul_(velocities, directions, (rate * trust).unbind())
        torch._foreach_sub_(weights, velocities)


def _decay(epoch: int | None, max_epoch: int | None) -> float:
    if epoch is None:
        return 1.0
    require_count("epoch", epoch, minimum=0)
    if max_epoch is None:
        raise SkellyError(
            "step(epoch) needs LARS(..., max_epoch=N). With a scheduler, call step().",
            kind="conflict",
        )
    return max(0.0, 1 - epoch / max_epoch) ** 2
