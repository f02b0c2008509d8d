"""The objects that W&B stores for media, as the values that the stand-in would have logged."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Any

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.importers.result_files import json_object
from skelly.importers.runs import Attachment, SourceMedia
from skelly.importers.tools.wandb.session import RunFolder, Session
from skelly.interop.wandb.media import Html, converted
from skelly.interop.wandb.table import Table
from skelly.tracking.media.value import MediaValue, listed, read_file

_FILES = {"image-file": "image", "audio-file": "audio", "video-file": "video"}
# The key under which each kind of list has its members.
_LISTS = {"audio": "audio", "videos": "videos", "html": "html"}
# What a table's file in the run's folder has in place of media.
_PLACEHOLDERS = ("Image", "Audio", "Video", "Html")
_INJECTED = re.compile(r'<base target="_blank"><link rel="stylesheet"[^>]*normalize\.css" />')
_ARTIFACT_PATH = re.compile(r"wandb-client-artifact://(\w+)/")
_TABLE = ".table.json"
_TABLES_AWAITED = 1000  # An artifact's record comes shortly before the row with its table.


class _LeftOut(Exception):
    """Its argument is the plural noun under which the value is counted."""


class RunMedia:
    """Reads a run's media. A path in a record may have been written by anyone."""

    def __init__(self, left_out: Counter[str]) -> None:
        self._left_out = left_out
        self._folders: list[RunFolder] = []
        self._session: Session | None = None
        # The staged files of tables with media in their cells, by artifact and by the table's path.
        self._awaited: dict[str, list[dict[str, str]]] = {}
        self._latest: dict[str, str] = {}

    def enter(self, folder: RunFolder, session: Session | None = None) -> None:
        """Go on to another session. The summary may still name files of those before it."""
        self._folders.insert(0, folder)
        self._session = session
        self._awaited = {key: x for key, x in self._awaited.items() if not key.endswith(_TABLE)}

    def see_artifact(self, artifact: Any) -> None:
        """Take note of the artifact that holds a table with the media of its cells."""
        # Only the names: the folder in which W&B staged them is outside the run's.
        staged = {x.path: PureWindowsPath(x.local_path).name for x in artifact.manifest.entries}
        self._latest = staged if len(staged) > 1 else {}
        self._await(artifact.client_id)

    def see_file(self, path: str) -> None:
        """In older releases, only their order ties a table's file to its artifact."""
        if path.endswith(_TABLE):
            self._await(path)
            self._latest = {}

    def _await(self, key: str) -> None:
        if self._latest:
            self._awaited.setdefault(key, []).append(self._latest)
        if len(self._awaited) > _TABLES_AWAITED:
            del self._awaited[next(iter(self._awaited))]

    def stored(self, name: str, value: Any) -> Any:
        """Return the text or media that a list or an object becomes, or None if it is left out."""
        return converted(name, self._value(value)).get(name)

    def _value(self, value: Any, staged: dict[str, str] | None = None) -> Any:
        if type(value) is list:
            parts = ((part, self._value(part, staged)) for part in value)
            return [read for part, read in parts if read is not None or part is None]
        if type(value) is not dict:
            return value
        if "_type" not in value:
            return {key: self._value(part, staged) for key, part in value.items()}
        try:
            return self._object(value, staged)
        except _LeftOut as why:
            self._left_out[str(why)] += 1
        except (SkellyError, AttributeError, LookupError, OverflowError, TypeError, ValueError):
            self._left_out["media that cannot be read"] += 1
        return None

    def _object(self, found: dict[str, Any], staged: dict[str, str] | None) -> Any:
        from skelly.tracking.media import audio, histogram, image, video

        kind, caption = found["_type"], found.get("caption")
        if kind in _FILES:
            self._left_out["masks and boxes of images"] += "masks" in found or "boxes" in found
            make = {"image": image.Image, "audio": audio.Audio, "video": video.Video}[_FILES[kind]]
            return make(self._file(found, staged), caption=caption)
        if kind == "histogram":
            return histogram.of_counts(found["values"], found.get("bins") or _edges(found))
        if kind == "html-file":
            markup = read_file(self._file(found, staged), "table").decode(errors="replace")
            return Html(_INJECTED.sub("", markup, count=1), data_is_not_path=True)
        if kind in ("table-file", "incremental-table-file"):
            return self._table(found)
        if kind == "images/separated":
            self._left_out["masks and boxes of images"] += bool(
                {"all_masks", "all_boxes"} & {*found}
            )
            members = [{"_type": "image-file", "path": path} for path in found["filenames"]]
        elif kind in _LISTS:
            members = found[_LISTS[kind]]
        else:
            raise _LeftOut(f"values of W&B's kind {brief(kind)}")
        captions = itertools.chain(found.get("captions") or (), itertools.repeat(None))
        members = [
            {"caption": text or None} | x for x, text in zip(members, captions, strict=False)
        ]
        return self._value(members)

    def _table(self, found: dict[str, Any]) -> Table:
        table = json_object(self._file(found, None))
        rows = table["data"]
        if staged := self._staged_for(found):
            try:
                (name,) = (
                    file
                    for path, file in staged.items()
                    if path.endswith(_TABLE) and not path.startswith("media/")
                )
                fuller = json_object(self._staged(name))["data"]
            except _LeftOut as why:
                self._left_out[str(why)] += len(staged) - 1
            else:  # It has lost each NaN, so only its media are taken.
                rows = self._with_media(rows, fuller, staged)
        if (total := found.get("nrows", 0)) > len(rows) and found["_type"] == "table-file":
            self._left_out["rows of tables that W&B cut short"] += total - len(rows)
        return Table(columns=table["columns"], data=rows)

    def _staged_for(self, found: dict[str, Any]) -> dict[str, str] | None:
        link = _ARTIFACT_PATH.match(found.get("artifact_path") or "")
        awaited = self._awaited.get(link[1] if link else found["path"], [])
        if len(awaited) < 2:
            return next(iter(awaited), None)
        # Tables that differ only in their media share a file. They come in order, if all come.
        if self._session and not self._session.files_without_rows[found["path"]]:
            return awaited.pop(0)
        self._left_out["tables whose cells' media cannot be told from another's"] += 1
        return None

    def _with_media(self, plain: Any, fuller: Any, staged: dict[str, str]) -> Any:
        if type(plain) is type(fuller) is list:
            return [self._with_media(*pair, staged) for pair in zip(plain, fuller, strict=False)]
        if type(plain) is type(fuller) is dict:
            return {key: self._with_media(x, fuller.get(key), staged) for key, x in plain.items()}
        return (plain in _PLACEHOLDERS and self._value(fuller, staged)) or plain

    def _file(self, found: dict[str, Any], staged: dict[str, str] | None) -> Path:
        if staged is not None:
            path = self._staged(staged[found["path"]])
        else:
            name = found["path"].replace("\\", "/")
            holders = (x for x in self._folders if os.path.lexists(x.files / name))
            folder = next(holders, self._folders[0])
            _check_inside(path := folder.files / name, folder.path)
            if not path.is_file():
                raise _LeftOut("media whose files are missing")
        digest = hashlib.sha256(read_file(path, "table")).hexdigest()
        if digest != (found.get("sha256") or digest):
            raise _LeftOut("media whose files have changed since they were logged")
        return path

    def _staged(self, name: str) -> Path:
        staging = self._folders[0].staging
        path = staging / name
        if not path.is_file():
            raise _LeftOut(
                "media in tables' cells, which W&B keeps in ~/.local/share/wandb/artifacts until "
                "a sync; copy that folder in beside the runs to import them"
            )
        _check_inside(path, staging.parents[1])
        return path


def _check_inside(path: Path, folder: Path) -> None:
    if not files.is_inside(path, folder):
        warn(
            f"{brief(os.fspath(path), 300)} leads outside {folder}, so it is not read. If it is a "
            "link, put a copy of the file in its place.",
            key=f"outside {folder}",
        )
        raise _LeftOut("media whose paths lead outside their folder")


def _edges(histogram: dict[str, Any]) -> list[float]:
    """`wandb.watch` gives equal bins by the first one's start and their size."""
    packed = histogram["packedBins"]
    return [packed["min"] + at * packed["size"] for at in range(len(histogram["values"]) + 1)]


def media_row(iteration: int, time: float | None, name: str, value: Any) -> SourceMedia:
    """Return the row of a value of media, or of a list of them."""
    contents: list[tuple[bytes, str]] = []

    def keep(content: bytes, suffix: str) -> str:
        contents.append((content, suffix))
        return media.name_for(content, suffix)

    values: list[MediaValue] = listed(name, value) or []
    return SourceMedia(iteration, time, name, [Attachment(x.item(keep)) for x in values], contents)
