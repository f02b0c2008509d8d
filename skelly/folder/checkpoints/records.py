"""The small file that makes a checkpoint count, written once the checkpoint is whole."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.base.values import decode, encode
from skelly.folder.checkpoints.hash_cache import SMALL_BYTES, hashed
from skelly.folder.history import RowHistory
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.names import BEST_CHECKPOINT, RECORDS, SET_ASIDE
from skelly.folder.trial_dir import TrialDir

if TYPE_CHECKING:
    from skelly.folder.corrections import Entry

# A record that repeats another has a number from here up, which no count of saves reaches.
FIRST_REPEAT = 10**12

_HASH_CHUNK_BYTES = 2**20
_OPTIONAL = ("digests", "repeats", "untied")


@dataclasses.dataclass(frozen=True)
class CheckpointRecord:
    """What was saved, and which rows it belongs to. See docs/reference/format.md for the fields."""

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
    # A corrected record is still the same checkpoint's.
    value: float | None = dataclasses.field(default=None, compare=False)
    logged_at: float | None = None
    digests: dict[str, str] | None = None
    repeats: int | None = None
    untied: str | None = None

    @property
    def name(self) -> str:
        """The record's file name."""
        return _name(self.attempt, self.number)

    @property
    def file(self) -> str:
        """The record's path in its trial."""
        return f"{RECORDS}/{self.name}"

    @property
    def order(self) -> tuple[int, int]:
        """What sorts checkpoints from the oldest to the newest. Scoring one makes it no newer."""
        return self.attempt, self.repeats or self.number

    @property
    def is_named_best(self) -> bool:
        """Whether the script itself saved it as `best.ckpt`."""
        return self.path == BEST_CHECKPOINT

    def home(self, trial: TrialDir) -> Path:
        """Return where its weights belong: a sync sets them aside if it brings others here."""
        aside = trial.path / set_aside_path(self.path, self.sha256)
        return aside if aside.exists() else trial.path / self.path

    @property
    def scored_nan(self) -> bool:
        """Whether the monitored value was NaN."""
        return self.value != self.value

    @contextlib.contextmanager
    def writing(self, trial: TrialDir) -> Iterator[None]:
        """Store the record, which makes the checkpoint visible, once the block has placed its file.

        The record's draft comes first, so that a file left by a kill can be told from a user's.
        """
        trial.records.mkdir(exist_ok=True)
        with files.replacing(trial.records / self.name) as draft:
            fields = {k: v for k, v in vars(self).items() if k not in _OPTIONAL or v is not None}
            draft.write_bytes(orjson.dumps(encode(fields), option=orjson.OPT_APPEND_NEWLINE))
            yield
        files.sync(trial.records)

    def overlaps(self, other: CheckpointRecord) -> bool:
        """Say whether two checkpoints share a path, or one lies inside the other."""
        ours, theirs = f"{PurePosixPath(self.path)}/", f"{PurePosixPath(other.path)}/"
        return ours.startswith(theirs) or theirs.startswith(ours)

    def files_at(self, path: Path) -> list[Path]:
        """Return the files that would make it up at `path`.

        Where the record lists them, others that turn up in the folder are no part of it.
        """
        return files_of(path) if self.digests is None else [path / name for name in self.digests]

    def matches(self, path: Path, *, thorough: bool = False) -> bool:
        """Say whether `path` holds what was saved. Unless `thorough`, size and time settle it."""
        # A script can overwrite a file of its own within one tick of the file clock.
        takes_a_tick = self.size > SMALL_BYTES and self.modified_ns % 10**9 != 0
        by_time = not thorough and (takes_a_tick or not self.registered)
        return self._is_at(path, by_time=by_time, thorough=thorough)

    def _is_at(self, path: Path, *, by_time: bool, thorough: bool) -> bool:
        try:
            parts = self.files_at(path)
            size, modified_ns = _measure(parts)
            if size != self.size:
                return False
            if by_time and modified_ns == self.modified_ns:
                return True
            if self.digests is not None:
                return not self.faulty_files(path, thorough=thorough)
            found = hashed(path, parts, "sha256", lambda: digest(path), thorough=thorough)
            return found == self.sha256
        except OSError:
            return False

    def faulty_files(self, folder: Path, *, thorough: bool = False) -> list[str]:
        """Name the files that the record lists and that a folder lacks, or holds changed."""
        listed = self.digests or {}
        present = {name: file for name in listed if (file := folder / name).is_file()}

        def read() -> dict[str, str]:
            return {name: digest(file) for name, file in present.items()}

        found = hashed(folder, list(present.values()), "digests", read, thorough=thorough)
        return [name for name, sha256 in listed.items() if found.get(name) != sha256]

    def locate(
        self, trial: TrialDir, *, thorough: bool = False, quick: bool = False
    ) -> Path | None:
        """Return where the saved bytes are now: `best.ckpt` outlives an overwritten original.

        `quick` takes a file of skelly's own on its size alone, so that listing a copied project,
        whose file times are new, does not read every checkpoint.
        """
        home, best = self.home(trial), trial.best_checkpoint
        if quick and not self.registered and self.has_size_of(home):
            return home
        if self.matches(home, thorough=thorough):
            return home
        is_best = self.monitor and self._is_at(best, by_time=False, thorough=thorough)
        return best if is_best else None

    def has_size_of(self, path: Path) -> bool:
        """Say whether `path` exists, and is as large as what was saved."""
        try:
            return _measure(self.files_at(path))[0] == self.size
        except OSError:
            return False


def _name(attempt: int, number: int) -> str:
    return f"checkpoint-{attempt}-{number}.json"


def set_aside_path(name: str, sha256: str) -> str:
    """Return where a sync keeps a trial's file or folder that it replaces."""
    return f"{SET_ASIDE}/{sha256[:16]}/{PurePosixPath(name).name}"


def is_record(name: str) -> bool:
    """Say whether a trial's file is a checkpoint's record."""
    return kind_of(name) is Kind.CHECKPOINT_RECORD


def order_of(name: str) -> tuple[int, int]:
    """Return the attempt and the number of the record in a trial's file."""
    attempt, number = re.findall(r"\d+", name)
    return int(attempt), int(number)


def link_or_copy(source: Path, target: Path, *, may_link: bool) -> None:
    """Give a file, or each file of a folder, a second name, or else copy it.

    Args:
        may_link: False for what a script may overwrite in place, which a hard link would follow.
    """
    if source.is_dir():
        target.mkdir()
        for entry in source.iterdir():
            if entry.exists() and not files.is_from_aside(entry.name):
                link_or_copy(entry, target / entry.name, may_link=may_link)
        return
    with contextlib.suppress(OSError):  # The filesystem has no hard links.
        if may_link:
            os.link(source.resolve(), target)
            return
    files.copy(source, target)


def is_linked(one: Path, other: Path) -> bool:
    """Say whether two names are one file, or two folders hold the very same files."""
    try:
        ours, theirs = files_in(one), files_in(other)
        return ours.keys() == theirs.keys() and all(ours[n].samefile(theirs[n]) for n in ours)
    except OSError:
        return False


def files_of(path: Path) -> list[Path]:
    """Return a file itself, or the files in a folder but for the drafts of a killed copy."""
    if not path.is_dir():
        return [path]
    found = (f for f in path.rglob("*") if f.is_file() and not files.is_from_aside(f.name))
    return sorted(found, key=Path.as_posix)


def files_in(path: Path) -> dict[str, Path]:
    """Return `files_of` by their paths in the folder."""
    return {file.relative_to(path).as_posix(): file for file in files_of(path)}


def measure(path: Path) -> tuple[int, int]:
    """Return the size and the latest change of a file, or of all files in a folder."""
    return _measure(files_of(path))


def _measure(parts: list[Path]) -> tuple[int, int]:
    stats = [file.stat() for file in parts]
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


def fingerprint(path: Path, digests: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Return the fields by which a record knows its file or folder again.

    Args:
        digests: The SHA-256 that each file's writer took, by its path in the folder, with `/`, or
            by "" if `path` is the file. These are not read again; any others are. With it, even
            if it is empty, a folder's record lists its files' hashes, and its own is made of them.

    Raises:
        FileNotFoundError: If a file in `digests` is not there, as when ranks share no filesystem.
    """
    size, modified_ns = measure(path)
    fields = {"size": size, "modified_ns": modified_ns}
    if digests is None:
        return fields | {"sha256": digest(path)}
    if not path.is_dir():
        return fields | {"sha256": digests.get("") or digest(path)}
    found = {name: digests.get(name) or digest(file) for name, file in files_in(path).items()}
    if missing := sorted(digests.keys() - found.keys()):
        lost = os.fspath(path / missing[0])
        raise FileNotFoundError(errno.ENOENT, f"{missing[0]} was written but is not there", lost)
    return fields | {"sha256": _digest_of_listing(found), "digests": found or None}


def _digest_of_listing(digests: Mapping[str, str]) -> str:
    """Hash the lines that `sha256sum` prints for the files, in the order of their names."""
    import hashlib

    listing = "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(digests.items()))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def record_files(trial: TrialDir) -> list[Path]:
    """List a trial's checkpoint record files, in no order."""
    folder = trial.records
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in names if is_record(f"{RECORDS}/{name}")]


def parse_record(path: Path) -> CheckpointRecord:
    """Read one record, or its draft. Raises OSError, TypeError or ValueError if it is damaged."""
    return parse_text(path.read_bytes(), path.name)


def parse_fields(fields: Mapping[str, Any]) -> CheckpointRecord:
    """Check a record that is kept inside another file. Raises LookupError too if it is damaged."""
    name = f"checkpoint-{fields['attempt']}-{fields['number']}.json"
    return parse_text(orjson.dumps(fields), name)


def parse_text(text: bytes, file: str) -> CheckpointRecord:
    """Check the text of a record's file. Raises TypeError or ValueError if it is damaged."""
    fields, name = dict(decode(orjson.loads(text))), file.rpartition("/")[2]
    known = {field.name for field in dataclasses.fields(CheckpointRecord)}
    record = CheckpointRecord(**{key: value for key, value in fields.items() if key in known})
    numbers = (*record.order, record.number, record.iteration, *dict(record.lines).values())
    is_misnamed = record.name != name and not files.is_draft(name)
    if is_misnamed or not all(type(number) is int for number in numbers):
        raise ValueError("its numbers are wrong")
    if record.monitor is not None and not isinstance(record.value, int | float):
        raise ValueError("its value is not a number")
    if record.digests is not None and not (isinstance(record.digests, dict) and record.digests):
        raise ValueError("it lists no files")
    # Checkpoints get deleted by this path, so a project from elsewhere must not point outside.
    if not all(map(_stays_inside, [record.path, *(record.digests or ())])):
        raise ValueError("its path leaves the trial")
    if not isinstance(record.sha256, str) or not record.sha256.isalnum():
        raise ValueError("its hash is not one")
    return record


def _stays_inside(name: str) -> bool:
    as_windows = PureWindowsPath(name)
    return not (as_windows.anchor or ".." in as_windows.parts or not PurePosixPath(name).parts)


def sort_out_records(
    trial: TrialDir, known: Iterable[CheckpointRecord] = ()
) -> tuple[list[CheckpointRecord], dict[Path, Exception]]:
    """Return the sound records, oldest first, and what is wrong with each of the others.

    Records never change, so `known` ones are not read again.
    """
    cached = {record.name: record for record in known}
    records = []
    damaged: dict[Path, Exception] = {}
    for path in record_files(trial):
        try:
            records.append(cached.get(path.name) or parse_record(path))
        except FileNotFoundError:  # Pruned since the listing.
            continue
        except (OSError, TypeError, ValueError) as error:
            damaged[path] = error
    return sorted(records, key=lambda record: (record.order, record.number)), damaged


def read_records(trial: TrialDir, known: Iterable[CheckpointRecord] = ()) -> list[CheckpointRecord]:
    """Return the sound records, oldest first, with a warning for each of the others."""
    records, damaged = sort_out_records(trial, known)
    for path, error in damaged.items():
        warn(f"{path} is damaged ({error}), so its checkpoint is not listed.")
    return records


def as_saved(records: Iterable[CheckpointRecord], history: RowHistory) -> list[CheckpointRecord]:
    """Leave out the checkpoints of abandoned work."""
    kept = set(history.kept["checkpoints"])
    return [
        r
        for r in records
        if r.attempt == history.attempt or r.name in kept or _name(*r.order) in kept
    ]


def in_history(records: Iterable[CheckpointRecord], history: RowHistory) -> list[CheckpointRecord]:
    """Return those `as_saved`, each with its corrected value, or None if that is not known."""
    current = as_saved(records, history)
    if history.corrections is None:
        return current
    at_iteration = defaultdict(list)
    for record in current:
        at_iteration[record.iteration].append(record)
    entries = history.corrections.entries
    return [
        _corrected(record, entry, at_iteration[record.iteration])
        if (entry := entries.get((record.monitor or "", record.iteration)))
        else record
        for record in current
    ]


def _corrected(
    record: CheckpointRecord, entry: Entry, beside: list[CheckpointRecord]
) -> CheckpointRecord:
    if not (edits := entry.edits_of(record.logged_at, record.value)):
        return record
    value = None
    if entry.is_one_for_one and len(edits) == 1:
        value = decode(edits[0].new)
    elif entry.is_one_score and is_one_state(beside):
        value = decode(entry.values[0])
    return dataclasses.replace(record, value=value if isinstance(value, int | float) else None)


def is_one_state(records: list[CheckpointRecord]) -> bool:
    """Say whether an iteration had just one set of weights, counting those pruned since."""
    return len({record.sha256 for record in records}) == 1 and not any(
        record.follows_other_weights for record in records
    )


def current_records(trial: TrialDir) -> list[CheckpointRecord]:
    """Return the records that count, oldest first."""
    records = read_records(trial)
    return in_history(records, RowHistory.of(trial)) if records else []


def ranked(records: Iterable[CheckpointRecord], monitor: str, mode: Mode) -> list[CheckpointRecord]:
    """Return a monitor's checkpoints, best first. Of equals the earlier wins; NaN never does."""
    scored = [r for r in records if r.monitor == monitor and not (r.value is None or r.scored_nan)]
    return sorted(scored, key=lambda record: record.value or 0, reverse=mode == "max")


def due_at_best(
    current: list[CheckpointRecord], monitors: Mapping[str, Mode]
) -> CheckpointRecord | None:
    """Return what `best.ckpt` should hold: the best by the trial's first monitor.

    None if there is no such checkpoint, or if the script keeps that name for itself.
    """
    if not monitors or any(record.is_named_best for record in current):
        return None
    return next(iter(ranked(current, *next(iter(monitors.items())))), None)
