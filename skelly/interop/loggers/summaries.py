"""Turning the arguments of `SummaryWriter` into media, by TensorBoard's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw

from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.tracking.media import pixels
from skelly.tracking.media.arrays import Array, as_array
from skelly.tracking.media.audio import Audio
from skelly.tracking.media.histogram import DEFAULT_BINS, Histogram, between_edges, of_counts
from skelly.tracking.media.image import Image, picture_of
from skelly.tracking.media.video import Video

__all__ = [
    "Audio",
    "Image",
    "Video",
    "histogram",
    "picture",
    "raw_histogram",
    "video",
    "with_boxes",
]


def picture(given: Any, dataformats: str) -> PIL.Image.Image:
    """Return an image, or a batch as a grid."""
    if isinstance(given, PIL.Image.Image):
        return given
    return picture_of(pixels.grid(_levels(given, dataformats, "NHWC")))


def video(given: Any, dataformats: str, fps: float) -> Video:
    """Return a video, or a batch as a grid."""
    frames = pixels.grid(_levels(given, dataformats, "NTHWC"))
    return Video(frames, fps)


def _levels(given: Any, dataformats: str, wanted: str) -> Array:
    """Return uint8 with the wanted axes. Any other type is taken to run from 0 to 1."""
    array, axes = as_array(given, "Pixels must be an array of numbers"), dataformats.upper()
    if array.dtype != np.uint8:
        array = (np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    missing = "".join(set("NC") - set(axes))
    if array.ndim != len(axes) or sorted(missing + axes) != sorted(wanted):
        raise SkellyError(
            f"Pixels of shape {array.shape} do not fit dataformats={dataformats!r}. Name each "
            f"axis once, as in {wanted!r}; N and C may be left out."
        )
    array = array.reshape((1,) * len(missing) + array.shape)
    array = array.transpose([(missing + axes).index(axis) for axis in wanted])
    *_, height, width, channels = array.shape
    if channels not in pixels.CHANNELS or not array.size:
        raise SkellyError(
            f"With dataformats={dataformats!r}, this image is {height} by {width} with {channels} "
            "channels. It needs pixels, and 1, 3 or 4 channels."
        )
    return array


def with_boxes(
    plain: PIL.Image.Image, given: Any, labels: Sequence[str] | None, scale: float
) -> PIL.Image.Image:
    """Return a copy of a picture with red boxes, each under any label."""
    boxes = as_array(given, "Boxes must be an array of numbers")
    is_sound = not boxes.size or (boxes.shape[1:] == (4,) and np.isfinite(boxes).all())
    if not is_sound or (labels is not None and len(labels) != len(boxes)):
        raise SkellyError(
            f"The boxes {brief(boxes.tolist())} must be rows of 4 finite numbers, with one label "
            "for each or none."
        )
    size = max(int(plain.width * scale), 1), max(int(plain.height * scale), 1)
    drawn = plain.convert("RGB").resize(size)
    pen = PIL.ImageDraw.Draw(drawn)
    for at, (left, top, right, bottom) in enumerate((boxes * float(scale)).tolist()):
        pen.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], outline="red")
        if labels is not None:
            pen.text((left + 2, top), str(labels[at]), fill="red")
    return drawn


def histogram(values: Any, bins: Any, max_bins: int | None) -> Histogram:
    """Return a histogram of equal bins, or of the given edges."""
    if isinstance(bins, str | None):
        bins = DEFAULT_BINS
    given = as_array(bins, "bins must be a number or a list of edges")
    if given.ndim:
        return between_edges(values, given)
    count = min(given.item(), max_bins or given.item())
    return Histogram(values, int(count) if float(count).is_integer() else count)


def raw_histogram(low: Any, high: Any, limits: Any, counts: Any) -> Histogram:
    """Return a histogram from its buckets' upper limits. The outer ones may be far off."""
    wanted = "A raw histogram takes real numbers"
    low, high, limits, counts = (as_array(x, wanted).ravel() for x in (low, high, limits, counts))
    if len(limits) != len(counts) or (len(low), len(high)) != (1, 1):
        raise SkellyError(
            f"A raw histogram has {len(limits)} limits for {len(counts)} counts. Give each "
            "bucket's upper limit, and one number each as min and max."
        )
    if not (filled := np.flatnonzero(counts)).size:
        return Histogram(())
    first, end = filled[0], filled[-1] + 1
    edges = np.concatenate([low, limits])[first : end + 1].astype(np.float64)
    return of_counts(counts[first:end], edges.clip(low[0], high[0]))
