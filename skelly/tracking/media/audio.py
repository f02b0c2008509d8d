"""`skelly.Audio`."""

from __future__ import annotations

import contextlib
import io
import wave
from typing import Any

import numpy as np

from skelly.base.text import brief
from skelly.base.values import is_real, unwrapped
from skelly.errors import SkellyError
from skelly.folder.media import Item
from skelly.tracking.media.arrays import Array, as_array
from skelly.tracking.media.containers import identified
from skelly.tracking.media.value import Encoded, Keep, MediaValue, check_size, is_path, read_file

_WANTED = "Audio is a path, or an array or tensor of samples"
_MAX_SAMPLE_RATE = 768_000
_FULL_SCALE = 2**15 - 1


class Audio(MediaValue):
    """A sound to log: `skelly.metric(speech=skelly.Audio(samples, sample_rate=16_000))`.

    Args:
        data: The path of a WAV, MP3, FLAC, Ogg or M4A file. Or samples, mono or stereo either way
            round, as floats from -1 to 1 or as integer PCM. It is copied at once.
        sample_rate: Samples per second. Samples need it, and a file has its own.
        caption: Text to show with it.
    """

    kind = "audio"

    def __init__(self, data: Any, sample_rate: int | None = None, caption: object = None) -> None:
        self._content: Encoded | Array
        self._rate: int | None = None
        self._duration_s: float | None = None
        remarks: list[str] = []
        if is_path(data):
            self._content = identified(read_file(data, "audio"), data, "audio")
            # Python reads only the header of integer WAV, and the other formats play without it.
            with (
                contextlib.suppress(wave.Error, EOFError, RuntimeError, ZeroDivisionError),
                wave.open(io.BytesIO(self._content.content)) as sound,
            ):
                held = len(sound.readframes(sound.getnframes()))  # A stream's header claims more.
                bytes_per_s = sound.getframerate() * sound.getnchannels() * sound.getsampwidth()
                self._duration_s = held / bytes_per_s
                self._rate = sound.getframerate()
            if sample_rate is not None and self._rate not in (None, _checked_rate(sample_rate)):
                raise SkellyError(
                    f"{data} has {self._rate} samples a second, not {sample_rate}. Leave out "
                    "sample_rate for a file.",
                    kind="conflict",
                )
        else:
            samples = _by_channel(as_array(data, _WANTED))
            check_size(2 * samples.size, f"Audio of {len(samples):,} samples")
            self._rate = _checked_rate(sample_rate)
            self._content, remarks = _as_pcm(samples)
            self._duration_s = len(samples) / self._rate
        self._set_caption(caption, remarks)

    def item(self, keep: Keep) -> Item:
        """Keep it as a 16-bit WAV, or as the file that it was."""
        if not isinstance(file := self._content, Encoded):
            with wave.open(buffer := io.BytesIO(), "wb") as sound:
                sound.setparams((file.shape[1], 2, self._rate or 1, len(file), "NONE", ""))
                sound.writeframes(file.tobytes())
            file = Encoded(buffer.getvalue(), ".wav")
        return self._file_item(keep, file, sample_rate=self._rate, duration_s=self._duration_s)


def _checked_rate(given: Any) -> int:
    rate = unwrapped(given)
    if not is_real(rate) or isinstance(rate, bool) or not 1 <= rate <= _MAX_SAMPLE_RATE or rate % 1:
        raise SkellyError(
            f"sample_rate must be a whole number from 1 to {_MAX_SAMPLE_RATE:,}, not "
            f"{brief(given)}. For example: skelly.Audio(samples, sample_rate=16_000)."
        )
    return int(rate)


def _by_channel(array: Array) -> Array:
    """Return samples by time and channel. The shorter axis is taken for the channels."""
    samples = np.atleast_1d(array.squeeze())
    samples = samples[:, None] if samples.ndim == 1 else samples
    if not (array.size and array.ndim) or samples.ndim != 2 or min(samples.shape) > 2:
        raise SkellyError(
            f"Audio cannot have the shape {array.shape}. Give (samples,), or two channels before "
            "or after that. For a batch, log a list of skelly.Audio."
        )
    return samples if samples.shape[1] <= 2 else samples.T


def _as_pcm(samples: Array) -> tuple[Array, list[str]]:
    if samples.dtype in (np.uint8, np.int8):
        silence = 128 if samples.dtype == np.uint8 else 0  # As in an 8-bit WAV.
        return (samples.astype(np.int16) - silence) * 256, []
    if samples.dtype.kind in "iu":
        for bits in (16, 32):
            if -(2 ** (bits - 1)) <= int(samples.min()) <= int(samples.max()) < 2 ** (bits - 1):
                return (samples >> (bits - 16)).astype(np.int16), []
    levels, remarks = samples.astype(np.float64), []
    if not (is_finite := np.isfinite(levels)).all():
        levels[~is_finite] = 0
        remarks.append("NaN and infinities are silent")
    if (peak := float(np.abs(levels).max())) > 1:
        levels /= peak
        if peak > 1.001:  # Less is rounding, and nobody hears it.
            remarks.append(f"turned down from a peak of {peak:.4g}")
    return np.rint(levels * _FULL_SCALE).astype(np.int16), remarks
