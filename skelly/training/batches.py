"""From whatever a loader yields to `(inputs, target)` on the device, whole or in chunks."""

from __future__ import annotations

import copy
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor

from skelly.base.text import brief
from skelly.errors import SkellyError

Pair = tuple[Any, Any]

_INPUT_KEYS = ("data", "input", "inputs", "image", "images", "img", "pixel_values", "x")
_TARGET_KEYS = ("label", "labels", "target", "targets", "y")
_FIX = "Give prepare_batch=, a function from a batch to (inputs, target)."


def collate_pil(samples: Iterable[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    """A DataLoader's `collate_fn` that stacks nothing: a list of images and a list of targets."""
    pairs = list(samples)
    return [image for image, _ in pairs], [target for _, target in pairs]


def length_of(loader: Any) -> int | None:
    """Return the number of batches, if the loader knows it."""
    try:
        return len(loader)
    except (TypeError, ValueError, NotImplementedError):
        return None  # DataLoader and DALI have `__len__` even when their source has no length.


def repeated(loader: Iterable[Any]) -> Iterator[Any]:
    """Go through the loader again and again, until a round gives nothing."""
    while True:
        empty = True
        for batch in loader:
            empty = False
            yield batch
        if empty:
            return


def prepare(
    batch: Any, device: torch.device | None, prepare_batch: Callable[[Any], Pair] | None
) -> Pair:
    """Return a batch as `(inputs, target)` on the device."""
    if prepare_batch is None:
        inputs, target = _unpack(batch, device)
    elif isinstance(pair := prepare_batch(batch), tuple | list) and len(pair) == 2:
        inputs, target = pair
    else:
        raise SkellyError(f"prepare_batch must return (inputs, target), not {_outline(pair)}.")
    return _moved(inputs, device), _moved(target, device)


def _unpack(batch: Any, device: torch.device | None) -> Pair:
    if isinstance(batch, (tuple, list)):
        if batch and isinstance(batch[0], dict) and _is_from_dali(batch):
            return _join_pipelines(batch, device)
        if len(batch) == 2:
            return batch[0], batch[1]
    elif isinstance(batch, Mapping):
        return _pick(batch)
    raise SkellyError(f"A batch is {_outline(batch)}, not (inputs, target) or a dict. {_FIX}")


def _is_from_dali(batch: tuple[Any, ...] | list[Any]) -> bool:
    """DALI yields a list with a dict for each pipeline."""
    return all(isinstance(part, dict) and part.keys() == batch[0].keys() for part in batch)


def _join_pipelines(batch: Iterable[Mapping[str, Any]], device: torch.device | None) -> Pair:
    columns = zip(*(_moved(_pick(part), device) for part in batch), strict=True)
    inputs, target = (parts[0] if len(parts) == 1 else torch.cat(parts) for parts in columns)
    if isinstance(target, Tensor) and not target.is_floating_point():
        # DALI's readers give classes as int32 of shape (N, 1), which torch's losses refuse.
        target = (target.squeeze(1) if target.ndim == 2 else target).long()
    return inputs, target


def _pick(batch: Mapping[Any, Any]) -> Pair:
    targets = [key for key in batch if str(key).lower() in _TARGET_KEYS]
    inputs = [key for key in batch if key not in targets]
    if len(inputs) > 1:
        inputs = [key for key in inputs if str(key).lower() in _INPUT_KEYS]
    if len(inputs) != 1 or len(targets) != 1:
        raise SkellyError(
            f"A batch has the keys {brief(list(batch))}, and it is not clear which is the input "
            f"and which the target. {_FIX}",
            kind="ambiguous",
        )
    return batch[inputs[0]], batch[targets[0]]


def _outline(value: Any) -> str:
    kind = f"a {type(value).__name__}"
    return f"{kind} of {len(value)}" if isinstance(value, tuple | list) else kind


def _moved(value: Any, device: torch.device | None) -> Any:
    if not isinstance(value, Tensor):
        return map_tensors(lambda tensor: _moved(tensor, device), value)
    if device is None or value.device == device:
        return value
    # A copy to the host that does not block could be read before it lands.
    return value.to(device, non_blocking=device.type == "cuda")


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `change` to a tensor, or to each one in nested tuples, lists and dicts."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        items = [map_tensors(change, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, Mapping):
        changed = {key: map_tensors(change, item) for key, item in value.items()}
        return changed if type(value) is dict else _like(value, changed)
    return value


def _like(original: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    """Keep a mapping's class, since some also give their items as attributes."""
    if not isinstance(original, MutableMapping):
        return items
    twin = copy.copy(original)
    for key, item in items.items():
        twin[key] = item
    return twin


def count_samples(inputs: Any, target: Any) -> int:
    """Return a batch's size: the length of the first tensor in the target, or else the inputs."""
    if isinstance(target, Tensor) and target.ndim:
        return target.shape[0]
    for tensor in itertools.chain(_tensors(target), _tensors(inputs)):
        if tensor.ndim:
            return tensor.shape[0]
    raise SkellyError(
        f"A batch of {_outline(inputs)} and {_outline(target)} has no tensor with a row for each "
        f"sample. {_FIX}"
    )


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def chunks(pair: Pair, samples: int, max_chunk: int) -> Iterator[tuple[Pair, int]]:
    """Cut a batch into the fewest chunks of at most `max_chunk`, and give each one's size."""
    for tensor in _tensors(pair):
        if tensor.shape[:1] != (samples,):
            raise SkellyError(
                f"max_chunk cuts along the first dimension, and a batch of {samples} samples "
                f"holds a tensor of shape {tuple(tensor.shape)}. Put samples first in every tensor."
            )
    # Near-equal chunks, since batch norm would get poor statistics from a small remainder.
    count = math.ceil(samples / max_chunk)
    edges = [math.ceil(samples * index / count) for index in range(count + 1)]
    for start, stop in itertools.pairwise(edges):
        yield map_tensors(operator.itemgetter(slice(start, stop)), pair), stop - start
