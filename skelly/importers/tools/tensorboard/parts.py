"""Which folders of event files make up one training run.

TensorBoard shows every folder as a run of its own, but writers spread one run over several.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skelly.base.metric_names import is_split
from skelly.base.values import same
from skelly.errors import BadFile
from skelly.importers.tools.tensorboard.contents import Contents
from skelly.interop.event_files import EventFile, is_event_file

_KERAS_TAG = re.compile(r"keras$|epoch_|batch_|evaluation_.*_vs_iterations$")
_ADD_HPARAMS = [
    f"_hparams_/{tag}" for tag in ("experiment", "session_start_info", "session_end_info")
]
_HEAD_EVENTS = 32


@dataclass(frozen=True)
class RunPart:
    """The event files of one folder, as a part of a run.

    Attributes:
        prefix: Goes before each tag: the `train/` of Keras.
        curve: Goes after each tag: the `/key` of `add_scalars`.
        is_result: Whether `add_hparams` wrote it.
    """

    files: list[Path]
    prefix: str = ""
    curve: str = ""
    is_result: bool = False

    @property
    def folder(self) -> Path:
        """Where its files are."""
        return self.files[0].parent

    def embeddings(self) -> list[Path]:
        """Return the folders of `add_embedding`, whose tables would pass for histories."""
        if not (self.folder / "projector_config.pbtxt").exists():
            return []
        return [table.parent for table in self.folder.glob("[0-9]*/*/tensors.tsv")]


def parts_of(entries: list[Path]) -> list[RunPart]:
    """Return the parts of the run that a folder's entries hold, its own files first."""
    files = list(filter(is_event_file, entries))
    folders = [entry for entry in entries if not entry.name.startswith(".") and entry.is_dir()]
    parts = _written_through(files, folders) if files else []
    taken = {part.folder for part in parts}
    return parts + _splits([folder for folder in folders if folder not in taken], bool(files))


def holds_anything(parts: list[RunPart]) -> bool:
    """Say whether there is a value or a hyper-parameter, or else an error to report."""
    contents = Contents()
    files = (EventFile(path) for part in parts for path in part.files)
    try:
        return any(next(contents.points([file]), None) or contents.params for file in files)
    except BadFile:
        return True


def listing(folder: Path) -> list[Path]:
    """Return a folder's entries. One that cannot be listed is reported when it is entered."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _written_through(files: list[Path], folders: list[Path]) -> list[RunPart]:
    """Return one writer's own files, with what its `add_scalars` and `add_hparams` put below."""
    parts, results = [RunPart(files)], []
    for below in _event_folders(folders):
        tags = _first_tags(below.files)
        if tags[:3] == _ADD_HPARAMS:
            results.append(replace(below, is_result=True))
        elif curve := _curve(below.folder.relative_to(files[0].parent).as_posix(), tags):
            parts.append(replace(below, curve=curve))
    is_one_run = len(results) < 2 or (holds_anything(parts) and _agree(results))
    return parts + results if is_one_run else parts


def _event_folders(folders: list[Path]) -> Iterator[RunPart]:
    for top in folders:
        for folder, children, names in os.walk(top):
            children[:] = sorted(name for name in children if not name.startswith("."))
            paths = (Path(folder, name) for name in sorted(names) if "tfevents" in name)
            if files := list(filter(is_event_file, paths)):
                # A writer's sub-folders are leaves; any below these are another writer's.
                children.clear()
                yield RunPart(files)


def _first_tags(files: list[Path]) -> list[str]:
    events = (event for path in files for event in EventFile(path).events())
    try:
        head = list(itertools.islice(events, _HEAD_EVENTS))
    except BadFile:  # It stays a run of its own, and is reported as one.
        return []
    return [item.tag for event in head for item in event.summary.value]


def _curve(place: str, tags: list[str]) -> str | None:
    """Return "/key" if `place` is where `add_scalars(tag, {key: ...})` writes."""
    if len(set(tags)) != 1:
        return None
    # Torch joins with "_". TensorboardX joins with "/", and puts "_" for a tag's odd characters.
    tag = "".join("." if character in "_/" else re.escape(character) for character in tags[0])
    match = re.fullmatch(f"{tag}[_/](.+)", place)
    return match and f"/{match[1]}"


def _agree(results: list[RunPart]) -> bool:
    """Say whether several calls of `add_hparams` can describe one run, and so are no sweep."""
    known: dict[str, Any] = {}
    for path in (path for part in results for path in part.files):
        contents = Contents()
        try:
            next(contents.points([EventFile(path)]), None)
        except BadFile:
            return False
        if not all(same(known.setdefault(k, value), value) for k, value in contents.params.items()):
            return False
    return True


def _splits(folders: list[Path], has_own_files: bool) -> list[RunPart]:
    """Return the parts in `train/`, `validation/` and the like, unless those are whole runs."""
    named = [x for x in folders if is_split(x.name) or x.name.casefold() == "metrics"]
    splits = {folder: files for folder in named if (files := _event_files(folder))}
    if not splits:
        return []
    heads = [_first_tags(files) for files in splits.values()]
    if not any(tags and all(map(_KERAS_TAG.match, tags[:2])) for tags in heads):
        beside_other_runs = any(_event_files(folder) for folder in folders if folder not in splits)
        if beside_other_runs or len(splits) + has_own_files < 2:
            return []
    return [
        replace(part, prefix=f"{folder.name}/")
        for folder, files in splits.items()
        for part in _written_through(files, list(filter(Path.is_dir, listing(folder))))
    ]


def _event_files(folder: Path) -> list[Path]:
    return list(filter(is_event_file, listing(folder)))
