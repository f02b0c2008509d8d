"""The state of `FullyShardedDataParallel`, in the form that an unsharded model would give.

Taking it and loading it are collective, so every rank must get here, for the same objects.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from skelly.tracking.checkpoints.state import optimizers, shards, trees

_WRAPPER = "FullyShardedDataParallel"
_CHECKPOINTED = "_checkpoint_wrapped_module"
_ADDED_LEVELS = ("_fsdp_wrapped_module", _CHECKPOINTED, "_orig_mod")


def is_loaded() -> bool:
    """Say whether this process could hold such state."""
    return "torch.distributed.fsdp" in sys.modules


def is_model(value: Any) -> bool:
    """Say whether a value is a model that is wrapped, as a whole or in parts."""
    if not (is_loaded() and isinstance(value, torch.nn.Module)):
        return False
    wrappers = [module for module in value.modules() if shards.has_base(module, _WRAPPER)]
    if not wrappers:
        return False
    # A module from inside a wrapper has slices that only the wrapper can put together.
    covered = {id(parameter) for wrapper in wrappers for parameter in wrapper.parameters()}
    return all(id(each) in covered for each in value.parameters() if is_flattened(each))


def is_flattened(parameter: Any) -> bool:
    """Say whether a parameter is a rank's slice of one or several, with no shape of its own."""
    return hasattr(parameter, "_is_flat_param") or getattr(parameter, "_fsdp_flattened", False)


def is_optimizer(value: Any) -> bool:
    """Say whether a value is the optimizer of such a model."""
    if not (is_loaded() and isinstance(value, torch.optim.Optimizer)):
        return False
    return any(map(is_flattened, optimizers.parameters_of(value)))


def is_local_state_dict(value: Any) -> bool:
    """Say whether a value is such an optimizer's own `state_dict()`, which has one rank's slices.

    Its tensors look ordinary. Only the optimizer that still holds them can tell.
    """
    if not (is_loaded() and optimizers.is_state_dict(value)):
        return False
    tensors = [leaf for _, leaf in trees.leaves(value["state"]) if shards.is_dense(leaf)]
    if not tensors or any(tensor.dim() > 1 for tensor in tensors):  # Spares most the search.
        return False
    held = set(map(id, tensors))
    live = (each for each in gc.get_objects() if issubclass(type(each), torch.optim.Optimizer))
    return any(
        id(leaf) in held
        for optimizer in filter(is_optimizer, live)
        for _, leaf in trees.leaves(list(optimizer.state.values()))
    )


def model_of(optimizer: Any, candidates: Iterable[Any]) -> Any:
    """Return the first wrapped model that has all of an optimizer's parameters, or None."""
    wanted = set(map(id, optimizers.parameters_of(optimizer)))
    models = filter(is_model, candidates)
    return next((model for model in models if wanted <= set(map(id, model.parameters()))), None)


def model_state(model: Any) -> dict[str, Any]:
    """Return the model's state dict, with each parameter a sharded tensor of its first shape."""
    from torch.distributed.checkpoint.state_dict import get_model_state_dict

    return get_model_state_dict(model)


def load_model(model: Any, saved: Mapping[str, Any]) -> None:
    """Undo `model_state`."""
    from torch.distributed.checkpoint.state_dict import set_model_state_dict

    set_model_state_dict(model, dict(saved))


def optimizer_state(model: Any, optimizer: Any) -> dict[str, Any]:
    """Return the optimizer's state dict, numbered as that of the unsharded model's would be."""
    with _not_stepping(optimizer):
        named = named_state(model, optimizer)
    numbers = {name: number for number, name in enumerate(optimizers.keys_of(named))}
    return _rekeyed(named, numbers)


def named_state(model: Any, optimizer: Any) -> dict[str, Any]:
    """Return the state dict by parameters' names. A fresh optimizer is first given a state."""
    from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

    named: Any = get_optimizer_state_dict(model, optimizer)
    if any(hasattr(p, "_is_flat_param") for p in optimizers.parameters_of(optimizer)):
        # The names come wrapper by wrapper, and an unsharded model lists them module by module.
        order: dict[str, int] = {}
        for position, (name, _) in enumerate(model.named_modules()):
            parts = (part for part in name.split(".") if part not in _ADDED_LEVELS)
            order.setdefault(".".join(parts), position)
        for group in named["param_groups"]:
            group["params"] = sorted(group["params"], key=lambda n: order[n.rpartition(".")[0]])
    return dict(named)


def named_as(named: Mapping[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    """Give a saved state dict the names of `named_state`, unless it has names already."""
    keys, names = optimizers.keys_of(saved), optimizers.keys_of(named)
    if len(keys) != len(names):
        raise ValueError(f"it has {len(keys)} parameters, and the optimizer {len(names)}")
    is_named = all(isinstance(key, str) for key in keys)
    if is_named and (unknown := sorted(set(keys) - set(names))):
        raise ValueError(f"the optimizer has no parameter {unknown[0]!r}")
    return _rekeyed(saved, dict(zip(keys, keys if is_named else names, strict=True)))


def load_optimizer(model: Any, optimizer: Any, named: dict[str, Any]) -> None:
    """Load a state dict that goes by parameters' names."""
    from torch.distributed.checkpoint.state_dict import StateDictOptions, set_optimizer_state_dict

    flat_names = (n for p in optimizers.parameters_of(optimizer) for n in getattr(p, "_fqns", ()))
    if any(_CHECKPOINTED in name for name in flat_names):  # torch would look for them by these.
        from torch.distributed.fsdp import FullyShardedDataParallel

        own = FullyShardedDataParallel.optim_state_dict_to_load(model, optimizer, named)
        optimizer.load_state_dict(own)
        return
    # Not strict, since a parameter that never had a gradient has no state.
    set_optimizer_state_dict(model, optimizer, named, options=StateDictOptions(strict=False))


def _rekeyed(saved: Mapping[str, Any], new: Mapping[Any, Any]) -> dict[str, Any]:
    keys = [key for key in optimizers.keys_of(saved) if key in saved["state"]]
    groups = [g | {"params": [new[key] for key in g["params"]]} for g in saved["param_groups"]]
    return {"state": {new[key]: saved["state"][key] for key in keys}, "param_groups": groups}


@contextlib.contextmanager
def _not_stepping(optimizer: Any) -> Iterator[None]:
    """torch would step a fresh optimizer to give it a state, and so change Adam's first update."""
    own = vars(optimizer).get("step")  # A scheduler sets one.
    optimizer.step = lambda closure=None: None
    try:
        yield
    finally:
        del optimizer.step
        if own is not None:
            optimizer.step = own
