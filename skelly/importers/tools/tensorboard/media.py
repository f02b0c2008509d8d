"""TensorBoard's images, sounds, histograms and tables of text, as items of media."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

from skelly.folder import media
from skelly.folder.media import Item
from skelly.importers.runs import Attachment
from skelly.interop.event_files import HEADED_TABLE, messages

# By the field of a summary in the old form, or the plugin of one that is a tensor.
NOUNS = {
    "image": "images",
    "images": "images",
    "audio": "audio clips",
    "histo": "histograms",
    "histograms": "histograms",
}

_PICTURES = {"PNG": ".png", "JPEG": ".jpg", "GIF": ".gif", "WEBP": ".webp", "BMP": ".bmp"}


def attachments(summary: Any, form: str) -> list[Attachment]:
    """Return what a summary of one of the forms in `NOUNS` holds. Raises ValueError if unsound."""
    strings = list(summary.tensor.string_val)
    match form:
        case "image":
            return [_picture(summary.image.encoded_image_string)]
        case "images":  # After a width and a height.
            return list(map(_picture, strings[2:]))
        case "audio" if summary.HasField("audio"):
            return [_sound(summary.audio.encoded_audio_string, b"")]
        case "audio":
            return [_sound(*pair) for pair in zip(strings[::2], strings[1::2], strict=True)]
        case "histo":
            return [_old_histogram(summary.histo)]
    return [_new_histogram(summary.tensor)]


def text_table(tensor: Any, description: str) -> list[Attachment]:
    """Return a vector or a matrix of text as a table. Raises ValueError for another shape."""
    sizes = [dimension.size for dimension in tensor.tensor_shape.dim]
    cells = [cell.decode(errors="replace") for cell in tensor.string_val]
    if len(sizes) > 2 or not cells or len(cells) != math.prod(sizes):
        raise ValueError(sizes)
    width = math.prod(sizes[1:])
    rows = [cells[start : start + width] for start in range(0, len(cells), width)]
    is_headed = description == HEADED_TABLE and len(set(rows[0])) == width
    columns = rows.pop(0) if is_headed else list(map(str, range(width)))
    item = Item(kind="table", columns=columns, rows=len(rows))
    return [Attachment(item, media.table_bytes(columns, rows), media.TABLE_SUFFIX)]


def _picture(content: bytes) -> Attachment:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(content), formats=list(_PICTURES)) as picture:
            moves = picture.format != "MPO" and getattr(picture, "is_animated", False)
            item = Item(kind="video" if moves else "image")
            item["width"], item["height"] = picture.size
            return Attachment(item, content, _PICTURES.get(picture.format or "", ".jpg"))
    except (OSError, EOFError, IndexError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(error) from None


def _sound(content: bytes, label: bytes) -> Attachment:
    if content[8:12] != b"WAVE":
        raise ValueError("It is no WAV file.")
    item = Item(kind="audio")
    if label:
        item["caption"] = label.decode(errors="replace")
    return Attachment(item, content, ".wav")


def _old_histogram(histogram: Any) -> Attachment:
    """As TensorBoard reads it: without empty bins at the ends, which are the extreme values."""
    filled = [at for at, count in enumerate(histogram.bucket) if count > 0]
    if not filled:
        return _histogram([], [])
    first, last = filled[0], filled[-1]
    edges = [histogram.min, *histogram.bucket_limit[first:last], histogram.max]
    return _histogram(histogram.bucket[first : last + 1], edges)


def _new_histogram(tensor: Any) -> Attachment:
    try:
        bins = messages("util.tensor_util").make_ndarray(tensor).astype(float)
    except (KeyError, TypeError) as error:
        raise ValueError(error) from None
    if bins.ndim != 2 or bins.shape[1] != 3:
        raise ValueError(bins.shape)
    return _histogram(bins[:, 2].tolist(), [*bins[:, 0], *bins[-1:, 1]])


def _histogram(counts: Sequence[float], edges: Sequence[float]) -> Attachment:
    if not all(map(math.isfinite, (*counts, *edges))) or len(edges) != len(counts) + bool(counts):
        raise ValueError("Its bins are not finite, or not all there.")
    whole = [int(count) if count.is_integer() and abs(count) < 2**53 else count for count in counts]
    return Attachment(media.histogram(whole, edges))
