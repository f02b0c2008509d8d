"""Holding samples out, the same ones whatever the seed."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from skelly.errors import SkellyError


def hold_out(count: int, fraction: float) -> tuple[Tensor, Tensor]:
    """Return the indices of the samples to keep, and of the `fraction` to hold out."""
    held = round(count * fraction) if 0 < fraction < 1 else 0
    if not 0 < held < count:
        raise SkellyError(
            f"val_fraction must be between 0 and 1 and leave some of the {count} samples on each "
            f"side, not {fraction!r}."
        )
    # NumPy promises never to change this generator's stream, so a split outlives upgrades.
    order = torch.from_numpy(np.random.RandomState(0).permutation(count))
    return order[held:].sort().values, order[:held].sort().values
