"""Reading the file in which torch.distributed.checkpoint lists a folder's tensors and parts."""

from __future__ import annotations

import pickle
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch.distributed.checkpoint import filesystem, metadata

METADATA = ".metadata"
_IN_METADATA = {
    metadata.__name__: {
        *("Metadata", "MetadataIndex", "StorageMeta", "TensorProperties", "_MEM_FORMAT_ENCODING"),
        *("BytesStorageMetadata", "ChunkStorageMetadata", "TensorStorageMetadata"),
    },
    filesystem.__name__: {"_StorageInfo"},
    "torch.serialization": {"_get_layout"},
    "torch": {"Size", *(name for name, v in vars(torch).items() if isinstance(v, torch.dtype))},
}


def read_metadata(folder: Path) -> Any:
    """Return a folder's `Metadata`, and run no code from it."""
    with open(folder / METADATA, "rb") as file:
        return _MetadataUnpickler(file).load()


class _MetadataUnpickler(pickle.Unpickler):
    """torch opens this file with plain pickle, which runs whatever the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "pathlib" and name.endswith("Path"):
            return PurePosixPath  # torch's own writer notes the folder's path.
        if name not in _IN_METADATA.get(module, ()):
            raise pickle.UnpicklingError(f"{METADATA} names {module}.{name}")
        return super().find_class(module, name)
