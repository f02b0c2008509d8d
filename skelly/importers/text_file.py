"""A file's lines as text, whatever its encoding, line ends or compression."""

from __future__ import annotations

import contextlib
import functools
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, cast

from skelly.base.encodings import decoded
from skelly.base.messages import warn
from skelly.errors import BadFile

MAX_LINE_CHARS = 16 << 20
MAX_WHOLE_CHARS = 100 << 20
_START_BYTES = 4096
_FOREIGN = {
    b"PK\x03\x04": "a zip archive, such as an Excel workbook or a checkpoint",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF file",
}
_CONTROL = re.compile("[\0-\x08\x0e-\x19\x1c-\x1f]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_MARKUP = re.compile(r"\s*<(!doctype|html|\?xml|head|body|table|!--)", re.IGNORECASE)


class NotAHistory(BadFile):
    """A sound file that holds something else, such as a config or a data set."""


class TextFile:
    """A text file that can be read many times.

    Attributes:
        start: Its first few thousand characters.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.suffix = suffix_of(path)
        with self._bytes() as file:
            start = file.read(_START_BYTES)
        self._encoding = encoding or _encoding_throughout(start)
        self._guess: str | None = None
        self.start = start.decode(self._encoding or "utf-8", "replace").lstrip("\ufeff")
        kind = next((kind for mark, kind in _FOREIGN.items() if start.startswith(mark)), None)
        if not kind and len(_CONTROL.findall(self.start.rstrip("\0"))) > 2 + len(self.start) / 50:
            kind = "a binary file"
        if not kind and _MARKUP.match(self.start):
            kind = "a web page or XML"
        if kind:
            raise NotAHistory.at(path, f"it is {kind}. Save the history as CSV or JSON Lines.")
        if not self.start.strip():
            raise NotAHistory.at(path, "it is empty.")

    def lines(self, limit: int = MAX_LINE_CHARS) -> Generator[str, None, None]:
        """Yield each line, ended by a line feed unless the file stops short of one."""
        codec = (self._encoding, "strict") if self._encoding else ("utf-8", "surrogateescape")
        with self._bytes() as file, io.TextIOWrapper(file, *codec) as text:
            for number, line in enumerate(iter(functools.partial(text.readline, limit), ""), 1):
                if len(line) == limit:
                    why = f"it is longer than the limit of {limit >> 20} MiB. Write a row a line."
                    raise BadFile.at(self.path, why, number)
                line = line.replace("\0", "").lstrip("\ufeff").rstrip("\x1a")
                if not line.isascii() and _NOT_UTF8.search(line):
                    line = self._decoded(line.encode("utf-8", "surrogateescape"), number)
                yield line

    def whole(self) -> str:
        """Return all the text, for a format that cannot be streamed."""
        text, size = io.StringIO(), self.path.stat().st_size
        for line in self.lines(MAX_WHOLE_CHARS):
            text.write(line)
            if max(size, text.tell()) > MAX_WHOLE_CHARS:
                raise BadFile.at(
                    self.path,
                    f"it must be parsed whole, and is over the limit of {MAX_WHOLE_CHARS >> 20} "
                    "MiB for that. CSV and JSON Lines may be of any size.",
                )
        return text.getvalue()

    def _decoded(self, line: bytes, number: int) -> str:
        """Read a line that is not UTF-8. Detection is slow, so it is done for the first only."""
        if not self._guess and (read := decoded(line)) and read.is_guess:
            self._guess = read.encoding
            warn(
                f"{self.path}: line {number} is not UTF-8, so it is read as Windows-1252. "
                "If that is wrong, name the encoding with --encoding."
            )
        try:
            return line.decode(self._guess or "utf-8")
        except UnicodeError:
            why = "it is neither UTF-8 nor Windows-1252. Name its encoding with --encoding."
            raise BadFile.at(self.path, why, number) from None

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as file:
                is_packed = file.peek(2).startswith(b"\x1f\x8b")
                yield cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if is_packed else file
        except (EOFError, gzip.BadGzipFile, zlib.error):
            why = "its compressed data is cut short or damaged. Copy it again."
            raise BadFile.at(self.path, why) from None
        except OSError as error:
            raise BadFile.at(self.path, f"it cannot be read: {error.strerror}.") from None
        except UnicodeError:
            why = f"it is cut short, or is not {self._encoding}. Name its encoding with --encoding."
            raise BadFile.at(self.path, why) from None


def _encoding_throughout(start: bytes) -> str | None:
    """Return UTF-16 or UTF-32 if a file starts so.

    The start of any other file settles nothing: its first accent may come a gigabyte later, and a
    log that two machines appended to may have lines in both UTF-8 and Windows-1252.
    """
    reads = (decoded(start[:size]) for size in (4, 6))  # Either may end inside a character.
    return next((read.encoding.replace("_", "-") for read in reads if read and read.is_wide), None)


def suffix_of(path: Path) -> str:
    """Return the extension in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
