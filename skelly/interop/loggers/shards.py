"""Telling whether a framework's sharded checkpoint is all there."""

from __future__ import annotations

import pickle
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn


def has_every_shard(checkpoint: files.StrPath) -> bool:
    """Say whether what `torch.distributed.checkpoint` wrote here, if anything, is whole, or warn.

    Where machines share no disk, the framework's save succeeds, and each has only its own shards.
    """
    path = Path(checkpoint)
    marks = [*path.rglob("*.distcp"), *path.rglob(".metadata")] if path.is_dir() else []
    for folder in {mark.parent for mark in marks}:
        if missing := _missing_from(folder):
            warn(
                f"{folder} lacks some or all of {missing}, so it is not recorded. A sharded "
                "checkpoint needs a folder that every machine shares.",
                key="missing shard",
            )
            return False
    return True


def _missing_from(folder: Path) -> str | None:
    from skelly.tracking.checkpoints.sharded.listing import METADATA, read_metadata

    try:
        pieces = read_metadata(folder).storage_data.values()
    except (OSError, EOFError):
        return METADATA
    except pickle.UnpicklingError as error:  # A library may put classes of its own there.
        warn(f"Cannot tell whether {folder} has every shard: {error}.", key="unread shards")
        return None
    sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
    for piece in pieces:
        if sizes.get(piece.relative_path, -1) < piece.offset + piece.length:
            return str(piece.relative_path)
    return None
