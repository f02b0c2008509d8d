"""How an array becomes a picture: which axis is which, and which values are black and white."""

from __future__ import annotations

import math

import numpy as np

from skelly.tracking.media.arrays import Array

CHANNELS = (1, 3, 4)

_COLUMNS = 8
_OVERSHOOT = 0.1  # Resizing and decoders go a little past the ends of a range.
# Fractions below this are features or normalised pixels, and no picture from 0 to 255.
_DARKEST_PEAK = 16
_MAGENTA = (255, 0, 255, 255)


def channels_last(array: Array, *, prefer_first: bool) -> Array | None:
    """End an array's axes with HWC, given CHW or HWC. Return None if it has neither."""
    is_first, is_last = array.shape[-3] in CHANNELS, array.shape[-1] in CHANNELS
    if is_first and (prefer_first or not is_last):
        return array.swapaxes(-3, -2).swapaxes(-2, -1)
    return array if is_last else None


def grid(batch: Array) -> Array:
    """Lay out the first axis of N...HWC in rows of eight pictures."""
    if len(batch) == 1:
        return np.asarray(batch[0])
    count, *between, height, width, channels = batch.shape
    columns = min(count, _COLUMNS)
    padded = np.pad(batch, [(0, -count % columns), *[(0, 0)] * (batch.ndim - 1)])
    tiles = padded.reshape(-1, columns, *between, height, width, channels)
    return np.moveaxis(tiles, (0, 1), (-5, -3)).reshape(*between, -1, columns * width, channels)


def as_bytes(array: Array) -> tuple[Array, list[str]]:
    """Return a uint8 copy of ...HWC pixels, and remarks on whatever the viewer would not assume."""
    if array.dtype == np.uint8:
        return array.copy(), []
    if array.dtype == np.bool_:
        return array.astype(np.uint8, order="C") * np.uint8(255), []
    low, high = float(array.min()), float(array.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        return _with_gaps(array)
    black, white = _ends(array, low, high)
    is_usual = black == 0 and white in (1, 255)
    remarks = [] if is_usual else [f"black is {black:.4g}, white is {white:.4g}"]
    return _scaled(array, black, white), remarks


def _ends(array: Array, low: float, high: float) -> tuple[float, float]:
    """Choose the values that stand for black and for white."""
    if array.dtype.kind != "f":
        if low >= 0 and high <= 255:
            return 0, 255
    elif low >= -_OVERSHOOT * high:
        if high <= 1 + _OVERSHOOT:
            return 0, 1
        is_bright = high >= _DARKEST_PEAK
        if high <= 255 * (1 + _OVERSHOOT) and (is_bright or not (array % 1).any()):
            return 0, 255
    elif max(-low, high) <= 1 + _OVERSHOOT:
        return -1, 1
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def _scaled(array: Array, black: float, white: float) -> Array:
    if array.ndim > 3:  # Frame by frame, so that a long video is never held as floats twice.
        return np.stack([_scaled(part, black, white) for part in array])
    if black == 0 and white in (1, 255):
        levels = np.multiply(array, 255 / white, dtype=np.float32)
    else:
        size = max(abs(black), abs(white))  # The difference of the two may overflow.
        shares = array.astype(np.float64) / size - black / size
        levels = shares * (255 / (white / size - black / size))
    levels += 0.5
    pixels: Array = levels.clip(0, 255, out=levels).astype(np.uint8, order="C")
    return pixels


def _with_gaps(array: Array) -> tuple[Array, list[str]]:
    is_finite = np.isfinite(array)
    filler = array[is_finite].min() if is_finite.any() else 0
    pixels, remarks = as_bytes(np.where(is_finite, array, filler))
    if pixels.shape[-1] == 1:
        pixels = pixels.repeat(3, axis=-1)
    pixels[~is_finite.all(axis=-1)] = _MAGENTA[: pixels.shape[-1]]
    return pixels, [*remarks, "NaN and infinities are magenta"]
