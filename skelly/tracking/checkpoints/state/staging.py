"""Copying a checkpoint's values to the host, where training can no longer change them."""

from __future__ import annotations

import copy
import ctypes
from typing import Any

import torch

from skelly.tracking.checkpoints.state import shards, trees


class Stage:
    """The memory for one copy. It is kept between saves, since new memory is slower to fill."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[int, bool], list[torch.Tensor]] = {}

    def copy(self, tree: Any) -> Any:
        """Return a deep copy, which holds until the next. Tensors that shared memory still do."""
        spare, self._buffers = self._buffers, {}
        tensors = {id(t): t for _, t in trees.leaves(tree) if isinstance(t, torch.Tensor)}
        dense = {key: tensor for key, tensor in tensors.items() if _has_plain_storage(tensor)}
        sources = {_storage_key(tensor): tensor for tensor in dense.values()}
        buffers = {key: self._reused(spare, tensor) for key, tensor in sources.items()}
        spare.clear()  # Before more is asked for.
        staged = {key: self._filled(buffers[key], tensor) for key, tensor in sources.items()}
        for device in {tensor.device for tensor in sources.values() if tensor.is_cuda}:
            torch.cuda.current_stream(device).synchronize()
        copies = {
            key: _viewing(staged[_storage_key(tensor)], tensor) if key in dense else _whole(tensor)
            for key, tensor in tensors.items()
        }
        return copy.deepcopy(tree, copies)

    @staticmethod
    def _reused(spare: dict[Any, list[torch.Tensor]], tensor: torch.Tensor) -> torch.Tensor | None:
        alike = spare.get((tensor.untyped_storage().nbytes(), tensor.is_cuda))
        return alike.pop() if alike else None

    def _filled(self, buffer: torch.Tensor | None, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if buffer is None:
            buffer = _allocated(storage.nbytes(), is_pinned=tensor.is_cuda)
        self._buffers.setdefault((storage.nbytes(), tensor.is_cuda), []).append(buffer)
        if tensor.is_cpu:  # torch's copy would wait for its threads, which a busy machine stalls.
            ctypes.memmove(buffer.data_ptr(), storage.data_ptr(), storage.nbytes())
            return buffer
        source = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
        return buffer.copy_(source, non_blocking=True)


def _has_plain_storage(tensor: torch.Tensor) -> bool:
    return shards.is_dense(tensor) and (tensor.is_cpu or tensor.is_cuda)


def _storage_key(tensor: torch.Tensor) -> tuple[Any, ...]:
    storage = tensor.untyped_storage()
    return tensor.device, storage.data_ptr(), storage.nbytes()


@torch.inference_mode(False)  # Or a later save outside that mode could not fill it.
def _allocated(size: int, *, is_pinned: bool) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=is_pinned)


def _viewing(buffer: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    view.set_(buffer.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(view, tensor.requires_grad)
    return view.requires_grad_(tensor.requires_grad)


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_meta else tensor.detach().to("cpu", copy=True)
