"""Tensors of which each rank holds a part: `DTensor`, and the `ShardedTensor` of FSDP1.

Their modules are slow to load, and a script that has such a tensor has loaded them.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch

# Where a part begins in the whole tensor.
Offset = tuple[int, ...]


def has_base(value: Any, name: str, package: str = "torch.distributed.") -> bool:
    """Say whether a value is an instance of a package's class, wherever this version keeps that."""
    return any(c.__name__ == name and c.__module__.startswith(package) for c in type(value).__mro__)


def is_dtensor(value: Any) -> bool:
    """Say whether a value is a `DTensor`."""
    return _is_subclassed(value) and has_base(value, "DTensor")


def is_sharded(value: Any) -> bool:
    """Say whether a value is a tensor of either kind."""
    return _is_subclassed(value) and (is_dtensor(value) or has_base(value, "ShardedTensor"))


def _is_subclassed(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and type(value) not in (torch.Tensor, torch.nn.Parameter)


def is_dense(value: Any) -> bool:
    """Say whether a value is an ordinary tensor, whose storage holds its values as they are."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
        return False
    is_special = value.is_quantized or value.is_nested or value.is_meta
    return not (is_special or value.is_conj() or value.is_neg()) and value.numel() > 0


def is_partial(value: Any) -> bool:
    """Say whether a value is a `DTensor` whose ranks hold terms that are yet to be reduced."""
    return is_dtensor(value) and any(placement.is_partial() for placement in value.placements)


def form_of(tensor: Any) -> tuple[tuple[int, ...], torch.dtype]:
    """Return the whole tensor's shape and type."""
    if is_sharded(tensor) and not is_dtensor(tensor):
        described = tensor.metadata()
        return tuple(described.size), described.tensor_properties.dtype
    return tuple(tensor.shape), tensor.dtype


def spread_of(tensor: Any) -> int:
    """Return over how many ranks a tensor knows itself to be laid out."""
    if is_dtensor(tensor):
        return int(tensor.device_mesh.size())
    return len(tensor.metadata().shards_metadata) if is_sharded(tensor) else 1


def parts_of(tensor: Any) -> dict[Offset, torch.Tensor]:
    """Return the parts of any tensor that this rank holds. They share its memory."""
    if is_dtensor(tensor):
        from torch.distributed.checkpoint.default_planner import create_default_local_save_plan
        from torch.distributed.checkpoint.utils import find_state_dict_object

        alone = {"": tensor}
        items: Any = create_default_local_save_plan(alone, True).items
        parts = {tuple(i.index.offset): find_state_dict_object(alone, i.index) for i in items}
    elif is_sharded(tensor):
        parts = {tuple(s.metadata.shard_offsets): s.tensor for s in tensor.local_shards()}
    else:
        parts = {(0,) * tensor.dim(): tensor}
    return {offset: part.detach() for offset, part in parts.items() if part.numel()}


def window(tensor: torch.Tensor, offset: Sequence[int], shape: Sequence[int]) -> torch.Tensor:
    """Return a view of a part of a tensor, or raise if that lies outside it."""
    for axis, (start, length) in enumerate(zip(offset, shape, strict=True)):
        tensor = tensor.narrow(axis, start, length)
    return tensor


def laid_out_as(model: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    """Return an empty `DTensor` that is split as `model` is, along the axes that both have."""
    if shape == tuple(model.shape):
        return torch.empty_like(model, dtype=dtype, requires_grad=False)
    library = sys.modules.get("torch.distributed.tensor")
    if not hasattr(library, "empty"):  # Until torch 2.5.
        library = sys.modules["torch.distributed._tensor"]
    assert library is not None

    def is_shared(axis: int) -> bool:
        return bool(len(shape) == model.dim() and shape[axis] == model.shape[axis])

    placements = [
        library.Replicate() if each.is_shard() and not is_shared(each.dim) else each
        for each in model.placements
    ]
    return library.empty(shape, dtype=dtype, device_mesh=model.device_mesh, placements=placements)
