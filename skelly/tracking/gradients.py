"""`watch_gradients`: each layer's weights and gradients, as the optimizer is about to use them.

The hooks are on torch's optimizers and not on the model. So the gradients are accumulated, averaged
over ranks and unscaled, no other pass counts, and the model can be copied, pickled and compiled.
"""

from __future__ import annotations

import itertools
import math
import numbers
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from skelly.base.messages import warn
from skelly.base.metric_names import NORM_PREFIXES
from skelly.base.text import brief
from skelly.base.values import Value
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.tracking import current
from skelly.tracking.checkpoints.state.modules import unwrapper
from skelly.tracking.recorder import Recorder
from skelly.tracking.rows import Rider, RowWriter, is_capturing

_BINS = 64
_CHUNK = 2**22  # Elements at a time, so that a large embedding needs little further memory.
_SHARD = " (shard)"
_ADDED_BY_WRAPPERS = ("_fsdp_wrapped_module.", "_checkpoint_wrapped_module.")


def watch(
    model: Any,
    every: int,
    parts: Collection[str] = tuple(NORM_PREFIXES),
    recorder: Recorder | None = None,
) -> None:
    """Check the arguments of `watch_gradients`, and begin.

    Args:
        parts: Which of "weights" and "gradients" to measure.
        recorder: Where they go, if not to the current trial.
    """
    is_several = isinstance(model, Mapping | torch.nn.ModuleDict)
    models = {f"{name}.": each for name, each in model.items()} if is_several else {"": model}
    for each in models.values() or [model]:
        if not isinstance(each, torch.nn.Module):
            raise SkellyError(
                f"watch_gradients takes a torch.nn.Module or a dict of them, not {brief(each)}."
            )
    if not isinstance(every, numbers.Integral) or isinstance(every, bool) or every < 1:
        raise SkellyError(f"every must be a whole number, 1 or more, not {brief(every)}.")
    if isinstance(target := recorder or current.target(), Recorder):
        if not isinstance(watcher := target.watcher, Watcher):
            target.watcher = watcher = Watcher(target.rows)
        for prefix, each in models.items():
            watcher.add(prefix, each, int(every), parts)


def unwatch(models: Collection[Any] | None, recorder: Recorder) -> None:
    """Stop watching some models, or with None all of them."""
    if isinstance(watcher := recorder.watcher, Watcher) and not watcher.remove(models):
        watcher.stop()
        recorder.watcher = None


class _Watched(NamedTuple):
    model: weakref.ref[torch.nn.Module]  # A loop over folds must be able to free its models.
    every: int
    parts: Collection[str]


class Watcher:
    """Measures some models for one journal."""

    def __init__(self, rows: RowWriter) -> None:
        self._rows = rows
        self._watched: dict[str, _Watched] = {}
        self._steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._stepping: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._has_measured = False
        self._hooks = [
            register_optimizer_step_pre_hook(torch.compiler.disable(self._before_step)),
            register_optimizer_step_post_hook(torch.compiler.disable(self._after_step)),
        ]

    def add(self, prefix: str, model: torch.nn.Module, every: int, parts: Collection[str]) -> None:
        """Watch a model. One whose name is taken gets `model2.`, and so on."""
        model = _inside_wrappers(model)
        with self._lock:
            others = {p: w for p, w in self._watched.items() if w.model() is not model}
            if not prefix:
                prefix = next((p for p in self._watched if p not in others), "")
            spare = (f"{prefix[:-1] or 'model'}{number}." for number in itertools.count(2))
            prefix = next(p for p in itertools.chain([prefix], spare) if p not in others)
            self._watched = others | {prefix: _Watched(weakref.ref(model), every, parts)}

    def remove(self, models: Collection[Any] | None) -> bool:
        """Let go of some models, or all, and say whether any are left."""
        with self._lock:
            gone = [_inside_wrappers(model) for model in models or ()]
            kept = {p: w for p, w in self._watched.items() if w.model() not in gone}
            self._watched = {} if models is None else kept
            return bool(self._watched)

    def stop(self) -> None:
        """Remove the hooks."""
        for hook in self._hooks:
            hook.remove()

    def finish(self) -> None:
        """Stop, and say why if the trial got nothing."""
        self.stop()
        if not self._has_measured:
            warn(
                "watch_gradients logged nothing, as no torch.optim optimizer took a step on the "
                "model's own parameters in this process. Log skelly.Histogram(p.grad) instead."
            )
        elif not self._rows.has_carried_riders:
            warn(
                "watch_gradients logged nothing: what it measures joins the next row, and the "
                "script logged none. Call skelly.metric in the training loop."
            )

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        if optimizer in self._stepping:  # A subclass calls its parent's `step`.
            return None
        self._stepping.add(optimizer)
        step = self._steps.get(optimizer, 0)
        self._steps[optimizer] = step + 1
        due = {prefix: each for prefix, each in self._watched.items() if step % each.every == 0}
        if not due:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            self._measure(optimizer, due)
            return None

        def measuring(*given: Any, **named: Any) -> Any:
            """With a closure, as in Lightning, the backward pass comes inside the step."""
            loss = closure(*given, **named)
            self._measure(optimizer, due)
            due.clear()  # L-BFGS calls it again, for other weights.
            return loss

        if len(args) > 1:
            return (args[0], measuring, *args[2:]), kwargs
        return args, kwargs | {"closure": measuring}

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._stepping.discard(optimizer)

    def _measure(self, optimizer: Any, due: Mapping[str, _Watched]) -> None:
        stepped = {id(each) for group in optimizer.param_groups for each in group["params"]}
        layers = {
            prefix + name: (parameter, watched.parts)
            for prefix, watched in due.items()
            if (model := watched.model()) is not None
            for name, parameter in _layers(model)
            if id(parameter) in stepped and parameter.requires_grad
        }
        if not layers or any(map(is_capturing, {each.device for each, _ in layers.values()})):
            return
        self._has_measured = True
        try:
            with torch.no_grad():
                rider = _rider(layers, optimizer)
        except RuntimeError as error:  # Out of memory, or an operation that the device lacks.
            warn(f"watch_gradients skips a step, and training goes on: {error}", key="gradients")
        else:
            self._rows.add_rider(id(optimizer), rider)


def _inside_wrappers(model: Any) -> torch.nn.Module:
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    inner = model.module if isinstance(model, parallel) else model._modules.get("_orig_mod")
    found: torch.nn.Module = model if inner is None else _inside_wrappers(inner)
    return found


def _layers(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Parameter]]:
    unwrap = unwrapper(model)
    for name, parameter in model.named_parameters():
        if not torch.nn.parameter.is_lazy(parameter):
            name = unwrap(name)
            for level in _ADDED_BY_WRAPPERS:
                name = name.replace(level, "")
            yield name + _SHARD * _is_shard(parameter), parameter


def _is_shard(parameter: Any) -> bool:
    """Gathering the rest would hang a script that watches on one rank only."""
    if hasattr(parameter, "placements"):
        pairs = zip(parameter.device_mesh.shape, parameter.placements, strict=True)
        return any(size > 1 and not placement.is_replicate() for size, placement in pairs)
    is_flat = getattr(parameter, "_fsdp_flattened", False) or hasattr(parameter, "_is_flat_param")
    return bool(is_flat and torch.distributed.get_world_size() > 1)


def _rider(layers: Mapping[str, Any], optimizer: Any) -> Rider:
    # A fused optimizer is given scaled gradients, and itself skips a step that overflowed.
    scale, overflow = (getattr(optimizer, name, None) for name in ("grad_scale", "found_inf"))
    names: dict[str, list[tuple[str, str]]] = {}
    summaries: dict[str, list[torch.Tensor]] = {}
    for layer, (parameter, parts) in layers.items():
        if layer.endswith(_SHARD):
            warn(
                "The model is sharded, so watch_gradients sees only rank 0's part of each layer. "
                f"Their names end in {_SHARD.strip()!r}."
            )
        for what, tensor, divisor in [
            ("weights", parameter, None),
            ("gradients", parameter.grad, scale),
        ]:
            if what in parts and tensor is not None and (flat := _elements(tensor)).numel():
                names.setdefault(str(flat.device), []).append((what, layer))
                summaries.setdefault(str(flat.device), []).append(_summary(flat, divisor))
    tensors = {device: torch.stack(each) for device, each in summaries.items()}
    if isinstance(overflow, torch.Tensor):
        tensors["overflow"] = overflow.clone()
    return Rider(tensors, _reader(names))


def _elements(tensor: Any) -> Any:
    """A sparse gradient gives the elements that it holds."""
    tensor = (tensor.to_local() if hasattr(tensor, "to_local") else tensor).detach()
    if tensor.layout != torch.strided:
        tensor = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    return (tensor.abs() if tensor.is_complex() else tensor).reshape(-1)


def _summary(flat: torch.Tensor, divisor: Any) -> torch.Tensor:
    """Return the norm, the two ends, the counts, then those of NaN, infinity and minus infinity.

    `histc`, `bincount` and a mask's indexing would each wait for the device.
    """
    device = flat.device
    wide = torch.float32 if device.type == "mps" else torch.float64

    def chunks() -> Iterator[torch.Tensor]:
        for chunk in flat.split(_CHUNK):
            yield chunk.type(wide) if divisor is None else chunk.type(wide) / divisor.to(device)

    parts = [
        (
            torch.linalg.vector_norm(chunk),
            chunk.nan_to_num(math.inf, math.inf, math.inf).min(),
            chunk.nan_to_num(-math.inf, -math.inf, -math.inf).max(),
        )
        for chunk in chunks()
    ]
    norms, lows, highs = map(torch.stack, zip(*parts, strict=True))
    low, high = lows.min(), highs.max()
    margin = torch.where(low == high, (low.abs() * 1e-6).clamp(min=0.5), 0)
    low, high = low - margin, high + margin
    inner_edges = torch.arange(1, _BINS, dtype=wide, device=device) * ((high - low) / _BINS) + low
    counts = torch.zeros(_BINS + 3, dtype=torch.int64, device=device)
    for chunk in chunks():
        places = torch.bucketize(chunk, inner_edges, right=True)
        places.masked_fill_(chunk.isnan(), _BINS)
        places.masked_fill_(chunk == math.inf, _BINS + 1)
        places.masked_fill_(chunk == -math.inf, _BINS + 2)
        counts.scatter_add_(0, places, counts.new_ones(1).expand(len(places)))
    return torch.cat([torch.stack([torch.linalg.vector_norm(norms), low, high]), counts.type(wide)])


def _reader(
    names: Mapping[str, list[tuple[str, str]]],
) -> Callable[[Mapping[str, Any]], tuple[dict[str, Value], dict[str, list[media.Item]]]]:
    """It may run on any thread, so it holds nothing of the device's."""

    def read(arrived: Mapping[str, Any]) -> tuple[dict[str, Value], dict[str, list[media.Item]]]:
        norms: dict[str, Value] = {}
        histograms = {}
        is_skipped = "overflow" in arrived and arrived["overflow"].any().item()
        for device, measured in names.items():
            for (what, layer), summary in zip(measured, arrived[device].tolist(), strict=True):
                if what == "gradients" and is_skipped:
                    continue
                norm, low, high, *found = summary
                counts, apart = list(map(int, found[:_BINS])), map(int, found[_BINS:])
                bins = (counts, [low, high]) if any(counts) else ([], [])
                norms[NORM_PREFIXES[what] + layer] = norm
                histograms[f"{what}/{layer}"] = [media.histogram(*bins, *apart)]
        return norms, histograms

    return read
