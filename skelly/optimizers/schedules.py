"""Learning-rate schedules that move with every step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from skelly.errors import SkellyError
from skelly.training.checks import require_amount, require_count


def polynomial_schedule(
    optimizer: Optimizer, total_steps: int, *, warmup_steps: int = 0, power: float = 2.0
) -> LambdaLR:
    """Raise the rate linearly for `warmup_steps`, then decay it to reach 0 at `total_steps`.

    Step it after each batch. Its saved state holds the position and not the curve, so a run that
    resumes with more steps follows the longer curve.
    """
    require_amount("power", power)
    return _schedule(optimizer, total_steps, warmup_steps, lambda left: left**power)


def cosine_schedule(optimizer: Optimizer, total_steps: int, *, warmup_steps: int = 0) -> LambdaLR:
    """Like `polynomial_schedule`, with half a cosine wave as the decay."""
    return _schedule(
        optimizer, total_steps, warmup_steps, lambda left: (1 - math.cos(math.pi * left)) / 2
    )


def _schedule(
    optimizer: Optimizer, total_steps: int, warmup_steps: int, decay: Callable[[float], float]
) -> LambdaLR:
    require_count("total_steps", total_steps)
    require_count("warmup_steps", warmup_steps, minimum=0)
    if warmup_steps >= total_steps:
        raise SkellyError(
            f"warmup_steps ({warmup_steps}) must be less than total_steps ({total_steps}).",
            kind="conflict",
        )

    def factor(step: int) -> float:
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        return decay(max(0.0, (total_steps - step) / (total_steps - warmup_steps)))

    return _Resumable(optimizer, factor)


class _Resumable(LambdaLR):
    """A saved rate belongs to the saved curve. After a finished run it is 0."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self.last_epoch > 0 and self._rates() != self._last_lr:
            self._set_rates(self.optimizer)
            # The optimizer's state holds the old rate too, and may be loaded second.
            self.optimizer.register_load_state_dict_post_hook(self._set_rates)

    def _rates(self) -> list[Any]:
        curves = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [peak * factor(self.last_epoch) for peak, factor in curves]

    def _set_rates(self, optimizer: Optimizer) -> None:
        self._last_lr = self._rates()
        for group, rate in zip(optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate
