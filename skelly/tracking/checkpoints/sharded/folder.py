"""A sharded checkpoint's folder: torch.distributed.checkpoint's files, and skelly's beside them.

torch's hold every tensor, so its own tools read them. It would pickle the other values with no
limit on what loading runs, and flatten their keys to text, so those are in files of skelly's.
"""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint import filesystem, metadata, planner
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from skelly.errors import SkellyError
from skelly.tracking.checkpoints import hashed_file, torch_files
from skelly.tracking.checkpoints.sharded.listing import METADATA, read_metadata
from skelly.tracking.checkpoints.sharded.merging import Holding, Merger, TensorOutline
from skelly.tracking.checkpoints.state import shards, trees
from skelly.tracking.checkpoints.state.putting import Unread
from skelly.tracking.checkpoints.state.trees import Place

_VALUES = "values.pt"


def _rank_file(rank: int) -> str:
    return f"rank-{rank}.pt"


class Assignment(NamedTuple):
    """What one rank is to write. `own` and `absent` are as in `Merger`."""

    plan: planner.SavePlan
    places: dict[str, Place]
    own: list[Place]
    absent: list[Place]


class Written(NamedTuple):
    """Where a rank put its tensors, and the SHA-256 of each of its files."""

    results: list[Any]
    digests: dict[str, str]


class Plan:
    """Rank 0's view of a folder: who writes what, and the files that tie it together."""

    def __init__(self, path: Path, outlined: list[dict[str, Any]]) -> None:
        self._path, self._ranks = path, len(outlined)
        self._merger = merger = Merger(outlined)
        self._places: dict[str, Place] = {}
        items: list[list[planner.WriteItem]] = [[] for _ in outlined]
        for place, holders in merger.tensors.items():
            key = trees.name_of(place)
            while key in self._places:  # As for {"a.b": x, "a": {"b": y}}.
                key += "'"
            self._places[key] = place
            for rank, outline in holders.items():
                items[rank] += _write_items(key, outline)
        # It gives what several ranks hold to the one that has the least to write.
        splitter = DefaultSavePlanner(flatten_state_dict=False)
        plans, self._metadata = splitter.create_global_plan(list(map(planner.SavePlan, items)))
        self._metadata.planner_data = {k: tuple(map(str, at)) for k, at in self._places.items()}
        self.tasks = [
            Assignment(
                plan,
                {item.index.fqn: self._places[item.index.fqn] for item in plan.items},
                merger.own.get(rank, []),
                merger.absent.get(rank, []),
            )
            for rank, plan in enumerate(_Writer(path).prepare_global_plan(plans))
        ]

    def finish(self, written: list[Written]) -> dict[str, str]:
        """Write the last files, and return the hashes that are known of all."""
        _Writer(self._path).finish(self._metadata, [each.results for each in written])
        forms = {at: next(iter(holders.values())) for at, holders in self._merger.tensors.items()}
        values = {
            "ranks": self._ranks,
            "values": self._merger.whole,
            "tensors": {
                k: (at, forms[at].shape, forms[at].dtype) for k, at in self._places.items()
            },
            "differing": list(dict.fromkeys(at for own in self._merger.own.values() for at in own)),
        }
        digests = {name: sha256 for each in written for name, sha256 in each.digests.items()}
        return digests | {_VALUES: torch_files.write(values, self._path / _VALUES)}


def _write_items(key: str, outline: TensorOutline) -> Iterator[planner.WriteItem]:
    for offset, (shape, _) in outline.parts.items():
        yield planner.WriteItem(
            metadata.MetadataIndex(key, offset),
            planner.WriteItemType.SHARD,
            tensor_data=planner.TensorWriteData(
                metadata.ChunkStorageMetadata(torch.Size(offset), torch.Size(shape)),
                metadata.TensorProperties(outline.dtype),
                torch.Size(outline.shape),
            ),
        )


def write_share(
    path: Path, rank: int, task: Assignment, holding: Holding, own_entry: Any
) -> Written:
    """Put one rank's files on the disk."""
    writer = _Writer(path)
    results = writer.write_data(task.plan, _Source(task, holding)).wait()
    own = {place: holding.value_at(place) for place in task.own}
    name = _rank_file(rank)
    sha256 = torch_files.write(
        {"skelly": own_entry, "own": own, "absent": task.absent}, path / name
    )
    return Written(results, writer.files.digests | {name: sha256})


class _HashingFiles(filesystem.FileSystem):
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    @contextlib.contextmanager
    def create_stream(self, path: Any, mode: str) -> Iterator[Any]:
        with hashed_file.writing(Path(path)) as file:
            yield file
        self.digests[Path(path).name] = file.sha256


class _Writer(filesystem.FileSystemWriter):
    def __init__(self, path: Path) -> None:
        # Copying ahead would start CUDA on this thread's device, which is not the rank's.
        super().__init__(path, sync_files=False, per_thread_copy_ahead=0)
        self.fs = self.files = _HashingFiles()

    def storage_meta(self) -> None:
        """Leave out the draft's name and a random id, so that equal weights have equal hashes."""


class _Source(DefaultSavePlanner):
    def __init__(self, task: Assignment, holding: Holding) -> None:
        super().__init__()
        self._task, self._holding = task, holding

    def resolve_data(self, write_item: Any) -> torch.Tensor:
        index = write_item.index
        return self._holding.parts[self._task.places[index.fqn]][tuple(index.offset)]


class Folder:
    """A folder that is open for reading. Nothing in it can run code.

    Attributes:
        values: The saved dict, with an `Unread` for each tensor.
        ranks: How many saved it.
        differing: The places at which they had different values. `values` has the lowest rank's.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        if not (path / _VALUES).is_file():
            raise SkellyError(
                f"The folder {path} is not a sharded checkpoint that skelly wrote. To load it your "
                "own way, give restore_checkpoint a function that takes the path.",
                kind="bad_file",
            )
        with self._checking():
            stored = torch_files.read(path / _VALUES)
            self.values: dict[str, Any] = stored["values"]
            self.ranks: int = stored["ranks"]
            self.differing: list[Place] = stored["differing"]
            for key, (place, shape, dtype) in stored["tensors"].items():
                trees.replaced(self.values, place, Unread(key, shape, dtype))

    def own_entry(self, rank: int) -> Any:
        """Return skelly's entry of a rank."""
        with self._checking():
            return torch_files.read(self._path / _rank_file(rank))["skelly"]

    def see_as(self, rank: int) -> None:
        """Make `values` what one of the ranks saved."""
        with self._checking():
            stored = torch_files.read(self._path / _rank_file(rank))
            for place, value in stored["own"].items():
                trees.replaced(self.values, place, value)
            for place in stored["absent"]:
                del trees.at(self.values, place[:-1])[place[-1]]

    def read(self, reads: list[tuple[Unread, Any]]) -> None:
        """Fill this rank's parts of some tensors, from whichever files hold them."""
        with self._checking():
            described = read_metadata(self._path)
            for unread, target in reads:
                parts = shards.parts_of(target)
                for item in _read_items(unread.key, parts, described):
                    saved = self._chunk(described.storage_data[item.storage_index])
                    part = parts[tuple(item.dest_index.offset)]
                    shards.window(part, item.dest_offsets, item.lengths).copy_(
                        shards.window(saved, item.storage_offsets, item.lengths)
                    )

    def _chunk(self, stored: Any) -> Any:
        """torch's own reader would load it without `weights_only` in some of its versions."""
        with open(self._path / Path(stored.relative_path).name, "rb") as file:
            file.seek(stored.offset)
            data = io.BytesIO(file.read(stored.length))
        return torch.load(data, map_location="cpu", weights_only=True)

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError:
            raise
        except Exception as error:  # noqa: BLE001 - torch and pickle raise many kinds
            cause = str(error).partition("\n")[0] or repr(error)
            raise SkellyError(
                f"The sharded checkpoint {self._path} cannot be read ({cause}). Copy all of its "
                f"files again, {METADATA} among them, or use another.",
                kind="damaged",
            ) from None


def _read_items(key: str, parts: Mapping[Any, torch.Tensor], described: Any) -> list[Any]:
    if not parts:
        return []
    chunks = [metadata.ChunkStorageMetadata(torch.Size(at), t.shape) for at, t in parts.items()]
    items = create_read_items_for_chunk_list(key, described.state_dict_metadata[key], chunks)
    # torch would leave the rest as it found it.
    if sum(math.prod(item.lengths) for item in items) != sum(t.numel() for t in parts.values()):
        raise ValueError(f"a part of {key} is missing")
    return items
