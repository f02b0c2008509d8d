"""Files that a plain `torch.load` opens: writing one, proving that it does, and reading it."""

from __future__ import annotations

import io
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from skelly.errors import SkellyError
from skelly.tracking.checkpoints import hashed_file
from skelly.tracking.checkpoints.state import shards, trees

_UNPICKLABLE = (pickle.PickleError, AttributeError, TypeError, RuntimeError)


def write(values: Mapping[str, Any], path: Path) -> str:
    """Put a file on the disk, prove that it opens, and return its SHA-256."""
    try:
        with hashed_file.writing(path) as file:
            torch.save(values, file)  # type: ignore[arg-type]
            _prove(path)  # While the hash is still being taken.
    except _UNPICKLABLE as error:
        raise _blame(values, error) from None
    return file.sha256


def _prove(path: Path) -> None:
    try:
        # On the meta device, no tensor's data is read back.
        torch.load(path, map_location="meta", weights_only=True)
    except (RuntimeError, NotImplementedError):  # Quantized and some sparse tensors.
        torch.load(path, map_location="cpu", weights_only=True)


def check(values: Mapping[str, Any]) -> None:
    """Refuse now what `write` would, without going through the ordinary tensors."""
    rest = trees.mapped(
        values, lambda _, leaf: None if shards.is_dense(leaf) or shards.is_sharded(leaf) else leaf
    )
    try:
        _round_trip(_without_shares(rest))
    except _UNPICKLABLE as error:
        raise _blame(_without_shares(rest), error) from None


def _without_shares(tree: Any) -> Any:
    if trees.is_dict(tree):
        return {key: _without_shares(item) for key, item in tree.items()}
    return type(tree)(map(_without_shares, tree)) if trees.is_sequence(tree) else tree


def _round_trip(value: Any) -> None:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    buffer.seek(0)
    torch.load(buffer, map_location="cpu", weights_only=True)


def _blame(values: Mapping[str, Any], failure: Exception) -> SkellyError:
    for key, value in values.items():
        try:
            _round_trip({key: value})
        except _UNPICKLABLE as error:
            culprit = re.search(r"GLOBAL (\S+)", str(error))
            return SkellyError(
                f"The checkpoint's {key!r} ({type(value).__name__}) would not open with a plain "
                f"torch.load{f', as it holds a {culprit[1]}' if culprit else ''}. Store tensors, "
                "numbers, text, lists and dicts: for example float(x), str(path) or vars(args)."
            )
    return SkellyError(f"Cannot save the checkpoint: {failure}", kind="unsupported")


def read(path: Path) -> dict[str, Any]:
    """Return a file's dict, on the CPU. No code in the file is run."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, LookupError, RuntimeError, ValueError, pickle.UnpicklingError):
        saved = None
    if not isinstance(saved, Mapping):
        raise SkellyError(
            f"{path} is not a dict that a plain torch.load opens. To load it your own way, give "
            "restore_checkpoint a function that takes the path.",
            kind="bad_file",
        )
    for place, leaf in trees.leaves(saved):
        if shards.is_dtensor(leaf) and leaf.to_local().shape != leaf.shape:
            raise SkellyError(
                f"{path} has only one rank's part of {trees.name_of(place)!r}, so the weights "
                "cannot be put together. Use a checkpoint that every rank saved.",
                kind="damaged",
            )
    return saved if isinstance(saved, dict) else dict(saved)
