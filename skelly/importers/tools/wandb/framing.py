"""A `.wandb` file's framing: a header, then records in checked fragments, as in LevelDB's log."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from skelly.errors import BadFile

MAGIC = b":W&B\xe1\xbe"
BLOCK_BYTES = 2**15

_HEADER = MAGIC + b"\0"  # The last byte is the format's version.
_FRAGMENT = struct.Struct("<IHB")  # A checksum, a length and a type.
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_SEEDS = [zlib.crc32(bytes([kind])) for kind in range(256)]  # A checksum covers the type too.


class RecordFile:
    """A file as long as it was when this object was made, so that every pass agrees.

    Attributes:
        is_torn: Whether it ends inside a record. Known once it has been read to the end.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.is_torn = False

    def records(self) -> Iterator[bytes]:
        """Yield each whole record, having checked it. Raises `BadFile` at any damage."""
        unpack, crc32 = _FRAGMENT.unpack_from, zlib.crc32
        pieces: list[bytes] = []
        begun = 0  # Where the record of `pieces` starts.
        with open(self.path, "rb") as file:
            for offset in range(0, self.size, BLOCK_BYTES):
                block = file.read(min(BLOCK_BYTES, self.size - offset))
                at, end = (0 if offset else self._past_header(block)), len(block)
                while at + 7 <= end:
                    checksum, length, kind = unpack(block, at)
                    stop = at + 7 + length
                    data = block[at + 7 : stop]
                    if not pieces:
                        begun = offset + at
                    if stop > end or crc32(data, _SEEDS[kind]) != checksum:
                        if not _is_unfinished(block, at, file, self.size - offset - end):
                            raise self._damaged(begun)
                        self.is_torn = True
                        return
                    if kind not in ((_MIDDLE, _LAST) if pieces else (_WHOLE, _FIRST)):
                        raise self._damaged(begun)
                    if kind == _WHOLE:
                        yield data
                    elif kind == _LAST:
                        yield b"".join((*pieces, data))
                        pieces = []
                    else:
                        pieces.append(data)
                    at = stop
                # What is too short for a fragment at a block's end is filler.
                self.is_torn = bool(pieces) or (at != end and at + 7 <= BLOCK_BYTES)

    def _past_header(self, block: bytes) -> int:
        if _HEADER.startswith(block[: len(_HEADER)]):
            return len(_HEADER)
        if block.startswith(MAGIC):
            raise BadFile(
                f"{self.path} is in version {block[len(MAGIC)]} of W&B's format, and this skelly "
                "reads version 0. Upgrade skelly, or export the run from W&B as CSV.",
                kind="newer_format",
            )
        raise BadFile(
            f"{self.path} does not start as W&B's run files do. If it is compressed, or stands "
            "for a file in Git LFS, put the file itself there; otherwise move it away."
        )

    def _damaged(self, offset: int) -> BadFile:
        return BadFile(
            f"{self.path} is damaged: the record at byte {offset} fails its check. Copy the file "
            f"again, or cut it to {offset} bytes to import what comes before."
        )


def _is_unfinished(block: bytes, at: int, file: BinaryIO, bytes_after: int) -> bool:
    """Tell a fragment that a kill or a power cut left unfinished from one that is damaged."""
    checksum, length, kind = _FRAGMENT.unpack_from(block, at)
    stop = at + 7 + length
    if stop > BLOCK_BYTES or kind > _LAST:
        return False
    # If fewer bytes pass the check, then the fragment is whole and its length is damaged.
    partial = _SEEDS[kind]
    for index in range(at + 7, min(stop, len(block))):
        if partial == checksum:
            return False
        partial = zlib.crc32(block[index : index + 1], partial)
    if stop > len(block):
        return bool(partial != checksum)
    # A power cut may leave a file its size, with zeros for its last blocks.
    sizes = (min(BLOCK_BYTES, left) for left in range(bytes_after, 0, -BLOCK_BYTES))
    return not block[stop - 1 :].strip(b"\0") and not any(file.read(n).strip(b"\0") for n in sizes)
