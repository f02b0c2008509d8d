"""`skelly.Video`."""

from __future__ import annotations

import io
import itertools
import math
from collections.abc import Iterator
from typing import Any

import PIL.Image

from skelly.base.text import brief
from skelly.base.values import is_real, unwrapped
from skelly.errors import SkellyError
from skelly.folder.media import Item
from skelly.tracking.media import pixels
from skelly.tracking.media.arrays import Array, as_array, is_tensor
from skelly.tracking.media.containers import identified
from skelly.tracking.media.image import opened, picture_of
from skelly.tracking.media.value import Encoded, Keep, MediaValue, is_path, read_file

_WANTED = "A video is a path, or frames of one size as arrays, tensors or PIL images"
_MAX_SIDE = 16_383  # WebP's own limit.
_MAX_FPS = 90  # Browsers show a frame of 10 ms or less for 100 ms.
_MIN_FPS = 0.001


class Video(MediaValue):
    """A video to log: `skelly.metric(rollout=skelly.Video(frames, fps=30))`.

    Args:
        data: The path of an MP4, WebM, GIF, WebP or PNG file. Or frames, as a list or along an
            array's first axis, each as `Image` takes its pixels. It is copied at once.
        fps: Frames per second. A file has its own.
        caption: Text to show with it.
    """

    kind = "video"

    def __init__(self, data: Any, fps: float = 10, caption: object = None) -> None:
        self._content: Encoded | Array
        self._fps = _checked_fps(fps)
        self._facts: dict[str, float] = {}
        remarks: list[str] = []
        if is_path(data):
            self._content = identified(read_file(data, "video"), data, "video")
            if self._content.suffix not in (".mp4", ".webm"):
                with opened(self._content.content, data) as picture:
                    picture.seek(getattr(picture, "n_frames", 1) - 1)
                    picture.load()
                    self._facts = {"width": picture.width, "height": picture.height}
        else:
            frames, remarks = pixels.as_bytes(_ordered(data))
            frames = pixels.grid(frames) if frames.ndim == 5 else frames
            count, height, width, _ = frames.shape
            if max(height, width) > _MAX_SIDE:
                raise SkellyError(
                    f"This video's frames are {width:,} by {height:,} pixels; the limit is "
                    f"{_MAX_SIDE:,} a side. Make them smaller.",
                    kind="too_large",
                )
            self._content = frames
            self._facts = {"width": width, "height": height, "duration_s": count / self._fps}
        self._set_caption(caption, remarks)

    def item(self, keep: Keep) -> Item:
        """Keep it as a lossless animated WebP, or as the file that it was."""
        if not isinstance(file := self._content, Encoded):
            self._content = file = Encoded(_animation(file, self._fps), ".webp")
        return self._file_item(keep, file, **self._facts)


def _checked_fps(given: Any) -> float:
    fps = unwrapped(given)
    if not is_real(fps) or isinstance(fps, bool) or not _MIN_FPS <= fps < math.inf:
        raise SkellyError(f"fps must be a number from {_MIN_FPS} up, not {brief(given)}.")
    return float(fps)


def _ordered(data: Any) -> Array:
    """Return frames as THWC, or a batch of videos as NTHWC."""
    first = data
    if isinstance(data, list | tuple | Iterator):
        # A generator may yield one buffer again and again.
        data = [_frame(each) for each in data] if isinstance(data, Iterator) else data
        data = [each.convert("RGB") if _is_picture(each) else each for each in data]
        first = data[0] if data else None
    array = as_array(data, _WANTED)
    ordered = None
    if array.ndim in (4, 5):
        ordered = pixels.channels_last(array, prefer_first=is_tensor(first))
    elif array.ndim == 3 and array.shape[-1] not in pixels.CHANNELS:  # That would be one image.
        ordered = array[..., None]
    if ordered is None or not array.size:
        raise SkellyError(
            f"A video cannot have the shape {array.shape}. Give (frames, height, width), or put "
            "1, 3 or 4 channels before the height or after the width."
        )
    return ordered


def _is_picture(frame: Any) -> bool:
    """A palette's indices are no colours. Deeper pixels are scaled as an array's are."""
    return isinstance(frame, PIL.Image.Image) and not frame.mode.startswith(("I", "F"))


def _frame(frame: Any) -> Any:
    if is_tensor(frame):
        return frame.detach().clone()
    return frame.copy() if hasattr(frame, "copy") else frame


def _animation(frames: Array, fps: float) -> bytes:
    stride = math.ceil(fps / _MAX_FPS)
    # Whole milliseconds are rounded from the start, so that their errors do not add up.
    times_ms = [round(at * 1000 / fps) for at in range(0, len(frames) + stride, stride)]
    first, *rest = map(picture_of, frames[::stride])
    first.save(
        buffer := io.BytesIO(),
        "WEBP",
        save_all=True,
        append_images=rest,
        duration=[end - start for start, end in itertools.pairwise(times_ms)],
        lossless=True,
        quality=0,  # With `lossless`, this and `method` only set the effort.
        method=0,
    )
    return buffer.getvalue()
