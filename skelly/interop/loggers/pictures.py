"""Turning the arrays that TensorBoard takes as images into one picture."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from skelly.errors import SkellyError

_COLUMNS = 8


def picture(pixels: Any, dataformats: str) -> Image.Image:
    """Return an image, or a batch as a grid. Any type but uint8 is taken to run from 0 to 1."""
    if isinstance(pixels, Image.Image):
        return pixels
    if hasattr(pixels, "detach"):
        pixels = pixels.detach().cpu()
        pixels = pixels.float() if pixels.is_floating_point() else pixels  # NumPy has no bfloat16.
    axes = dataformats.upper()
    try:
        array = np.asarray(pixels)
        if array.dtype != np.uint8:
            array = (np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SkellyError(f"An image must be an array of numbers: {error}") from None
    if array.ndim != len(axes) or "".join(sorted(axes)) not in ("HW", "CHW", "HNW", "CHNW"):
        raise SkellyError(
            f"An image of shape {array.shape} does not fit dataformats={dataformats!r}. Name each "
            "axis once, as in 'CHW', 'HWC', 'HW' or 'NCHW'."
        )
    for missing in sorted(set("NC") - set(axes)):
        array, axes = array[None], missing + axes
    batch = array.transpose([axes.index(axis) for axis in "NHWC"])
    count, height, width, channels = batch.shape
    if channels not in (1, 3, 4) or not batch.size:
        raise SkellyError(
            f"With dataformats={dataformats!r}, this image is {height} by {width} with {channels} "
            "channels. It needs pixels, and 1, 3 or 4 channels."
        )
    columns = min(count, _COLUMNS)
    padded = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = padded.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    grid = grid.reshape(-1, columns * width, channels)
    return Image.fromarray(np.ascontiguousarray(grid[..., 0] if channels == 1 else grid))
