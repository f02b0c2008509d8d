"""What every importer hands to the writer, and what it is asked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from skelly.base.metric_names import Mode
from skelly.base.values import Value
from skelly.folder.record import Status

# An iteration, a Unix time (None if the source keeps none) and the values by name.
SourceRow = tuple[int, float | None, dict[str, Value]]


@dataclass(frozen=True)
class Skipped:
    """Something that is left out, as in `Skipped("run 3f2a", "it was deleted in MLflow")`.

    Attributes:
        is_failure: Whether the user must mend it, which makes the command exit with 1.
    """

    what: str
    why: str
    is_failure: bool = False


@dataclass
class Run:
    """One run of another tool, which becomes one trial.

    Everything below `rows` is read only once the rows are exhausted, so `rows` may fill it in.

    Attributes:
        origin: The file or folder that it comes from.
        stamp: Text that changes whenever the run does, such as `stamp_of(files)`. A run whose
            stamp is that of its last import is not read again.
        rows: Streams the rows in order. May be called twice, and may raise `Unreadable`.
        own_id: The tool's own unique id, by which the run is known wherever it moves. Without
            one, it is known by `origin` and `part`, or by its content.
        part: Tells apart the runs of one `origin`.
        mark: What stays with the run and no later run at its `origin` has, such as its oldest
            file's unique name. It shows a run to be the same though a restart replaced its rows.
        started_at: Unix time. Default: the first row's time, else when `origin` last changed.
        ended_at: Unix time. Default: the latest row's time.
        left_out: What a trial cannot hold, counted by a plural noun phrase, such as "histograms".
    """

    origin: Path
    stamp: str
    rows: Callable[[], Iterable[SourceRow]]
    own_id: str | None = None
    part: str = ""
    mark: str | None = None
    name: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    monitors: dict[str, Mode] = field(default_factory=dict)
    status: Status = "completed"
    error: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    left_out: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The command line's SOURCE, as an absolute path, and its flags for reading tables."""

    source: Path
    step: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None

    @property
    def flags(self) -> str:
        """The flags that were given, as text. A run read with others is read again."""
        given = {name: value for name, value in vars(self).items() if name != "source" and value}
        return " ".join(f"{name}={value!a}" for name, value in given.items())

    def name_for(self, path: Path) -> str:
        """Name a run after its place under SOURCE."""
        if path == self.source or not path.is_relative_to(self.source):
            return path.name if path.is_dir() else path.stem
        relative = path.relative_to(self.source)
        return (relative if path.is_dir() else relative.with_suffix("")).as_posix()


@dataclass(frozen=True)
class Claim:
    """An importer's answer for one path.

    Attributes:
        runs: Lazy; may raise `Unreadable`, which leaves out what it had not yet yielded.
        used: The files and folders that no other importer, and no further look, should get.
    """

    runs: Iterator[Run | Skipped]
    used: Iterable[Path]


class Importer(Protocol):
    """A module that reads one tool's files."""

    TOOL: str

    def claim(self, folder: Path, entries: list[Path], request: Request) -> Claim | None:
        """Recognise the tool's files among a folder's unused entries, cheaply.

        `entries` is in natural order. If SOURCE is a file, it is the only entry.
        """


def stamp_of(files: Iterable[Path]) -> str:
    """Return text that changes whenever one of these files does."""
    stats = ((file.name, file.stat()) for file in files if file.exists())
    return " ".join(f"{name}:{stat.st_size}:{stat.st_mtime_ns}" for name, stat in stats)
