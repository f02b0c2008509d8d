"""What a sync needs from each of its two ends."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Protocol

from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.kinds import travels

TIMES_FILE = ".sync.json"


class File(NamedTuple):
    """A file's size, and when its contents were written, by the clock of whoever wrote them."""

    size: int
    modified_ns: int | None


class TrialCopy(Protocol):
    """One end's copy of a trial, which need not exist yet. Names are relative, with `/`.

    A missing file raises `FileNotFoundError`, and any other failure `SkellyError` or `OSError`.
    """

    def files(self) -> dict[str, File]:
        """List the files that are synced."""

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        """Return a file's bytes, or a range of them."""

    def fetch(self, name: str, path: Path) -> None:
        """Copy a file to a local path."""

    def store(self, name: str, fill: Callable[[Path], object], modified_ns: int | None) -> None:
        """Replace a file, whole or not at all, with what `fill` writes to a local path."""

    def are_twins(self, name: str, other: str) -> bool:
        """Say whether two listed files are known to hold the same bytes, downloading neither."""

    def store_twin(self, name: str, twin: str, modified_ns: int | None, *, may_link: bool) -> bool:
        """Replace a file with one that is here already, and say whether this end can."""

    def holds(self, record: CheckpointRecord, place: str) -> bool | None:
        """Say whether a file or folder is that checkpoint; None if it would take a download."""

    def store_from(
        self, name: str, holder: TrialCopy, twin: str, modified_ns: int | None, *, may_link: bool
    ) -> bool:
        """As `store_twin`, with a listed file of another trial at this end."""

    def replacing(self, place: str, outdated: Collection[str]) -> AbstractContextManager[None]:
        """Enclose the changes to a checkpoint's folder, so that it never mixes old and new files.

        Args:
            place: A folder, or a file that becomes one, or the reverse.
            outdated: Its files that go, whether or not the block stores them anew.
        """

    def remove(self, name: str) -> None:
        """Delete a file."""

    def pinning(self, sent: Collection[str]) -> AbstractContextManager[None]:
        """Hold still the checkpoints that a place with the files `sent` lacks, if they can move."""

    def set_time(self, name: str, modified_ns: int) -> None:
        """Note when a file's contents were written."""

    def receiving(self) -> AbstractContextManager[None]:
        """Enclose all changes."""

    def locked(self) -> AbstractContextManager[None]:
        """Keep others from changing `trial.json`, where that is possible."""


class Side(Protocol):
    """A project in a folder or at a URL. Its `str` is fit to show: it holds no credentials."""

    def trial_ids(self) -> list[str]:
        """List the trials, raising `SkellyError` if the place cannot be used."""

    def trial(self, trial_id: str) -> TrialCopy:
        """Return its copy of a trial."""

    def read_defaults(self) -> bytes | None:
        """Return its `skelly.toml`, if it has one."""

    def create_defaults(self, text: bytes) -> None:
        """Give it the `skelly.toml` that it lacks, whole or not at all."""


def stays_inside(name: str) -> bool:
    """Say whether a name that came from elsewhere lies below its folder, on any system."""
    parts = name.replace("\\", "/").split("/")
    return not (PureWindowsPath(name).anchor or "\0" in name or {"", ".", ".."} & set(parts))


def is_synced(name: str) -> bool:
    """Say whether a sync copies a trial's file. Folders with a leading dot are tools' own."""
    is_in_hidden_folder = any(folder.startswith(".") for folder in name.split("/")[:-1])
    return travels(name) and not is_in_hidden_folder and name != TIMES_FILE
