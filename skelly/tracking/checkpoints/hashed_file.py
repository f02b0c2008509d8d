"""Writing a file while another thread takes its SHA-256, so that a save waits for only one."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Larger pieces leave the CPU's cache between read and hash, and make the kernel find huge pages.
_CHUNK_BYTES = 2**20
_THREAD_FROM_BYTES = 2**22
_IDLE_S = 0.001


class HashedFile(io.RawIOBase):
    """What `writing` yields.

    Attributes:
        sha256: Set once the file is whole.
        failure: The error of a write, which torch would report as a RuntimeError of its own.
    """

    def __init__(self, path: Path) -> None:
        self.sha256 = ""
        self.failure: OSError | None = None
        self._path, self._pid = path, os.getpid()
        # Unbuffered, since a child forked meanwhile would write its copy of a buffer.
        self._file = io.FileIO(path, "w")
        self._written = self._hashed = 0
        self._hash = hashlib.sha256()
        self._is_written = self._is_abandoned = False
        self._hasher: threading.Thread | None = None

    def writable(self) -> bool:
        """Say yes."""
        return True

    def tell(self) -> int:
        """Return how much has been written."""
        return self._written

    def fileno(self) -> int:
        """Return the file's descriptor."""
        return self._file.fileno()

    def close(self) -> None:
        """Leave that to `writing`."""

    def write(self, data: Any) -> int:
        """Write all of `data`. After a failure, drop it: torch goes on to finish its archive."""
        view = memoryview(data).cast("B")
        rest = view if os.getpid() == self._pid and self.failure is None else view[:0]
        while rest and not self._is_abandoned:
            try:
                count = self._file.write(rest[:_CHUNK_BYTES]) or 0
            except OSError as error:
                self.failure = error
                raise
            self._written, rest = self._written + count, rest[count:]
            if self._hasher is None and self._written >= _THREAD_FROM_BYTES:
                self._hasher = threading.Thread(target=self._follow, name="skelly-hasher")
                with contextlib.suppress(RuntimeError):  # Python is exiting; `_finish` hashes.
                    self._hasher.start()
        return len(view)

    def _follow(self) -> None:
        with contextlib.suppress(OSError):  # `_finish` goes on from there, and meets it again.
            self._hash_to_end()

    def _hash_to_end(self) -> None:
        """The bytes come from the page cache. The writer's own are gone once `write` returns."""
        chunk = memoryview(bytearray(min(_CHUNK_BYTES, self._written)))
        with io.FileIO(self._path) as file:
            file.seek(self._hashed)
            while not self._is_abandoned:
                is_last, waiting = self._is_written, self._written - self._hashed
                if is_last and not waiting:
                    return
                if not is_last and waiting < len(chunk):
                    time.sleep(_IDLE_S)
                    continue
                if not (count := file.readinto(chunk[:waiting])):
                    raise OSError(0, "the file is shorter than what was written to it")
                self._hash.update(chunk[:count])
                self._hashed += count

    def _finish(self) -> None:
        if self.failure is not None:
            raise self.failure
        self._is_written = True
        os.fsync(self._file.fileno())
        if self._hasher is not None and self._hasher.is_alive():
            self._hasher.join()
        self._hash_to_end()
        self.sha256 = self._hash.hexdigest()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[HashedFile]:
    """Yield a new file, which is on the disk and has its hash when the block ends."""
    file = HashedFile(path)
    try:
        yield file
        file._finish()
    except Exception:
        if file.failure is not None:
            raise file.failure from None
        raise
    finally:
        file._is_abandoned = True
        file._file.close()
