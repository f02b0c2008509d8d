"""Hearing when a script gathers the state of a `ZeroRedundancyOptimizer` on one rank.

torch keeps what was gathered for ever, and some optimizers count no steps that would date it.
"""

from __future__ import annotations

import functools
from typing import Any

MODULE = "torch.distributed.optim.zero_redundancy_optimizer"
_MARK = "_skelly_consolidated_at"


def listen(module: Any) -> None:
    """From now on, note how an optimizer stands whenever its state has been gathered."""
    kind = module.ZeroRedundancyOptimizer
    consolidate = kind.consolidate_state_dict

    @functools.wraps(consolidate)
    def consolidate_then_note(zero: Any, *args: Any, **kwargs: Any) -> None:
        consolidate(zero, *args, **kwargs)
        if not hasattr(zero, _MARK):
            zero.register_step_post_hook(_outdate)
        setattr(zero, _MARK, _changes(zero))

    kind.consolidate_state_dict = consolidate_then_note


def is_unchanged(zero: Any) -> bool | None:
    """Say whether it stands as it did then. None if skelly cannot tell, or was not listening."""
    if not hasattr(zero, _MARK):
        return None
    if (then := getattr(zero, _MARK)) is None:
        return False
    # Its parameters may have been stepped from a hook of DDP's, or only swapped for an average.
    return then == _changes(zero) or None


def _outdate(zero: Any, *_: Any) -> None:
    setattr(zero, _MARK, None)


def _changes(zero: Any) -> int:
    return sum(each._version for group in zero.param_groups for each in group["params"])
