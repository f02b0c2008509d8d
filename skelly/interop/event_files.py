"""TensorBoard's event files: protocol buffers, each framed by its length and two checksums."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google_crc32c import value as crc32c

from skelly.base.extras import require
from skelly.base.values import Value
from skelly.errors import BadFile, SkellyError

TEXT_SUFFIX = "/text_summary"
# The description of an exported table, by which an import knows its columns again.
HEADED_TABLE = "The first row names the columns."

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<QI")
_CHUNK_BYTES = 2**15
_MAX_REMEMBERED_LENGTH = 2**10

_BFLOAT16, _HALF = 14, 19
# By `DataType`: the `struct` format of its packed form, and the field of its other form.
_NUMBERS = {
    1: ("<f", "float_val"),
    2: ("<d", "double_val"),
    3: ("<i", "int_val"),
    4: ("<B", "int_val"),
    5: ("<h", "int_val"),
    6: ("<b", "int_val"),
    9: ("<q", "int64_val"),
    10: ("<?", "bool_val"),
    _BFLOAT16: ("<H", "half_val"),
    17: ("<H", "int_val"),
    _HALF: ("<H", "half_val"),
    22: ("<I", "uint32_val"),
    23: ("<Q", "uint64_val"),
}


def messages(module: str) -> Any:
    """Return one of TensorBoard's modules of protocol buffers."""
    try:
        return require(f"tensorboard.{module}", purpose="Working with event files")
    except SkellyError as error:
        raise BadFile(str(error), kind=error.kind) from None


def number_in(tensor: Any) -> Value | None:
    """Return the number that a tensor of one element holds, or None if it holds another thing."""
    dtype = tensor.dtype
    if dtype not in _NUMBERS:
        return None
    layout, field = _NUMBERS[dtype]
    number: Any
    if packed := tensor.tensor_content:
        if len(packed) != struct.calcsize(layout):
            return None
        (number,) = struct.unpack(layout, packed)
    elif listed := getattr(tensor, field):
        number = listed[0]
    else:  # TensorFlow leaves out a tensor's trailing zeros.
        (number,) = struct.unpack_from(layout, bytes(8))
    if dtype in (_HALF, _BFLOAT16):
        bits = struct.pack("<H", number & 0xFFFF)
        (number,) = struct.unpack(*(("<e", bits) if dtype == _HALF else ("<f", b"\0\0" + bits)))
    value: Value = number
    return value


def is_event_file(path: Path) -> bool:
    """Recognise an event file as TensorBoard does, by its name."""
    name = path.name
    is_named_so = "tfevents" in name and not name.endswith(".profile-empty")
    return is_named_so and not name.startswith(".") and path.is_file()


def frame(record: bytes) -> bytes:
    """Return a record as it is stored."""
    length = _LENGTH.pack(len(record))
    return length + _CHECKSUM.pack(_checksum(length)) + record + _CHECKSUM.pack(_checksum(record))


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class EventFile:
    """An event file as long as it was when this object was made, so that every pass agrees.

    Attributes:
        is_torn: Whether it ends inside a record. Known once it has been read to the end.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_torn = False
        try:
            self._size = path.stat().st_size
        except OSError as error:
            raise self._unopened(error) from None

    def events(self) -> Iterator[Any]:
        """Yield each whole `Event`."""
        return (event for _, event in self.numbered_events())

    def numbered_events(self, containing: bytes = b"") -> Iterator[tuple[int, Any]]:
        """Yield the events whose bytes contain these, each with its place in the file."""
        parse = messages("compat.proto.event_pb2").Event.FromString
        from google.protobuf.message import DecodeError

        try:
            for number, record in enumerate(self.records()):
                if containing in record:
                    yield number, parse(record)
        except DecodeError:
            raise BadFile(
                f"{self.path} holds TensorFlow records that are not TensorBoard events. "
                "Move it away, or take `tfevents` out of its name."
            ) from None

    def records(self) -> Iterator[bytes]:
        """Yield each whole record, having checked it."""
        header_at, checksum_at = _HEADER.unpack_from, _CHECKSUM.unpack_from
        length_checksums: dict[int, int] = {}
        offset, wanted = 0, _HEADER.size
        while offset + wanted <= self._size:
            chunk = self._read(offset, max(wanted, _CHUNK_BYTES))
            if len(chunk) < wanted:
                break
            start, end = 0, len(chunk)
            while start + (wanted := 12) <= end:
                length, checksum = header_at(chunk, start)
                if length_checksums.get(length) != checksum:
                    if _checksum(chunk[start : start + 8]) != checksum:
                        return self._stop_at(offset + start, zeros_from=offset + start + 11)
                    if length < _MAX_REMEMBERED_LENGTH:
                        length_checksums[length] = checksum
                stop = start + (wanted := length + 16)
                if stop > end:
                    break
                record = chunk[start + 12 : stop - 4]
                if _checksum(record) != checksum_at(chunk, stop - 4)[0]:
                    return self._stop_at(offset + start, zeros_from=offset + stop - 1)
                yield record
                start = stop
            offset += start
        # No record is 4 GB long, so these bytes of even an unfinished header are zero.
        if any(self._read(offset, 8)[4:]):
            raise self._damaged(offset)
        self.is_torn = offset < self._size
        return None

    def _stop_at(self, offset: int, zeros_from: int) -> None:
        """Raise, unless this is what a crash leaves: a file whose last blocks were not written."""
        rest = range(zeros_from, self._size, _CHUNK_BYTES)
        is_foreign = any(self._read(offset, 8)[4:])
        if is_foreign or any(self._read(start, _CHUNK_BYTES).strip(b"\0") for start in rest):
            raise self._damaged(offset)
        self.is_torn = True

    def _read(self, offset: int, size: int) -> bytes:
        # Opened anew each time, since a run may have more files than a process may hold open.
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(offset)
                return file.read(min(size, self._size - offset))
        except OSError as error:
            raise self._unopened(error) from None

    def _unopened(self, error: OSError) -> BadFile:
        return BadFile(f"Cannot read {self.path}: {error.strerror or error}.", kind="io")

    def _damaged(self, offset: int) -> BadFile:
        if offset == 0:
            return BadFile(
                f"{self.path} does not start as a TensorBoard event file does. If it is "
                "compressed, unpack it; otherwise move it away."
            )
        return BadFile(
            f"{self.path} is damaged: the record at byte {offset} fails its checksum. Copy the "
            f"file again, or cut it to {offset} bytes to import what comes before."
        )
