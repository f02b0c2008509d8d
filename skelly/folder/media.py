"""Images, audio, video, histograms and tables as a trial stores them. See docs/reference/format.md.

A row lists its *items* by name under the key `media`, which older readers pass over. A histogram
is all in its item. Any other item names a file in `media/`, which is called after its content.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, cast, get_args

import orjson

from skelly.base import files
from skelly.base.values import decode
from skelly.errors import SkellyError
from skelly.folder import names
from skelly.folder.journal import exact_json
from skelly.folder.trial_dir import TrialDir

MediaKind = Literal["image", "audio", "video", "histogram", "table"]
KINDS: tuple[MediaKind, ...] = get_args(MediaKind)
CELL = "$media"  # The one key of a table's cell that holds an item.
TABLE_SUFFIX = ".jsonl"

_FILE_NAME = re.compile(names.MEDIA_FILE)
_DIGITS = 32
_CHUNK_BYTES = 2**20
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_APART = ("nan", "posinf", "neginf")


class _OfAKind(TypedDict):
    kind: MediaKind


class Item(_OfAKind, total=False):
    """One image, sound, video, histogram or table. A writer may add keys that describe it.

    Attributes:
        file: Its name in the trial's `media/`. Only `path_of` may turn it into a path.
        columns: A table's, in order.
        rows: How many rows a table has.
        edges: One more than `counts`, or just the two ends of equal bins. Read them by `edges_of`.
        nan: How many values were NaN. Like `posinf` and `neginf`, it is absent if 0.
    """

    file: str
    caption: str
    width: int
    height: int
    sample_rate: int
    duration_s: float
    columns: list[str]
    rows: int
    counts: list[float]
    edges: list[float]
    nan: int
    posinf: int
    neginf: int


# Writing.


def name_for(data: bytes, suffix: str) -> str:
    """Return the name of the file with this content."""
    digest = hashlib.sha256(data).hexdigest()[:_DIGITS]
    name = digest + suffix.lower()
    return name if _FILE_NAME.fullmatch(name) else f"{digest}.bin"


def store(trial: TrialDir, data: bytes, suffix: str) -> str:
    """Write a file as `write` does, and return its name."""
    write(os.fspath(trial.media), name := name_for(data, suffix), data)
    return name


def write(folder: str, name: str, data: bytes) -> None:
    """Write a file whole into a trial's `media/`, under its `name_for`, unless it is there.

    It then survives a kill. Like a row, it survives a power cut once it has been synced.
    """
    # Text and descriptors: for a small image, Paths and file objects cost as much as encoding it.
    path = f"{folder}{os.sep}{name}"
    if os.access(path, os.F_OK) and _holds(path, len(data)):
        return
    draft = f"{folder}{os.sep}{files.draft_name()}"
    try:
        descriptor = _created(draft)
        try:
            written = os.write(descriptor, data)
            while written < len(data):
                written += os.write(descriptor, memoryview(data)[written:])
        finally:
            os.close(descriptor)
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        # Windows refuses to replace what another writer has just stored, while it is open.
        if not (isinstance(error, OSError) and _holds(path, len(data))):
            raise


def sync(trial: TrialDir, file_names: Iterable[str]) -> None:
    """Force stored files onto the disk, as is due before the journal that names them is."""
    if paths := [trial.media / name for name in file_names]:
        for path in (*paths, trial.media):
            files.sync(path)


def table_bytes(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """Return a table's file. A cell is None, a plain value, a `cell`, or a list or dict of such."""
    return b"".join(exact_json(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def cell(item: Item) -> dict[str, Item]:
    """Return the cell of a table that holds an item."""
    return {CELL: item}


def histogram(
    counts: Sequence[float], edges: Sequence[float], nan: int = 0, posinf: int = 0, neginf: int = 0
) -> Item:
    """Return a histogram's item. Its edges are finite, and one more than its counts, or none."""
    ends = [float(edge) for edge in edges]
    if len(ends) > 2 and ends == _equal_edges(ends[0], ends[-1], len(counts)):
        ends = [ends[0], ends[-1]]
    apart = {key: count for key, count in zip(_APART, (nan, posinf, neginf), strict=True) if count}
    return cast(Item, {"kind": "histogram", "counts": list(counts), "edges": ends, **apart})


def _created(path: str) -> int:
    try:
        return os.open(path, _CREATE, 0o666)
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        return os.open(path, _CREATE, 0o666)


def _holds(path: str, size: int) -> bool:
    """A power cut may have left a name with less than its content."""
    try:
        return os.lstat(path).st_size == size
    except OSError:
        return False


# Reading. Whatever a journal or a table says may have been written by anyone.


def is_file_name(name: object) -> bool:
    """Say whether a name is one that `store` gives, and so leads nowhere else."""
    return type(name) is str and _FILE_NAME.fullmatch(name) is not None


def mentions(text: bytes) -> list[str]:
    """Return whatever looks like a stored file's name in some text, which need not be sound."""
    return _FILE_NAME.findall(text.decode("latin-1"))


def is_item(found: Any) -> bool:
    """Say whether something is a sound item of a known kind."""
    if type(found) is not dict or type(found.get("caption", "")) is not str:
        return False
    if found.get("kind") == "histogram":
        return "file" not in found and _is_histogram(found)
    if found.get("kind") == "table":
        columns = found.get("columns")
        if type(columns) is not list or not set(map(type, columns)) <= {str}:
            return False
        if type(found.get("rows")) is not int:
            return False
    return found.get("kind") in KINDS and is_file_name(found.get("file"))


def _is_histogram(found: dict[str, Any]) -> bool:
    counts, edges = found.get("counts"), found.get("edges")
    return (
        type(counts) is list
        and type(edges) is list
        and len(edges) in ((2, len(counts) + 1) if counts else (0,))
        and set(map(type, itertools.chain(counts, edges))) <= {int, float}
        and all(type(found.get(key, 0)) is int for key in _APART)
    )


def items_by_name(media: Any) -> dict[str, list[Item]]:
    """Return the sound items in a row's `media`. A later release may know further kinds."""
    listed = media.items() if type(media) is dict else ()
    sound = ((name, list(filter(is_item, items))) for name, items in listed if type(items) is list)
    return {name: items for name, items in sound if items}


def count_unsound(media: Any, sound: dict[str, list[Item]]) -> int:
    """Return how much of a row's `media` is not among what `items_by_name` gave."""
    if type(media) is not dict:
        return 1
    listed = sum(len(items) if type(items) is list else 1 for items in media.values())
    return listed - sum(map(len, sound.values()))


def edges_of(item: Item) -> list[float]:
    """Return all edges of a histogram's bins."""
    edges = list(map(float, item["edges"]))
    return _equal_edges(edges[0], edges[1], len(item["counts"])) if len(edges) == 2 else edges


def _equal_edges(low: float, high: float, bins: int) -> list[float]:
    """As `numpy.linspace` gives them, to the last bit."""
    step = (high - low) / bins
    if not math.isfinite(step):
        return [low * (1 - at / bins) + high * (at / bins) for at in range(bins + 1)]
    return [*(at * step + low for at in range(bins)), high]


def path_of(trial: TrialDir, name: str) -> Path:
    """Return a stored file, or raise if it is missing or a link leads elsewhere."""
    path = trial.media / name
    if not is_file_name(name) or os.path.islink(path) or os.path.islink(trial.media):
        raise SkellyError(
            f"{path} is not read, as it may lead outside the trial. If a link is in its way, put "
            "a copy in the link's place.",
            kind="damaged",
        )
    if not path.is_file():
        raise SkellyError(f"{path} is missing. If the trial is a copy, sync it again.", kind="io")
    return path


def present_in(trial: TrialDir) -> set[str]:
    """Name all the files that `path_of` would return."""
    if os.path.islink(trial.media):
        return set()
    try:
        with os.scandir(trial.media) as entries:
            plain = (entry.name for entry in entries if entry.is_file(follow_symlinks=False))
            return set(filter(is_file_name, plain))
    except OSError:
        return set()


def is_name_for(name: str, data: bytes) -> bool:
    """Say whether this is the content that a stored file is named for."""
    return name.startswith(hashlib.sha256(data).hexdigest()[:_DIGITS])


def is_intact(path: Path) -> bool:
    """Say whether a stored file still has the content that it is named for."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return path.name.startswith(digest.hexdigest()[:_DIGITS])


def read_table(trial: TrialDir, item: Item) -> list[dict[str, Any]]:
    """Return a table's rows, or raise if its file is not as it was logged. See `item_in`."""
    path = path_of(trial, item["file"])
    try:
        lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        raise SkellyError(f"Cannot read {path}: {error.strerror}.", kind="io") from None
    # Git and editors change the ends of lines, and nothing that the table says.
    lines = [line for line in lines if line.strip()]
    if is_name_for(path.name, b"".join(line + b"\n" for line in lines)):
        with contextlib.suppress(orjson.JSONDecodeError, RecursionError):
            rows = [decode(orjson.loads(x)) if b'{"$' in x else orjson.loads(x) for x in lines]
            if set(map(type, rows)) <= {dict}:
                return rows
    raise SkellyError(
        f"The table {path} has changed since it was logged, so it is not read. Restore it from a "
        "copy of the trial.",
        kind="damaged",
    )


def item_in(value: Any) -> Item | None:
    """Return the item that a table's cell holds, if it is such a cell."""
    found = value.get(CELL) if type(value) is dict and len(value) == 1 else None
    return found if is_item(found) else None


def items_within(value: Any) -> Iterator[Item]:
    """Yield the items in a table's cell, row or list of rows."""
    if item := item_in(value):
        yield item
    elif type(value) in (list, dict):
        for part in value.values() if type(value) is dict else value:
            yield from items_within(part)
