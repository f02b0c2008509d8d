"""How JSON, files and paths reach the front end, whether they are served or embedded."""

from __future__ import annotations

import os
from pathlib import Path

import orjson

from skelly.base import files
from skelly.base.values import encode
from skelly.report.documents import Document

# A browser runs no script in these when they are the source of an <img>, <audio> or <video>.
CONTENT_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".wav": "audio/wav",
    ".mov": "video/quicktime",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
}
_MAX_EXACT = 2**53


def to_json(document: Document) -> bytes:
    """Return strict JSON. Curves are arrays, in which a value that is not finite becomes null."""
    return orjson.dumps(_spelt(document), option=orjson.OPT_SERIALIZE_NUMPY)


def _spelt(value: object) -> object:
    """Do `encode`, and spell out as well the integers that JavaScript's numbers would round."""
    if type(value) is dict:
        return {key: _spelt(item) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return list(map(_spelt, value))
    if type(value) is int:
        return value if abs(value) < _MAX_EXACT else {"$int": str(value)}
    return encode(value) if type(value) is float else value


def shown_path(path: Path, project: Path) -> str:
    """Return a path as it is typed from the current folder, or else from beside the project."""
    here = files.absolute(os.curdir)
    return path.relative_to(here if project.is_relative_to(here) else project.parent).as_posix()
