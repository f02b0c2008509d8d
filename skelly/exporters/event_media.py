"""A trial's media as TensorBoard's summaries."""

from __future__ import annotations

import io
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from skelly.errors import SkellyError
from skelly.folder import media as stored
from skelly.folder.media import Item
from skelly.folder.trial_dir import TrialDir
from skelly.interop.event_files import HEADED_TABLE, TEXT_SUFFIX

_SHOWN_AS_THEY_ARE = (".png", ".jpg", ".jpeg", ".gif", ".bmp")
_FILMS = (".mp4", ".webm")


class MediaSummaries:
    """Turns one trial's items into the fields of summaries, and counts what has no place there."""

    def __init__(self, trial: TrialDir, left_out: Counter[str]) -> None:
        self._trial, self._left_out = trial, left_out

    def of(self, tag: str, items: list[Item]) -> Iterator[dict[str, Any]]:
        """Yield the summaries for one row's items of one name and kind."""
        kind = items[0]["kind"]
        if kind != "audio":
            self._left_out["captions"] += sum("caption" in item for item in items)
        if kind in ("image", "video"):
            if pictures := [found for item in items if (found := self._picture(item))]:
                sides = (str(items[0].get(side, 0)).encode() for side in ("width", "height"))
                yield _strings(tag, "images", [*sides, *pictures], [2 + len(pictures)])
        elif kind == "audio":
            if clips := [part for item in items for part in self._clip(item)]:
                yield _strings(tag, "audio", clips, [len(clips) // 2, 2])
        else:  # A tag has one of these at a step.
            for number, item in enumerate(items):
                own = f"{tag}/{number}" if number else tag
                yield from self._table(own, item) if kind == "table" else self._bins(own, item)

    def _content(self, item: Item) -> bytes | None:
        try:
            return stored.path_of(self._trial, item["file"]).read_bytes()
        except (OSError, SkellyError):
            self._left_out["missing or damaged files"] += 1
            return None

    def _picture(self, item: Item) -> bytes | None:
        if item["file"].endswith(_FILMS):
            self._left_out["MP4 and WebM videos"] += 1
            return None
        content = self._content(item)
        if content is None or item["file"].endswith(_SHOWN_AS_THEY_ARE):
            return content
        try:
            return _converted(content)
        except (OSError, ValueError, EOFError):
            self._left_out["images in other formats"] += 1
            return None

    def _clip(self, item: Item) -> list[bytes]:
        if not item["file"].endswith(".wav"):
            self._left_out["sounds that are not WAV"] += 1
            return []
        content = self._content(item)
        return [] if content is None else [content, item.get("caption", "").encode()]

    def _bins(self, tag: str, item: Item) -> Iterator[dict[str, Any]]:
        if any(key in item for key in ("nan", "posinf", "neginf")):
            self._left_out["histograms' counts of NaN and infinities"] += 1
        pairs = zip(itertools.pairwise(stored.edges_of(item)), item["counts"], strict=True)
        numbers = [number for ends, count in pairs for number in (*ends, count)]
        tensor = {"dtype": "DT_DOUBLE", "double_val": numbers}
        yield _summary(tag, "histograms", tensor, [len(item["counts"]), 3])

    def _table(self, tag: str, item: Item) -> Iterator[dict[str, Any]]:
        try:
            rows = stored.read_table(self._trial, item)
        except SkellyError:
            self._left_out["missing or damaged files"] += 1
            return
        self._left_out["media in tables' cells"] += sum(1 for _ in stored.items_within(rows))
        if columns := item["columns"]:
            cells = [*columns, *(_cell(row.get(column)) for row in rows for column in columns)]
            shape = [len(rows) + 1, len(columns)]
            summary = _strings(tag + TEXT_SUFFIX, "text", [cell.encode() for cell in cells], shape)
            summary["metadata"]["summary_description"] = HEADED_TABLE
            yield summary


def _cell(value: Any) -> str:
    if item := next(stored.items_within(value), None):
        return item.get("caption") or f"({item['kind']})"
    if type(value) in (list, dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def _converted(content: bytes) -> bytes:
    """Return a picture as TensorBoard knows them: a GIF if it moves, else a PNG."""
    import PIL.Image
    import PIL.ImageSequence

    with PIL.Image.open(io.BytesIO(content)) as picture:
        # A frame's duration is known only once it has been decoded.
        timed = [
            (frame.convert("RGBA"), frame.info.get("duration", 100))
            for frame in PIL.ImageSequence.Iterator(picture)
        ]
    (first, *rest), durations = zip(*timed, strict=True)
    buffer = io.BytesIO()
    if rest:
        options = {"duration": list(durations), "loop": 0, "disposal": 2}
        first.save(buffer, "GIF", save_all=True, append_images=rest, **options)
    else:
        first.save(buffer, "PNG")
    return buffer.getvalue()


def _strings(tag: str, plugin: str, strings: list[bytes], shape: list[int]) -> dict[str, Any]:
    return _summary(tag, plugin, {"dtype": "DT_STRING", "string_val": strings}, shape)


def _summary(tag: str, plugin: str, tensor: dict[str, Any], shape: list[int]) -> dict[str, Any]:
    tensor["tensor_shape"] = {"dim": [{"size": size} for size in shape]}
    return {"tag": tag, "tensor": tensor, "metadata": {"plugin_data": {"plugin_name": plugin}}}
