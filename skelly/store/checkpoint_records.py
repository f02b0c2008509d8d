"""The small file that makes a checkpoint count, written once the checkpoint is whole."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

import orjson

from skelly import paths
from skelly.errors import warn
from skelly.store.history import History
from skelly.store.trial_file import Mode
from skelly.values import decode, encode

_NAME = re.compile(r"checkpoint-\d+-\d+\.json")
_HASH_CHUNK_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class CheckpointRecord:
    """What was saved, and which rows it belongs to. See docs/format.md for the fields."""

    attempt: int
    number: int
    iteration: int
    path: str
    registered: bool
    size: int
    modified_ns: int
    sha256: str
    lines: dict[str, int]
    follows_other_weights: bool = False
    monitor: str | None = None
    value: float | None = None
    logged_at: float | None = None

    @property
    def name(self) -> str:
        """The record's file name."""
        return f"checkpoint-{self.attempt}-{self.number}.json"

    @property
    def scored_nan(self) -> bool:
        """Whether the monitored value was NaN."""
        return self.value != self.value

    @contextlib.contextmanager
    def writing(self, trial_dir: Path) -> Iterator[None]:
        """Store the record, which makes the checkpoint visible, once the block has placed its file.

        The record's draft comes first, so that a file left by a kill can be told from a user's.
        """
        (trial_dir / paths.RECORDS).mkdir(exist_ok=True)
        with paths.replacing(trial_dir / paths.RECORDS / self.name) as draft:
            draft.write_bytes(orjson.dumps(encode(vars(self)), option=orjson.OPT_APPEND_NEWLINE))
            yield
        paths.sync(trial_dir / paths.RECORDS)

    def overlaps(self, other: CheckpointRecord) -> bool:
        """Say whether two checkpoints share a path, or one lies inside the other."""
        ours, theirs = f"{PurePosixPath(self.path)}/", f"{PurePosixPath(other.path)}/"
        return ours.startswith(theirs) or theirs.startswith(ours)

    def matches(self, path: Path, *, thorough: bool = False) -> bool:
        """Say whether `path` holds what was saved. Unless `thorough`, size and time settle it."""
        try:
            size, modified_ns = measure(path)
            if size != self.size:
                return False
            # A script can overwrite a small file of its own within one tick of the file clock.
            trusted = not self.registered or size > _HASH_CHUNK_BYTES
            if modified_ns == self.modified_ns and trusted and not thorough:
                return True
            return digest(path) == self.sha256
        except OSError:
            return False

    def locate(
        self, trial_dir: Path, *, thorough: bool = False, quick: bool = False
    ) -> Path | None:
        """Return where the saved bytes are now: `best.ckpt` outlives an overwritten original.

        `quick` takes a file of skelly's own on its size alone, so that listing a copied project,
        whose file times are new, does not read every checkpoint.
        """
        with contextlib.suppress(OSError):
            if quick and not self.registered and measure(trial_dir / self.path)[0] == self.size:
                return trial_dir / self.path
        places = [self.path, paths.BEST_CHECKPOINT] if self.monitor else [self.path]
        for place in places:
            if self.matches(trial_dir / place, thorough=thorough or place != self.path):
                return trial_dir / place
        return None


def files_of(path: Path) -> list[Path]:
    """Return a file itself, or the files in a folder."""
    if not path.is_dir():
        return [path]
    return sorted((file for file in path.rglob("*") if file.is_file()), key=Path.as_posix)


def measure(path: Path) -> tuple[int, int]:
    """Return the size and the latest change of a file, or of all files in a folder."""
    stats = [file.stat() for file in files_of(path)]
    return sum(s.st_size for s in stats), max((s.st_mtime_ns for s in stats), default=0)


def digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of a folder's file names, sizes and contents."""
    import hashlib

    sha256 = hashlib.sha256()
    for file in files_of(path):
        if file != path:
            name = file.relative_to(path).as_posix()
            sha256.update(os.fsencode(f"{name}\0{file.stat().st_size}\0"))
        with open(file, "rb") as stream:
            while chunk := stream.read(_HASH_CHUNK_BYTES):
                sha256.update(chunk)
    return sha256.hexdigest()


def record_files(trial_dir: Path) -> list[Path]:
    """List a trial's checkpoint record files, in no order."""
    folder = trial_dir / paths.RECORDS
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in names if _NAME.fullmatch(name)]


def parse_record(path: Path) -> CheckpointRecord:
    """Read one record, or its draft. Raises OSError, TypeError or ValueError if it is damaged."""
    fields = dict(decode(orjson.loads(path.read_bytes())))
    known = {field.name for field in dataclasses.fields(CheckpointRecord)}
    record = CheckpointRecord(**{key: value for key, value in fields.items() if key in known})
    numbers = (record.attempt, record.number, record.iteration, *dict(record.lines).values())
    is_misnamed = record.name != path.name and not paths.is_draft(path.name)
    if is_misnamed or not all(type(number) is int for number in numbers):
        raise ValueError("its numbers are wrong")
    if record.monitor is not None and not isinstance(record.value, int | float):
        raise ValueError("its value is not a number")
    # Checkpoints get deleted by this path, so a project from elsewhere must not point outside.
    as_windows = PureWindowsPath(record.path)
    if as_windows.anchor or ".." in as_windows.parts or not PurePosixPath(record.path).parts:
        raise ValueError("its path leaves the trial")
    return record


def read_records(trial_dir: Path, known: Iterable[CheckpointRecord] = ()) -> list[CheckpointRecord]:
    """Return all records, oldest first. They never change, so `known` ones are not read again."""
    cached = {record.name: record for record in known}
    records = []
    for path in record_files(trial_dir):
        try:
            records.append(cached.get(path.name) or parse_record(path))
        except FileNotFoundError:  # Pruned since the listing.
            continue
        except (OSError, TypeError, ValueError) as error:
            warn(f"{path} is damaged ({error}), so its checkpoint is not listed.")
    return sorted(records, key=lambda record: (record.attempt, record.number))


def in_history(records: Iterable[CheckpointRecord], history: History) -> list[CheckpointRecord]:
    """Leave out the checkpoints of abandoned work."""
    kept = set(history.kept["checkpoints"])
    return [r for r in records if r.attempt == history.attempt or r.name in kept]


def current_records(trial_dir: Path) -> list[CheckpointRecord]:
    """Return the records that count, oldest first."""
    records = read_records(trial_dir)
    return in_history(records, History.of(trial_dir)) if records else []


def best_record(
    records: Iterable[CheckpointRecord], monitor: str, mode: Mode
) -> CheckpointRecord | None:
    """Return the earliest checkpoint with the best monitored value. NaN never wins."""
    scored = [record for record in records if record.monitor == monitor and not record.scored_nan]
    choose = min if mode == "min" else max
    return choose(scored, key=lambda record: record.value or 0, default=None)


def delete_checkpoints(
    trial_dir: Path, doomed: Iterable[CheckpointRecord], records: Iterable[CheckpointRecord]
) -> None:
    """Delete the `doomed` among `records`, sparing files that another checkpoint still uses."""
    doomed = list(doomed)
    names = {record.name for record in doomed}
    in_use = [record for record in records if record.name not in names]
    inside = trial_dir.resolve()
    for record in doomed:
        # The record goes first, so that whatever is listed always loads. Its draft names the file
        # until that is gone too.
        file = trial_dir / paths.RECORDS / record.name
        draft = paths.aside(file)
        with contextlib.suppress(FileNotFoundError):
            file.rename(draft)
        target = trial_dir / record.path
        ours = not record.registered or target.parent.resolve().is_relative_to(inside)
        if ours and not any(map(record.overlaps, in_use)) and record.path != paths.BEST_CHECKPOINT:
            paths.remove(target)
        paths.remove(draft)
