"""Turning the bytes of a file that a person saved into text."""

from __future__ import annotations

import codecs
import math
from typing import NamedTuple

# In order of preference. Offered more code pages, the library garbles short files.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "utf_16_le", "utf_16_be"]


class Decoded(NamedTuple):
    """Text, and the codec that it was written in."""

    text: str
    encoding: str

    @property
    def is_guess(self) -> bool:
        """Whether to warn: nearly any bytes pass for Windows-1252."""
        return self.encoding == "cp1252"

    @property
    def is_wide(self) -> bool:
        """Whether it is UTF-16 or UTF-32, in which a line feed is more than one byte."""
        return self.encoding not in ("utf_8", "cp1252")


def decoded(data: bytes) -> Decoded | None:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Return None for anything else."""
    from charset_normalizer import from_bytes  # Not at a trial's start.

    data = data.removeprefix(codecs.BOM_UTF8)
    # The library scores readings as prose, and its best for `5,0.5,→` or `name: “q”` is Chinese.
    # So it is asked for every valid one, and scores next to nothing, which is also much faster.
    matches = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        steps=1,
        chunk_size=4,
        preemptive_behaviour=False,  # A config may well say `encoding: cp1252` of something else.
    )
    valid = {name for match in matches for name in match.could_be_from_charset}
    readings = (Decoded(data.decode(name), name) for name in _ENCODINGS if name in valid)
    return next(filter(_is_credible, readings), None)


def _is_credible(reading: Decoded) -> bool:
    if reading.encoding in ("utf_16_le", "utf_16_be"):  # Nearly any even number of bytes is valid.
        return reading.text[0] <= "\xff"
    return reading.is_wide or "\0" not in reading.text.rstrip("\0")
