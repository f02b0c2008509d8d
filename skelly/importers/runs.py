"""What every importer hands to the writer, and what it is asked."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.metric_names import Mode
from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.folder.media import Item
from skelly.folder.record import Status


class Attachment(NamedTuple):
    """An item of media with the content of its file, which is yet to be stored, if it has one."""

    item: Item
    content: bytes | None = None
    suffix: str = ""


@dataclass(frozen=True)
class SourceMedia:
    """The media of one name at one step. They get a row of their own.

    Attributes:
        files: The content and suffix of files that the items already name, as a table's cells do.
    """

    iteration: int
    time: float | None
    name: str
    attachments: list[Attachment]
    files: Sequence[tuple[bytes, str]] = ()


# An iteration, a Unix time (None if the source keeps none) and the values by name.
SourceRow = tuple[int, float | None, dict[str, Value]]
# A Unix time (0 if there is none), a step, a name and its value.
SourcePoint = tuple[float, int, str, Value | list[Attachment]]


@dataclass(frozen=True)
class Skipped:
    """Something that is left out, as in `Skipped("run 3f2a", "it was deleted in MLflow")`.

    Attributes:
        is_failure: Whether the user must mend it, which makes the command exit with 1.
    """

    what: str
    why: str
    is_failure: bool = False

    @classmethod
    def failure(cls, what: object, error: OSError | BadFile) -> Skipped:
        """Report what could not be read, so that what comes after it still is."""
        why = cannot_read(what, error) if isinstance(error, OSError) else error
        return cls(str(what), str(why), is_failure=True)


@dataclass
class SourceRun:
    """One run of another tool, which becomes one trial.

    Everything below `rows` is read only once the rows are exhausted, so `rows` may fill it in.

    Attributes:
        origin: The file or folder that it comes from.
        stamp: Text that changes whenever the run does, such as `file_stamps(files)`. A run whose
            stamp is that of its last import is not read again.
        rows: Streams the rows in order. May be called twice, and may raise `BadFile`.
        own_id: The tool's own unique id, by which the run is known wherever it moves. Without
            one, it is known by `origin` and `part`, or by its content.
        part: Tells apart the runs of one `origin`.
        mark: What stays with the run and no later run at its `origin` has, such as its oldest
            file's unique name. It shows a run to be the same though a restart replaced its rows.
        started_at: Unix time. Default: the first row's time, else when `origin` last changed.
        ended_at: Unix time. Default: the latest row's time.
        left_out: What a trial cannot hold, counted by a plural noun phrase, such as "graphs".
        provenance: Keys of a trial's provenance, such as `git`, `host` and `command`.
        console: Streams what it printed, in pieces of any size.
        machine_use: Streams samples with the keys of a trial's, but whose `time` is Unix time.
        copies: Where one run lies in several formats: the stamp of each, by its origin.
        config_files: Those beside its history that gave it parameters.
        is_known: Whether its values showed it to be the run last imported under its key.
        rejoin: For a run that may lie in pieces. Given the `mark` of the trial that has its id,
            returns the run with the pieces that were imported from elsewhere.
        is_summary: Whether it is one row of a table of runs.
        tool: The importer whose kind of run it is, if not the one that read it.
    """

    origin: Path
    stamp: str
    rows: Callable[[], Iterable[SourceRow | SourceMedia]]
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
    notes: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    console: Callable[[], Iterable[str]] | None = None
    machine_use: Callable[[], Iterable[dict[str, float]]] | None = None
    copies: dict[str, str] = field(default_factory=dict)
    config_files: list[Path] = field(default_factory=list)
    is_known: bool = False
    rejoin: Callable[[str | None], SourceRun | Skipped] | None = None
    is_summary: bool = False
    tool: str | None = None


@dataclass(frozen=True)
class ImportRequest:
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
        runs: Lazy; may raise `BadFile`, which leaves out what it had not yet yielded.
        used: The files and folders that no other importer, and no further look, should get.
    """

    runs: Iterator[SourceRun | Skipped]
    used: Iterable[Path]


def cannot_read(source: object, error: OSError) -> BadFile:
    """Tell a source that cannot be read from a project that cannot be written."""
    return BadFile(f"Cannot read {error.filename or source}: {error.strerror or error}.", kind="io")


def joined_rows(
    points: Iterable[SourcePoint], max_pause_s: float = math.inf
) -> Iterator[SourceRow | SourceMedia]:
    """Join a step's consecutive points at the first one's time, until a name repeats or a pause."""
    row_step, row_time, latest = 0, 0.0, 0.0
    values: dict[str, Value] = {}
    for time, step, name, value in points:
        if isinstance(value, list):  # The numbers get the rows that they would without it.
            yield SourceMedia(step, time or None, name, value)
            continue
        if values and (step != row_step or name in values or abs(time - latest) > max_pause_s):
            yield row_step, row_time or None, values
            values = {}
        if not values:
            row_step, row_time = step, time
        values[name], latest = value, time
    if values:
        yield row_step, row_time or None, values


def file_stamps(files: Iterable[Path]) -> str:
    """Return text that changes whenever one of these files does."""
    stats = ((file.name, file.stat()) for file in files if file.exists())
    return " ".join(f"{name}:{stat.st_size}:{stat.st_mtime_ns}" for name, stat in stats)
