"""`skelly.Image`."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image

from skelly.base import files
from skelly.base.text import brief
from skelly.errors import BadFile, SkellyError
from skelly.folder.media import Item
from skelly.tracking.media import pixels
from skelly.tracking.media.arrays import Array, as_array, is_tensor
from skelly.tracking.media.value import Encoded, Keep, MediaValue, is_path, read_file

_WANTED = "An image is a path, a PIL image, a matplotlib figure, or an array or tensor of numbers"
# The formats that browsers show. A camera's JPEG is often an MPO to Pillow.
_SUFFIXES = {"PNG": ".png", "JPEG": ".jpg", "MPO": ".jpg", "GIF": ".gif", "WEBP": ".webp"}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


class Image(MediaValue):
    """An image to log: `skelly.metric(sample=skelly.Image(pixels))`.

    Args:
        data: A path, a PIL image, a matplotlib figure, or an array or tensor: grey, CHW or HWC,
            from 0 to 1 or from 0 to 255. A batch becomes a grid. It is copied at once.
        caption: Text to show with it.
    """

    kind = "image"

    def __init__(self, data: Any, caption: object = None) -> None:
        self._content: Encoded | PIL.Image.Image
        remarks: list[str] = []
        # The usual kinds come first: asking about the others shows in a small image's cost.
        if type(data) is np.ndarray or type(data) is PIL.Image.Image:
            self._content, remarks = _of_pixels(data)
            self._size = self._content.size
        elif isinstance(data, Image):
            self._content, self._size = data._content, data._size
            caption = data.caption if caption is None else caption
        elif is_path(data):
            content = read_file(data, self.kind)
            with opened(content, data) as picture:
                self._size = picture.size
                if picture.format in _SUFFIXES:
                    self._content = Encoded(content, _SUFFIXES[picture.format])
                else:
                    self._content, remarks = _of_picture(picture)
        elif figure := _figure_of(data):
            self._content = Encoded(_drawn(figure), ".png")
            self._size = PIL.Image.open(io.BytesIO(self._content.content)).size
        else:
            self._content, remarks = _of_pixels(data)
            self._size = self._content.size
        self._set_caption(caption, remarks)

    def encoded(self) -> Encoded:
        """Return its file, which is made only once."""
        if isinstance(picture := self._content, Encoded):
            return picture
        picture.save(buffer := io.BytesIO(), "PNG")
        self._content = file = Encoded(buffer.getvalue(), ".png")
        return file

    def item(self, keep: Keep) -> Item:
        """Keep it as a PNG, or as the file that it was."""
        return self._file_item(keep, self.encoded(), width=self._size[0], height=self._size[1])


@contextlib.contextmanager
def opened(content: bytes, path: files.StrPath) -> Iterator[PIL.Image.Image]:
    """Yield the picture in a file. It is decoded, since only that shows a file cut short."""
    try:
        # Pillow would hand PostScript to another program.
        PIL.Image.init()
        formats = [name for name in PIL.Image.OPEN if name != "EPS"]
        with PIL.Image.open(io.BytesIO(content), formats=formats) as picture:
            picture.load()
            yield picture
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        is_foreign = isinstance(error, PIL.UnidentifiedImageError)
        why = "this is not an image of pixels" if is_foreign else f"it cannot be read ({error})"
        raise BadFile.at(
            files.absolute(path),
            f"{why}. Give a whole PNG, JPEG, GIF or WebP file, or use skelly.artifact().",
        ) from None


def picture_of(array: Array) -> PIL.Image.Image:
    """Return the picture of uint8 HWC pixels."""
    height, width, channels = array.shape
    return PIL.Image.frombytes(_MODES[channels], (width, height), array.tobytes())


def _figure_of(data: Any) -> Any:
    """Axes, and pyplot itself, stand for their figure."""
    return next((f for f in (data, getattr(data, "figure", None)) if hasattr(f, "savefig")), None)


def _drawn(figure: Any) -> bytes:
    try:
        figure.savefig(buffer := io.BytesIO(), format="png")
    except (ValueError, RuntimeError) as error:
        raise SkellyError(f"Cannot draw the figure {brief(figure)}: {error}") from None
    return buffer.getvalue()


def _of_pixels(data: Any) -> tuple[PIL.Image.Image, list[str]]:
    return _of_picture(data) if isinstance(data, PIL.Image.Image) else _of_array(data)


def _of_picture(picture: PIL.Image.Image) -> tuple[PIL.Image.Image, list[str]]:
    try:
        if picture.mode.startswith(("I", "F")) or 0 in picture.size:
            return _of_array(np.asarray(picture))
        if picture.mode in _PNG_MODES:
            return picture.copy(), []
        converted = picture.convert("RGBA" if picture.mode[-2:] in ("PA", "Ba") else "RGB")
    except (OSError, ValueError) as error:
        raise SkellyError(
            f"Cannot read the image {brief(picture)}: {error}. Log it while its file is open."
        ) from None
    converted.info.pop("icc_profile", None)  # It describes the other colour space.
    return converted, []


def _of_array(data: Any) -> tuple[PIL.Image.Image, list[str]]:
    first = data[0] if isinstance(data, list | tuple) and data else data
    if isinstance(first, PIL.Image.Image):  # Three grey ones would pass for one in colour.
        raise SkellyError(f"{_WANTED}, not {brief(data)}. Log a list of skelly.Image.")
    array = as_array(data, _WANTED)
    ordered = array[..., None] if array.ndim == 2 else None
    if array.ndim in (3, 4):
        ordered = pixels.channels_last(array, prefer_first=is_tensor(first))
    if ordered is None or not array.size:
        raise SkellyError(
            f"An image cannot have the shape {array.shape}. Give (height, width), or put 1, 3 or "
            "4 channels before or after those. For several, log a list of skelly.Image."
        )
    levels, remarks = pixels.as_bytes(ordered)
    return picture_of(pixels.grid(levels) if levels.ndim == 4 else levels), remarks
