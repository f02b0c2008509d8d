"""Telling from its first bytes whether a file is sound or film that a browser can play."""

from __future__ import annotations

import re
from typing import Literal

from skelly.base import files
from skelly.errors import BadFile
from skelly.tracking.media.value import Encoded

_SIGNATURES = {
    "audio": {
        ".wav": rb"RIFF....WAVE",
        ".mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
        ".flac": rb"fLaC",
        ".ogg": rb"OggS",
        ".m4a": rb"....ftyp",
    },
    "video": {
        ".mp4": rb"....ftyp",
        ".webm": rb"\x1aE\xdf\xa3",
        ".gif": rb"GIF8[79]a",
        ".webp": rb"RIFF....WEBP",
        ".png": rb"\x89PNG.*?acTL",
    },
}
_NEEDED_PARTS = {".mp4": [b"moov"], ".m4a": [b"moov"], ".wav": [b"fmt ", b"data"]}


def identified(content: bytes, path: files.StrPath, kind: Literal["audio", "video"]) -> Encoded:
    """Return a file with the suffix of what it holds, whatever it was called."""
    signatures = _SIGNATURES[kind]
    suffix = next((s for s, start in signatures.items() if re.match(start, content, re.S)), None)
    if suffix is None:
        formats = ", ".join(each[1:].upper() for each in signatures).replace("PNG", "APNG")
        raise BadFile.at(
            files.absolute(path),
            f"this is not {kind} in one of the formats {formats}. Convert it, or keep it with "
            "skelly.artifact().",
        )
    if not all(part in content for part in _NEEDED_PARTS.get(suffix, ())):
        raise BadFile.at(
            files.absolute(path), "it is not whole, so it cannot be played. Close its writer first."
        )
    return Encoded(content, suffix)
