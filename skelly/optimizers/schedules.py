"""Learning-rate schedules that move with every step."""

from __future__ import annotations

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
    require_count("total_steps", total_steps)
    require_count("warmup_steps", warmup_steps, minimum=0)
    require_amount("power", power)
    if warmup_steps >= total_steps:
        raise SkellyError(
            f"warmup_steps ({warmup_steps}) must be less than total_steps ({total_steps})."
        )

    def factor(step: int) -> float:
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        return float(max(0.0, (total_steps - step) / (total_steps - warmup_steps)) ** power)

    return LambdaLR(optimizer, factor)
