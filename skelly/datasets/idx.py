"""The IDX files in which MNIST and Fashion-MNIST come, packed or not."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path

import torch
from torch import Tensor

from skelly.errors import SkellyError

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 0x08


def read_idx(path: Path, dimensions: int) -> Tensor:
    """Return the file's array. Its content, not its name, says if it is packed."""
    try:
        content = path.read_bytes()
        if content.startswith(_GZIP_MAGIC):
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _damaged(path, str(error)) from error
    except OSError as error:
        raise SkellyError(f"Cannot read {path}: {error.strerror}.", kind="io") from error

    start = 4 + 4 * dimensions
    if len(content) < start or content[:4] != bytes([0, 0, _UNSIGNED_BYTES, dimensions]):
        raise _damaged(path, f"it is not an IDX file of bytes in {dimensions} dimensions")
    shape = struct.unpack(f">{dimensions}I", content[4:start])
    if not 0 < len(content) - start == math.prod(shape):
        raise _damaged(path, f"it has {len(content) - start} bytes of data for the shape {shape}")
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=start).view(shape)


def _damaged(path: Path, cause: str) -> SkellyError:
    return SkellyError(
        f"{path} is damaged: {cause}. Replace it, or delete it to download it again.",
        kind="bad_file",
    )
