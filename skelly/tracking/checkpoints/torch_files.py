"""Writing a dict of models, optimizers and plain values with torch, and loading it back."""

from __future__ import annotations

import copy
import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import torch

from skelly.errors import SkellyError, suggest
from skelly.tracking import randomness
from skelly.tracking.checkpoints import as_built, optimizer_settings
from skelly.tracking.checkpoints.changes import Changes

OWN_KEY = "_skelly"

_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
_UNPICKLABLE = (pickle.PickleError, AttributeError, TypeError)


def write(state: Mapping[str, Any], iteration: int, path: Path) -> None:
    """Save `state`, and prove that a plain `torch.load` opens the file."""
    if OWN_KEY in state:
        raise SkellyError(f"The checkpoint key {OWN_KEY!r} is skelly's own. Use another key.")
    plain = {key: _stored(value) for key, value in state.items()}
    own = {
        "iteration": iteration,
        "random": randomness.capture(),
        "built": as_built.describe(state),
    }
    try:
        with open(path, "wb") as file:
            torch.save({**plain, OWN_KEY: own}, file)
    except _UNPICKLABLE as error:
        raise _blame(plain, error) from None
    except RuntimeError as error:
        # torch's zip writer reports a failed write as a RuntimeError of its own.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise _blame(plain, error) from None
    try:
        # On the meta device, no tensor's data is read back.
        torch.load(path, map_location="meta", weights_only=True)
    except pickle.UnpicklingError as error:
        raise _blame(plain, error) from None
    except (RuntimeError, NotImplementedError):  # Quantized and some sparse tensors.
        torch.load(path, map_location="cpu", weights_only=True)


def _blame(plain: Mapping[str, Any], failure: Exception) -> SkellyError:
    for key, value in plain.items():
        buffer = io.BytesIO()
        try:
            torch.save({key: value}, buffer)
            buffer.seek(0)
            torch.load(buffer, map_location="cpu", weights_only=True)
        except (*_UNPICKLABLE, RuntimeError) as error:
            culprit = re.search(r"GLOBAL (\S+)", str(error))
            return SkellyError(
                f"The checkpoint's {key!r} ({type(value).__name__}) would not open with a plain "
                f"torch.load{f', as it holds a {culprit[1]}' if culprit else ''}. Store tensors, "
                "numbers, text, lists and dicts: for example float(x), str(path) or vars(args)."
            )
    return SkellyError(f"Cannot save the checkpoint: {failure}", kind="unsupported")


def _has_state(value: Any) -> bool:
    return callable(getattr(value, "state_dict", None)) and not isinstance(value, type)


def _stored(value: Any) -> Any:
    if isinstance(value, torch.nn.Module):
        return _renamed(value.state_dict(), _unwrapper(value))
    if _has_state(value):
        return value.state_dict()
    if isinstance(value, torch.Generator):
        return value.get_state()
    if type(value) in (list, tuple):
        return type(value)(map(_stored, value))
    if type(value) in (dict, OrderedDict):
        stored = copy.copy(value)  # Keeps a state dict's `_metadata`.
        stored.update((key, _stored(item)) for key, item in value.items())
        return stored
    return value


def _unwrapper(model: torch.nn.Module) -> Callable[[str], str]:
    """Return what drops from a key the levels that DataParallel, DDP and compile added."""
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

    return unwrap


def _renamed(state_dict: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    renamed: Any = OrderedDict((rename(key), value) for key, value in state_dict.items())
    if metadata := getattr(state_dict, "_metadata", None):
        renamed._metadata = OrderedDict((rename(key), value) for key, value in metadata.items())
    return dict(renamed) if metadata is None else renamed


def load_into(
    state: MutableMapping[str, Any], path: Path, changes: Changes, *, with_generators: bool
) -> None:
    """Load a checkpoint into the objects in `state`, replace its plain values, restore chance."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError):
        saved = None
    if not isinstance(saved, Mapping):
        raise SkellyError(
            f"{path} is not a dict that a plain torch.load opens. To load it your own way, give "
            "restore_checkpoint a function that takes the path.",
            kind="bad_file",
        )
    for key in state:
        if key not in saved:
            known = [str(name) for name in saved if name != OWN_KEY]
            raise SkellyError(
                f"{path} has no {key!r} to restore. {suggest(str(key), known)}", kind="unknown_name"
            )
    optimizer_settings.amend(state, saved, saved.get(OWN_KEY, {}).get("built"), changes)
    for key, target in state.items():
        try:
            state[key] = _restored(target, saved[key])
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise SkellyError(
                f"{key!r} in {path} does not fit this run's: {error}", kind="changed"
            ) from None
    if OWN_KEY in saved and with_generators:
        randomness.restore(saved[OWN_KEY]["random"])


def _restored(target: Any, saved: Any) -> Any:
    """Load in place wherever the script may hold another reference to `target`."""
    if isinstance(target, torch.nn.Module):
        unwrap, own = _unwrapper(target), target.state_dict()
        wrapped = {unwrap(key): key for key in [*getattr(own, "_metadata", ()), *own]}
        target.load_state_dict(_renamed(saved, lambda key: wrapped.get(key, key)))
    elif _has_state(target):
        target.load_state_dict(saved)
    elif isinstance(target, torch.Generator):
        target.set_state(saved)
    elif isinstance(target, torch.Tensor) and target.shape == getattr(saved, "shape", None):
        with torch.no_grad():
            target.copy_(saved)
    elif isinstance(target, dict) and isinstance(saved, dict):
        loaded = {key: _restored(target.get(key), value) for key, value in saved.items()}
        target.clear()
        target.update(loaded)
    elif type(target) in (list, tuple) and type(saved) is type(target):
        items = [*map(_restored, target, saved), *saved[len(target) :]]
        if type(target) is tuple:
            return tuple(items)
        target[:] = items
    else:
        return saved
    return target
