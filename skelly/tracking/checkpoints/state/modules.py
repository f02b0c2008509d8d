"""A model's state dict, without the levels that DataParallel, DDP and compile add to its keys."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import torch

_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


def state_of(model: torch.nn.Module) -> dict[str, Any]:
    """Return what the model inside its wrappers would."""
    return _renamed(model.state_dict(), unwrapper(model))


def parameter_names(model: torch.nn.Module) -> list[str]:
    """List the keys of `state_of` that are parameters, and not buffers."""
    unwrap = unwrapper(model)
    return [unwrap(name) for name, _ in model.named_parameters(remove_duplicate=False)]


def load(model: torch.nn.Module, saved: Mapping[str, Any]) -> None:
    """Undo `state_of`, however this model is wrapped."""
    unwrap, own = unwrapper(model), model.state_dict()
    wrapped = {unwrap(key): key for key in [*getattr(own, "_metadata", ()), *own]}
    model.load_state_dict(_renamed(saved, lambda key: wrapped.get(key, key)))


def unwrapper(model: torch.nn.Module) -> Callable[[str], str]:
    """Return a function that takes the wrappers' levels out of one of this model's keys."""
    added = set()
    for name, module in model.named_modules(remove_duplicate=False):
        parts = tuple(name.split(".")) if name else ()
        if isinstance(module, _PARALLEL):
            added.add((*parts, "module"))
        if parts[-1:] == ("_orig_mod",):
            added.add(parts)

    def unwrap(key: str) -> str:
        parts = tuple(key.split("."))
        return ".".join(part for i, part in enumerate(parts) if parts[: i + 1] not in added)

    return unwrap if added else lambda key: key


def _renamed(state_dict: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    renamed: Any = OrderedDict((rename(key), value) for key, value in state_dict.items())
    if metadata := getattr(state_dict, "_metadata", None):
        renamed._metadata = OrderedDict((rename(key), value) for key, value in metadata.items())
    return dict(renamed) if metadata is None else renamed
