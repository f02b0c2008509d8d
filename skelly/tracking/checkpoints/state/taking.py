"""Turning a script's models and optimizers into plain values, or refusing what is only a part."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from skelly.errors import SkellyError
from skelly.tracking import ranks
from skelly.tracking.checkpoints.state import fsdp1, modules, optimizers, shards, trees
from skelly.tracking.checkpoints.state.trees import Place

_DEEPSPEED_KEYS = ("partition_count", "single_partition_of_fp32_groups", "fp32_flat_groups")
_ZEROS_SHARE = "it is one rank's share of a ZeroRedundancyOptimizer. Pass that optimizer itself."
_OWN_FORMAT = (
    "Have the library write its own checkpoint in a folder under skelly.trial_dir(), on every "
    "rank, then pass that folder to save_checkpoint."
)


class Incomplete(SkellyError):
    """State of which this rank has a part, with nothing to say where that lies in the whole."""

    kind = "unsupported"

    def __init__(self, place: Place, why: str) -> None:
        super().__init__(f"The checkpoint's {trees.name_of(place)!r} cannot be saved whole: {why}")


def has_state(value: Any) -> bool:
    """Say whether a value is an object that is saved as its `state_dict()`."""
    return callable(getattr(value, "state_dict", None)) and not isinstance(value, type)


class Taken:
    """A script's state as this rank sees it. Making one calls nothing collective, and never raises.

    A rank must know whether the others expect it before it may fail, so errors wait for `check`.

    Attributes:
        state: The script's own dict.
        values: The same, with each object's state dict in its place.
        is_sharded: Whether other ranks hold parts of it.
        is_only_zero: Whether those are all of ZeRO optimizers.
        collective: The objects whose state `gather` takes.
    """

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.state = state
        self.failure: Exception | None = None
        self.collective: dict[Place, Any] = {}
        self._zeros: dict[Place, Any] = {}
        self._is_split = False
        self._is_among_ranks = ranks.group() is not None
        self.values: dict[str, Any] = trees.mapped(dict(state), self._take)
        tensors = [(at, leaf) for at, leaf in trees.leaves(self.values) if shards.is_sharded(leaf)]
        self._is_split |= bool(tensors or self.collective)
        self.is_only_zero = bool(self._zeros) and not self._is_split
        self.is_sharded = self._is_split or bool(self._zeros)
        for refusal in self._refusals(tensors):
            self.failure = self.failure or refusal

    def _take(self, place: Place, value: Any) -> Any:
        if isinstance(value, torch.Generator):
            return value.get_state()
        if not has_state(value):
            return value
        try:
            return self._state_of(place, value)
        except Exception as error:  # noqa: BLE001 - `check` raises it
            self.failure = self.failure or error
            return None

    def _state_of(self, place: Place, value: Any) -> Any:
        if fsdp1.is_model(value) or fsdp1.is_optimizer(value):
            self.collective[place] = value
            return None
        if (zero := optimizers.zero_in(value)) is not None:
            self._zeros[place] = zero
            return optimizers.share_of(zero)
        is_model = isinstance(value, torch.nn.Module)
        parameters = []
        if is_model or isinstance(value, torch.optim.Optimizer):
            parameters = [*value.parameters()] if is_model else _parameters_of(value)
        self._is_split |= any(map(shards.is_sharded, parameters))
        if self._is_among_ranks:
            _refuse_local_object(place, value, parameters)
        return modules.state_of(value) if is_model else value.state_dict()

    def _refusals(self, sharded: list[tuple[Place, Any]]) -> Iterator[Incomplete]:
        for place, tensor in sharded:
            if shards.is_partial(tensor):
                yield Incomplete(place, "it is a partial DTensor. Save its full_tensor().")
        for place, value in self.collective.items():
            if fsdp1.is_optimizer(value) and self.model_of(value) is None:
                yield Incomplete(place, "it needs its FSDP model. Put that in the same dict.")
        if self._is_among_ranks:
            yield from _local_dicts(self.values, ())

    def model_of(self, optimizer: Any) -> Any:
        """Return the FSDP1 model of an optimizer in `collective`."""
        return fsdp1.model_of(optimizer, self.collective.values())

    def check(self) -> None:
        """Raise what went wrong."""
        if self.failure is not None:
            raise self.failure

    def use_consolidated(self) -> bool:
        """If the script has itself gathered all that is sharded here, take that, and say so."""
        if self.is_only_zero and all(map(optimizers.is_consolidated, self._zeros.values())):
            for place, zero in self._zeros.items():
                trees.replaced(self.values, place, zero.state_dict())
            self.is_sharded = False
        return not self.is_sharded

    def gather(self) -> None:
        """Fill in the state of the `collective` objects. Every rank must call this."""
        for place, value in self.collective.items():
            if fsdp1.is_model(value):
                state = fsdp1.model_state(value)
            else:
                state = fsdp1.optimizer_state(self.model_of(value), value)
            trees.replaced(self.values, place, state)

    def parameter_places(self) -> set[Place]:
        """Return where `values` has the parameters of models."""
        return {
            (*place, name)
            for place, value in trees.leaves(dict(self.state))
            if isinstance(value, torch.nn.Module)
            for name in modules.parameter_names(value)
        }


def _parameters_of(optimizer: Any) -> list[Any]:
    """Wrappers subclass `Optimizer` without having its attributes."""
    return optimizers.parameters_of(optimizer) if hasattr(optimizer, "param_groups") else []


def _refuse_local_object(place: Place, value: Any, parameters: list[Any]) -> None:
    if any(map(fsdp1.is_flattened, parameters)):
        raise Incomplete(place, "it lies inside an FSDP model. Save the outermost one.")
    if optimizers.is_inside_zero(value):
        raise Incomplete(place, _ZEROS_SHARE)
    # ZeRO-3 leaves a parameter empty, and Megatron marks those that it splits.
    if any(hasattr(p, "ds_id") or _is_split_by_megatron(p) for p in parameters) or any(
        shards.has_base(value, name, package)
        for package, name in (
            ("deepspeed.", "ZeROOptimizer"),
            ("deepspeed.", "PipelineModule"),
            ("deepspeed.", "PipelineEngine"),
            ("megatron.", "DistributedOptimizer"),
        )
    ):
        raise Incomplete(place, f"each rank holds a part of its own. {_OWN_FORMAT}")


def _is_split_by_megatron(parameter: Any) -> bool:
    """It marks them also where there is one part."""
    layout = sys.modules.get("megatron.core.parallel_state")
    is_marked = getattr(parameter, "tensor_model_parallel", False)
    return is_marked and (layout is None or layout.get_tensor_model_parallel_world_size() > 1)


def _local_dicts(tree: Any, place: Place) -> Iterator[Incomplete]:
    if trees.is_dict(tree) and "zero_stage" in tree and any(k in tree for k in _DEEPSPEED_KEYS):
        yield Incomplete(place, f"it is one rank's part of DeepSpeed's state. {_OWN_FORMAT}")
    elif fsdp1.is_local_state_dict(tree):
        yield Incomplete(
            place, "it is one rank's part of an FSDP optimizer. Pass the optimizer and its model."
        )
    elif optimizers.is_inside_zero(tree):
        yield Incomplete(place, _ZEROS_SHARE)
    elif trees.is_dict(tree) or trees.is_sequence(tree):
        for key, item in tree.items() if trees.is_dict(tree) else enumerate(tree):
            yield from _local_dicts(item, (*place, key))
