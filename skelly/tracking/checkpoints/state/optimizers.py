"""Optimizers' state dicts, and each rank's share of a `ZeroRedundancyOptimizer`'s."""

from __future__ import annotations

import gc
import sys
from collections.abc import Mapping
from typing import Any

import torch

from skelly.tracking.checkpoints.state import shards, trees
from skelly.tracking.process import consolidations


def parameters_of(optimizer: Any) -> list[Any]:
    """List an optimizer's parameters in the order in which its state dict numbers them."""
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def keys_of(saved: Mapping[str, Any]) -> list[Any]:
    """List the numbers or names that a state dict has for those parameters."""
    return [key for group in saved["param_groups"] for key in group["params"]]


def is_state_dict(value: Any) -> bool:
    """Say whether a value has the form of an optimizer's state dict."""
    return trees.is_dict(value) and trees.is_dict(value.get("state")) and "param_groups" in value


def zero_in(value: Any) -> Any:
    """Return the ZeRO optimizer that a value is, or wraps as Accelerate's does; else None."""
    if not isinstance(value, torch.optim.Optimizer):
        return None
    candidates = (value, getattr(value, "optimizer", None))
    return next((c for c in candidates if shards.has_base(c, "ZeroRedundancyOptimizer")), None)


def is_inside_zero(value: Any) -> bool:
    """Say whether a value is the optimizer that ZeRO keeps for this rank, or its state dict.

    Both look ordinary. Only the ZeRO optimizer that holds them can tell.
    """
    library = sys.modules.get(consolidations.MODULE)
    if library is None or not (isinstance(value, torch.optim.Optimizer) or is_state_dict(value)):
        return False
    kind = library.ZeroRedundancyOptimizer
    found = gc.get_referrers(kind, *kind.__subclasses__())
    zeros = [each for each in found if issubclass(type(each), kind) and hasattr(each, "optim")]
    if not is_state_dict(value):
        return any(value is zero.optim for zero in zeros)
    held = {id(leaf) for _, leaf in trees.leaves(value["state"]) if isinstance(leaf, torch.Tensor)}
    return any(
        id(leaf) in held
        for zero in zeros
        if len(keys_of(value)) < len(parameters_of(zero))
        for _, leaf in trees.leaves(list(zero.optim.state.values()))
    )


def share_of(zero: Any) -> dict[str, Any]:
    """Return this rank's share of the state dict that an unsharded optimizer would have."""
    numbers = {id(parameter): i for i, parameter in enumerate(parameters_of(zero))}
    own = {numbers[id(p)]: state for p, state in zero.optim.state.items() if id(p) in numbers}
    groups = [
        group | {"params": [numbers[id(parameter)] for parameter in group["params"]]}
        for group in zero.param_groups
    ]
    return {"state": trees.Share(own), "param_groups": groups}


def narrowed_to(zero: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out of a whole state dict what other ranks keep."""
    own = set(map(id, parameters_of(zero.optim)))
    pairs = zip(keys_of(saved), parameters_of(zero), strict=False)
    state = {
        number: saved["state"][key]
        for number, (key, parameter) in enumerate(pairs)
        if id(parameter) in own and key in saved["state"]
    }
    numbers = iter(range(len(keys_of(saved))))
    groups = [g | {"params": [next(numbers) for _ in g["params"]]} for g in saved["param_groups"]]
    return {"state": state, "param_groups": groups}


def is_consolidated(zero: Any) -> bool:
    """Say whether the script has surely gathered all the state here since its last step."""
    gathered = zero._all_state_dicts
    if not gathered:
        return False
    if (is_unchanged := consolidations.is_unchanged(zero)) is not None:
        return is_unchanged
    # Its own entry may share memory with the live state, and so look current for ever.
    others = [
        s for r, each in enumerate(gathered) if r != zero.rank for s in each["state"].values()
    ]
    then, now = _steps(others), _steps(list(zero.optim.state.values()))
    return bool(then and now) and max(then) >= max(now)


def _steps(states: list[dict[str, Any]]) -> list[float]:
    return [float(state["step"]) for state in states if "step" in state]
