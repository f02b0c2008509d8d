"""A project at an fsspec URL, as one end of a sync."""

from __future__ import annotations

import contextlib
import errno
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson

from skelly.base import files
from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.base.secrets import MASK, scrub
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.kinds import copy_order, lies_in
from skelly.folder.names import DEFAULTS, MEDIA, TRIALS
from skelly.remote.side import TIMES_FILE, File, TrialCopy, is_synced, stays_inside

_S3 = ("s3", "s3a")
# An upload to these appears whole or not at all, and making a folder would make a bucket.
_BUCKET_STORES = (*_S3, "gs", "gcs", "abfs", "abfss", "az")
_KEYS_PER_PAGE = 1000  # Of a bucket's listing.
# In the file of times, a key that is no file's name.
_TWINS = "/twins"
# Greedy, because a secret key may hold `/` and `@`.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/]*:.*|[^/]*)(?=@)|(?<=\?).+")


def masked(url: str) -> str:
    """Return a URL without its user, password and query."""
    return _CREDENTIALS.sub(MASK, url)


def _is_missing(error: Exception) -> bool:
    """SMB's client has the usual error number, but not the usual class."""
    return isinstance(error, FileNotFoundError) or getattr(error, "errno", None) == errno.ENOENT


class Storage:
    """A project in a bucket, or on any other filesystem that fsspec can write."""

    def __init__(self, url: str) -> None:
        self._url = url
        protocol, _, rest = url.rpartition("::")[2].partition("://")
        self._protocol = protocol.lower()
        self.has_buckets = self._protocol in _BUCKET_STORES
        fsspec = require("fsspec", purpose=str(self))
        self._check(rest, fsspec.available_protocols())
        with self.reaching():
            url = url.replace(f"{protocol}://", f"{self._protocol}://")
            self.fs, root = fsspec.core.url_to_fs(url)
        self._root: str = root.rstrip("/")

    def _check(self, rest: str, known: list[str]) -> None:
        if self._protocol not in known:
            raise UsageError(f"{self} has an unknown protocol. {suggest(self._protocol, known)}")
        if self._protocol in ("http", "https"):
            raise UsageError(f"{self} is a web address. Give one such as s3://bucket/path.")
        if self.has_buckets and not rest.partition("/")[0]:
            raise UsageError(f"{self} names no bucket. Write {self._protocol}://bucket/path.")
        if self._protocol in _S3:
            if masked(self._url) != self._url:
                raise UsageError(
                    f"{self} holds credentials or options, which S3 does not read from a URL. Set "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and write s3://bucket/path."
                )
            require("s3fs", purpose=str(self))

    def __str__(self) -> str:
        return masked(self._url)

    @contextlib.contextmanager
    def reaching(self, *, may_be_missing: bool = False) -> Iterator[None]:
        """Turn a failure into one message without credentials."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - each filesystem raises its client's own
            if may_be_missing and _is_missing(error):
                raise FileNotFoundError(errno.ENOENT, self._explain(error).rstrip(".")) from None
            raise SkellyError(
                f"Cannot use {self}: {self._explain(error)}", kind="external"
            ) from None

    def _explain(self, error: Exception) -> str:
        cause = str(error).rstrip(".") or type(error).__name__
        for secret in _CREDENTIALS.findall(self._url):
            password = secret.partition(":")[2]
            for spelling in filter(None, (secret, password, unquote(password))):
                cause = cause.replace(spelling, MASK)
        cause = scrub(cause)
        if isinstance(error, PermissionError) or "Credential" in type(error).__name__:
            if self._protocol in _S3:
                return f"{cause}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            return f"{cause}. Check your credentials."
        return f"{cause}."

    def trial_ids(self) -> list[str]:
        """List the trials."""
        folder = f"{self._root}/{TRIALS}"
        with self.reaching():
            self.fs.invalidate_cache()
            try:
                entries = self.fs.ls(folder, detail=True)
            except OSError as error:
                if not _is_missing(error):
                    raise
                self._check_bucket()
                return []
        names = {
            entry["name"].rstrip("/").rpartition("/")[2]
            for entry in entries
            if entry["type"] == "directory"
        }
        return sorted(name for name in names if stays_inside(name) and not name.startswith("."))

    def _check_bucket(self) -> None:
        bucket = self._root.partition("/")[0]
        try:
            if self.has_buckets:
                self.fs.ls(bucket)
        except FileNotFoundError:
            raise SkellyError(
                f"the bucket {bucket!r} does not exist. Check its name, or create it first."
            ) from None
        except PermissionError:  # A policy may allow only the project's own prefix.
            return

    def trial(self, trial_id: str) -> StorageTrial:
        """Return its copy of a trial."""
        return StorageTrial(self, f"{self._root}/{TRIALS}/{trial_id}")

    def read_defaults(self) -> bytes | None:
        """Return its `skelly.toml`, if it has one."""
        try:
            return StorageTrial(self, self._root).read(DEFAULTS)
        except FileNotFoundError:
            return None

    def create_defaults(self, text: bytes) -> None:
        """Upload `skelly.toml`."""
        StorageTrial(self, self._root).store(DEFAULTS, lambda path: path.write_bytes(text), None)


class StorageTrial:
    """A trial's files. An upload loses a file's time, so times are kept in a file beside them."""

    def __init__(self, storage: Storage, folder: str) -> None:
        self._storage, self._fs, self._folder = storage, storage.fs, folder
        self._files: dict[str, File] = {}
        # For a file that was copied from another here: that one's name, and both their checksums.
        self._twins: dict[str, Any] = {}

    def files(self) -> dict[str, File]:
        with self._storage.reaching():
            self._fs.invalidate_cache()
            entries: dict[str, Any] = self._fs.find(self._folder, detail=True)
            if len(entries) >= _KEYS_PER_PAGE:
                # `media/` is listed before the journals, and a push may come between two pages.
                entries |= self._fs.find(f"{self._folder}/{MEDIA}", detail=True)
        times = self._times() if entries else {}
        self._files = {}
        self._twins = twins if isinstance(twins := times.get(_TWINS), dict) else {}
        for path, entry in entries.items():
            name, size = path.removeprefix(f"{self._folder}/"), entry["size"]
            if entry["type"] != "file" or path.endswith("/") or path == self._folder:
                continue
            if name == path or not stays_inside(name):
                warn(f"{path!r} in {self._storage} would leave its trial, so it is not copied.")
            elif is_synced(name):
                match times.get(name):
                    case [noted_size, int(modified_ns)] if noted_size == size:
                        self._files[name] = File(size, modified_ns)
                    case _:
                        self._files[name] = File(size, None)
        return dict(self._files)

    def _times(self) -> dict[str, Any]:
        try:
            return dict(orjson.loads(self.read(TIMES_FILE)))
        except (FileNotFoundError, TypeError, ValueError):  # Contents are compared instead.
            return {}

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        with self._storage.reaching(may_be_missing=True):
            return bytes(self._fs.cat_file(f"{self._folder}/{name}", start=start or None, end=end))

    def fetch(self, name: str, path: Path) -> None:
        with self._storage.reaching(may_be_missing=True):
            self._fs.get_file(f"{self._folder}/{name}", str(path))

    def store(self, name: str, fill: Callable[[Path], object], modified_ns: int | None) -> None:
        # The original may grow or be pruned during the upload, so a copy is sent.
        with tempfile.TemporaryDirectory(prefix="skelly-sync-") as scratch:
            copy = Path(scratch, "upload")
            fill(copy)
            with self._storage.reaching():
                self._put(partial(self._fs.put_file, str(copy)), name)
            self._files[name] = File(copy.stat().st_size, modified_ns)

    def are_twins(self, name: str, other: str) -> bool:
        match self._twins.get(name):
            case [twin, *checksums] if twin == other:
                with contextlib.suppress(FileNotFoundError):
                    return checksums == self._checksums(name, other)
        return False

    def _checksums(self, *names: str) -> list[str]:
        """Return what changes whenever each file is replaced, such as S3's ETag."""
        with self._storage.reaching(may_be_missing=True):
            self._fs.invalidate_cache()
            return [str(self._fs.checksum(f"{self._folder}/{name}")) for name in names]

    def store_twin(self, name: str, twin: str, modified_ns: int | None, *, may_link: bool) -> bool:
        if not self.store_from(name, self, twin, modified_ns, may_link=may_link):
            return False
        self._twins[name] = [twin, *self._checksums(name, twin)]
        return True

    def holds(self, record: CheckpointRecord, place: str) -> None:
        return None

    def store_from(
        self, name: str, holder: TrialCopy, twin: str, modified_ns: int | None, *, may_link: bool
    ) -> bool:
        assert isinstance(holder, StorageTrial)
        try:
            with self._storage.reaching():
                self._put(partial(self._fs.cp_file, f"{holder._folder}/{twin}"), name)
        except SkellyError:  # Some cannot copy, and a policy may forbid it. An upload follows.
            return False
        self._files[name] = File(holder._files[twin].size, modified_ns)
        return True

    @contextlib.contextmanager
    def replacing(self, place: str, outdated: Collection[str]) -> Iterator[None]:
        # No folder can be swapped here. What vouches for the rest goes first, and comes back last.
        for name in sorted(outdated, key=copy_order, reverse=True):
            self.remove(name)
        if outdated and not any(lies_in(name, [place]) for name in self._files):
            with self._storage.reaching():
                path = f"{self._folder}/{place}"
                if not self._storage.has_buckets and self._fs.isdir(path):
                    self._fs.rm(path, recursive=True)
        yield

    def _put(self, write: Callable[[str], object], name: str) -> None:
        path = f"{self._folder}/{name}"
        if self._storage.has_buckets:
            write(path)
            return
        draft = f"{self._folder}/{files.aside(Path('upload')).name}"
        self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        write(draft)
        try:
            self._fs.mv(draft, path)
        except OSError as error:  # Some, such as SMB, do not move a file over another.
            if not (isinstance(error, FileExistsError) or error.errno == errno.EEXIST):
                raise
            self._swap(draft, path)

    def _swap(self, draft: str, path: str) -> None:
        old = f"{draft}.old"
        self._fs.mv(path, old)
        try:
            self._fs.mv(draft, path)
        except BaseException:
            self._fs.mv(old, path)
            raise
        self._fs.rm_file(old)

    def remove(self, name: str) -> None:
        with self._storage.reaching():
            self._fs.rm_file(f"{self._folder}/{name}")
        del self._files[name]

    def pinning(self, sent: Collection[str]) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def set_time(self, name: str, modified_ns: int) -> None:
        self._files[name] = self._files[name]._replace(modified_ns=modified_ns)

    @contextlib.contextmanager
    def receiving(self) -> Iterator[None]:
        yield
        twins = {name: note for name, note in self._twins.items() if name in self._files}
        times = orjson.dumps({name: list(f) for name, f in self._files.items()} | {_TWINS: twins})
        self.store(TIMES_FILE, lambda path: path.write_bytes(times), None)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
