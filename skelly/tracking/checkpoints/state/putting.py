"""Putting a checkpoint's values into a script's objects, however either was split among ranks."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import torch

from skelly.errors import SkellyError
from skelly.tracking.checkpoints.state import fsdp1, modules, optimizers, shards, trees
from skelly.tracking.checkpoints.state.taking import Taken, has_state
from skelly.tracking.checkpoints.state.trees import Place


@dataclasses.dataclass(frozen=True)
class Unread:
    """A tensor that is still in a sharded checkpoint's files."""

    key: str
    shape: tuple[int, ...]
    dtype: torch.dtype


class Fitting:
    """Chooses the tensor into which each saved one is read, so that a rank reads only its parts.

    Attributes:
        values: What was saved, for `put`, once the `reads` are done.
        reads: Each saved tensor, or `Unread`, with the one that it is to fill.
    """

    def __init__(self, saved: Mapping[str, Any], path: Path, taken: Taken | None = None) -> None:
        """Collective, if `taken` has FSDP1 objects."""
        self.reads: list[tuple[Any, Any]] = []
        self._saved = dict(saved)
        self._live: dict[Place, Any] = {}
        self._parameters: dict[Place, Any] = {}
        self._layouts: dict[tuple[int, ...], list[Any]] = {}
        if taken is not None:
            self._study(taken, path)
        self.values: dict[str, Any] = {}
        for key, value in self._saved.items():
            with explaining(key, path):
                self.values[key] = trees.mapped(value, self._fit, (key,))

    def _study(self, taken: Taken, path: Path) -> None:
        live = taken.values
        for place, value in taken.collective.items():
            if fsdp1.is_model(value):
                trees.replaced(live, place, fsdp1.model_state(value))
            else:
                trees.replaced(live, place, fsdp1.named_state(taken.model_of(value), value))
        for place, value in trees.leaves(dict(taken.state)):
            saved = trees.at(self._saved, place)
            if isinstance(value, torch.optim.Optimizer) and optimizers.is_state_dict(saved):
                with explaining(place[0], path):
                    self._study_optimizer(place, value, saved, trees.at(live, place))
        self._live = {at: leaf for at, leaf in trees.leaves(live) if shards.is_sharded(leaf)}
        for tensor in filter(shards.is_dtensor, self._live.values()):
            self._layouts.setdefault(tuple(tensor.shape), []).append(tensor)

    def _study_optimizer(self, place: Place, optimizer: Any, saved: Any, live: Any) -> None:
        if fsdp1.is_optimizer(optimizer):
            trees.replaced(self._saved, place, fsdp1.named_as(live, saved))
        elif (zero := optimizers.zero_in(optimizer)) is not None:
            trees.replaced(self._saved, place, optimizers.narrowed_to(zero, saved))
        elif hasattr(optimizer, "param_groups"):
            keys, parameters = optimizers.keys_of(saved), optimizers.parameters_of(optimizer)
            for key, parameter in zip(keys, parameters, strict=False):
                self._parameters[(*place, "state", key)] = parameter

    def _fit(self, place: Place, saved: Any) -> Any:
        if not (isinstance(saved, Unread) or shards.is_dense(saved)):
            return saved
        shape, target = tuple(saved.shape), self._live.get(place)
        if target is not None and shards.form_of(target)[0] != shape:
            raise ValueError(
                f"{trees.name_of(place)} has the shape {shape}, not {shards.form_of(target)[0]}"
            )
        if target is None and shape and (model := self._model_for(place, shape)) is not None:
            target = shards.laid_out_as(model, shape, saved.dtype)
        if target is None and isinstance(saved, Unread):
            target = torch.empty(shape, dtype=saved.dtype, device="cpu")
        if target is None:
            return saved
        self.reads.append((saved, target))
        return target

    def _model_for(self, place: Place, shape: tuple[int, ...]) -> Any:
        """A fresh optimizer has no state to fill, which must be split as its parameter is."""
        for length in range(len(place) - 1, 2, -1):
            if (parameter := self._parameters.get(place[:length])) is not None:
                return parameter if shards.is_dtensor(parameter) else None
        # Of a state dict that the script took, only the shapes tell.
        alike = self._layouts.get(shape, []) if trees.is_optimizers(self._saved, place) else []
        layouts = {(tensor.device_mesh, tensor.placements) for tensor in alike}
        return alike[0] if len(layouts) == 1 else None


def put(
    state: MutableMapping[str, Any], values: Mapping[str, Any], path: Path, taken: Taken | None
) -> None:
    """Load values into the objects in `state`, and replace its plain ones."""
    for key, target in state.items():
        with explaining(key, path):
            state[key] = _restored(target, values[key], taken)


@contextlib.contextmanager
def explaining(key: str, path: Path) -> Iterator[None]:
    """Report an object's complaint as a checkpoint that does not fit."""
    try:
        yield
    except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise SkellyError(
            f"{key!r} in {path} does not fit this run's: {error}", kind="changed"
        ) from None


def _restored(target: Any, saved: Any, taken: Taken | None) -> Any:
    """Load in place wherever the script may hold another reference to `target`."""
    if target is saved:
        return target
    if fsdp1.is_model(target):
        fsdp1.load_model(target, saved)
    elif taken is not None and fsdp1.is_optimizer(target):
        fsdp1.load_optimizer(taken.model_of(target), target, saved)
    elif isinstance(target, torch.nn.Module):
        modules.load(target, saved)
    elif has_state(target):
        target.load_state_dict(saved)
    elif isinstance(target, torch.Generator):
        target.set_state(saved)
    elif isinstance(target, torch.Tensor) and target.shape == getattr(saved, "shape", None):
        with torch.no_grad():
            target.copy_(saved)
    elif isinstance(target, dict) and isinstance(saved, dict):
        loaded = {key: _restored(target.get(key), value, taken) for key, value in saved.items()}
        target.clear()
        target.update(loaded)
    elif trees.is_sequence(target) and type(saved) is type(target):
        items = [_restored(old, new, taken) for old, new in zip(target, saved, strict=False)]
        items += saved[len(target) :]
        if type(target) is tuple:
            return tuple(items)
        target[:] = items
    else:
        return saved
    return target
