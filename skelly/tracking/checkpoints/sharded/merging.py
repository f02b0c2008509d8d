"""Making one checkpoint of what each rank holds, without trusting that their copies are equal."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
import hashlib
import io
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from skelly.tracking.checkpoints.state import shards, trees
from skelly.tracking.checkpoints.state.shards import Offset
from skelly.tracking.checkpoints.state.taking import Incomplete
from skelly.tracking.checkpoints.state.trees import Place

_DIFFERENT_WEIGHTS = (
    "ranks {} and {} hold different values for it, and nothing says how they fit together. Make "
    "it a DTensor, or give each rank's weights, or pipeline stage, a key of its own."
)


@dataclasses.dataclass
class TensorOutline:
    """A tensor without its data, as one rank tells rank 0 of it.

    Attributes:
        is_weight: Whether it is a parameter or an optimizer's state, which ranks must agree on.
        is_trusted: Whether its layout covers all ranks, and so says which of them hold the same.
        parts: The shape of each part that the rank holds, and its checksum unless it is trusted.
    """

    shape: tuple[int, ...]
    dtype: torch.dtype
    is_sharded: bool
    is_weight: bool
    is_trusted: bool
    parts: dict[Offset, tuple[tuple[int, ...], bytes]] = dataclasses.field(default_factory=dict)


class Holding(NamedTuple):
    """One rank's values, with a `TensorOutline` for each tensor, and its parts of those."""

    outlined: dict[str, Any]
    parts: dict[Place, dict[Offset, torch.Tensor]]

    @classmethod
    def of(cls, values: Mapping[str, Any], parameters: set[Place], ranks: int) -> Holding:
        """Split values, and copy nothing."""
        parts = {}

        def outline(place: Place, leaf: Any) -> Any:
            if not (shards.is_sharded(leaf) or shards.is_dense(leaf)):
                return leaf
            parts[place] = shards.parts_of(leaf)
            shape, dtype = shards.form_of(leaf)
            is_weight = place in parameters or bool(shape and trees.is_optimizers(values, place))
            is_trusted = shards.spread_of(leaf) == ranks
            return TensorOutline(shape, dtype, shards.is_sharded(leaf), is_weight, is_trusted)

        return cls(trees.mapped(values, outline), parts)

    def described(self) -> dict[str, Any]:
        """Fill in the outlines' parts, which reads those that other ranks may hold too."""
        for place, parts in self.parts.items():
            outline = trees.at(self.outlined, place)
            for offset, part in parts.items():
                checksum = b"" if outline.is_trusted else _checksum(part)
                outline.parts[offset] = tuple(part.shape), checksum
        return self.outlined

    def value_at(self, place: Place) -> Any:
        """Return a value that is not sharded, with its tensors."""

        def filled(inner: Place, leaf: Any) -> Any:
            is_tensor = isinstance(leaf, TensorOutline)
            return next(iter(self.parts[inner].values())).cpu().clone() if is_tensor else leaf

        return trees.mapped(trees.at(self.outlined, place), filled, place)


def _checksum(tensor: torch.Tensor) -> bytes:
    flat = tensor.cpu().contiguous()
    if not shards.is_dense(flat):  # A subclass may have no memory of its own.
        return hashlib.sha256(_saved(flat)).digest()
    return hashlib.sha256((ctypes.c_char * flat.nbytes).from_address(flat.data_ptr())).digest()


class Merger:
    """Joins all ranks' outlined values, or raises `Incomplete`.

    Attributes:
        whole: The values with None for each tensor. Where ranks differ, it has the first's.
        tensors: For each tensor's place, the outline of every rank that holds some of it.
        own: For each rank, the places at which it has other values than `whole`.
        absent: For each rank, the places in `whole` at which it has none.
    """

    def __init__(self, outlined: list[dict[str, Any]]) -> None:
        self.tensors: dict[Place, dict[int, TensorOutline]] = {}
        self.own: dict[int, list[Place]] = defaultdict(list)
        self.absent: dict[int, list[Place]] = defaultdict(list)
        self.whole: dict[str, Any] = self._merged((), dict(enumerate(outlined)))

    def _merged(self, place: Place, versions: dict[int, Any]) -> Any:
        first = next(iter(versions.values()))
        if all(map(trees.is_dict, versions.values())):
            return self._merged_dicts(place, versions)
        if trees.is_sequence(first) and all(
            type(each) is type(first) and len(each) == len(first) for each in versions.values()
        ):
            columns = ({rank: v[i] for rank, v in versions.items()} for i in range(len(first)))
            return type(first)(self._merged((*place, i), each) for i, each in enumerate(columns))
        if all(isinstance(each, TensorOutline) and each.is_sharded for each in versions.values()):
            self.tensors[place] = _checked_parts(place, versions)
            return None
        lowest = next(iter(versions))
        for rank, version in versions.items():
            if rank != lowest and not _is_same(first, version):
                for _, leaf in trees.leaves([first, version]):
                    if isinstance(leaf, TensorOutline) and (leaf.is_sharded or leaf.is_weight):
                        raise Incomplete(place, _DIFFERENT_WEIGHTS.format(lowest, rank))
                self.own[rank].append(place)
        if isinstance(first, TensorOutline):
            self.tensors[place] = {r: v for r, v in versions.items() if _is_same(first, v)}
            return None
        is_container = trees.is_dict(first) or trees.is_sequence(first)
        return self._merged(place, {lowest: first}) if is_container else first

    def _merged_dicts(self, place: Place, versions: dict[int, Any]) -> dict[Any, Any]:
        first = next(iter(versions.values()))
        is_shared_out = isinstance(first, trees.Share)
        keys = list(dict.fromkeys(key for each in versions.values() for key in each))
        whole = {} if is_shared_out else copy.copy(first)
        for key in sorted(keys) if is_shared_out else keys:
            holders = {rank: each[key] for rank, each in versions.items() if key in each}
            whole[key] = self._merged((*place, key), holders)
            if place and not is_shared_out:
                for rank in versions.keys() - holders.keys():
                    self.absent[rank].append((*place, key))
        return whole


def _checked_parts(place: Place, versions: dict[int, TensorOutline]) -> dict[int, TensorOutline]:
    lowest, first = next(iter(versions.items()))
    seen: dict[Offset, tuple[int, Any]] = {}
    for rank, outline in versions.items():
        if (outline.shape, outline.dtype) != (first.shape, first.dtype):
            raise Incomplete(place, _DIFFERENT_WEIGHTS.format(lowest, rank))
        for offset, part in outline.parts.items():
            other, theirs = seen.setdefault(offset, (rank, part))
            if theirs != part:
                raise Incomplete(place, _DIFFERENT_WEIGHTS.format(other, rank))
    held, needed = sum(math.prod(shape) for _, (shape, _) in seen.values()), math.prod(first.shape)
    if held != needed:
        raise Incomplete(
            place,
            f"the ranks gave {held:,} of its {needed:,} values. Every rank that holds a part of it "
            "must have it in its dict, under the same key.",
        )
    return versions


def _is_same(first: Any, second: Any) -> bool:
    if type(first) is not type(second) or trees.is_dict(first) or trees.is_sequence(first):
        return False  # Containers of one form never get here.
    if isinstance(first, TensorOutline):
        return bool(first == second)
    if isinstance(first, float | complex):
        return repr(first) == repr(second)  # NaN is the same as NaN.
    if isinstance(first, str | int | bytes | None):
        return bool(first == second)
    if isinstance(first, set) and first == second:
        return True
    return _saved(first) == _saved(second)


def _saved(value: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()
