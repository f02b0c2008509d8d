"""One copy of a trial, as a sync found it."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.kinds import places_of
from skelly.folder.names import TRIAL_FILE, TRIALS
from skelly.folder.record import Record
from skelly.folder.replacements import Replacements
from skelly.remote.side import File, Side, TrialCopy

UNFINISHED = ("running", "dead")

_CHUNK_BYTES = 2**24


@dataclass
class Snapshot:
    """A copy of a trial at one moment. `text` is its `trial.json`."""

    copy: TrialCopy
    text: bytes | None
    record: Record | None
    files: dict[str, File]
    _checkpoints: dict[str, CheckpointRecord | None] = field(default_factory=dict)

    @classmethod
    @contextlib.contextmanager
    def take(
        cls, side: Side, trial_id: str, *, to_send_to: Collection[str] | None = None
    ) -> Iterator[Snapshot]:
        """Read the record first, so that it never claims more than the listed files hold.

        Args:
            to_send_to: The files of the other copy. Checkpoints that it lacks are pinned.
        """
        copy, label = side.trial(trial_id), f"{side}/{TRIALS}/{trial_id}/{TRIAL_FILE}"
        text = record_text(copy)
        record = None if text is None else Record.parse(text, label)
        is_running = record is not None and record.status == "running"
        with contextlib.ExitStack() as stack:
            if is_running and to_send_to is not None:
                stack.enter_context(copy.pinning(to_send_to))
            files = copy.files()
            if is_running:
                # Likewise, a checkpoint's record must be older than the look at its file and rows.
                later, is_record = copy.files().items(), records.is_record
                files = {name: file for name, file in later if name in files or not is_record(name)}
            yield cls(copy, text, record, files)

    @property
    def is_unfinished(self) -> bool:
        """Whether it was taken in mid-run, or the run died."""
        return self.record is not None and self.record.status in UNFINISHED

    @functools.cached_property
    def replacements(self) -> Replacements:
        """When its artifacts were replaced."""
        return Replacements(self.files)

    @functools.cached_property
    def record_files(self) -> list[str]:
        """The files of its checkpoints' records, newest first."""
        return sorted(filter(records.is_record, self.files), key=self._order, reverse=True)

    def _order(self, name: str) -> tuple[tuple[int, int], int]:
        attempt, number = records.order_of(name)
        repeat = self._checkpoint(name) if number >= records.FIRST_REPEAT else None
        return repeat.order if repeat else (attempt, number), number

    def checkpoints(self, names: Collection[str] | None = None) -> Iterator[CheckpointRecord]:
        """Yield the sound records, or those in some files, newest first. Each is read when due."""
        wanted = (name for name in self.record_files if names is None or name in names)
        return filter(None, map(self._checkpoint, wanted))

    def _checkpoint(self, name: str) -> CheckpointRecord | None:
        if name not in self._checkpoints:
            self._checkpoints[name] = None
            with contextlib.suppress(FileNotFoundError, TypeError, ValueError):
                self._checkpoints[name] = records.parse_text(self.copy.read(name), name)
        return self._checkpoints[name]

    def files_in(self, place: str) -> list[str]:
        """List a file, or the files in a folder."""
        return list(self._by_place.get(place, ()))

    @functools.cached_property
    def _by_place(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.files:
            for place in places_of(name):
                found[place].append(name)
        return found

    def size_of(self, record: CheckpointRecord) -> int:
        """Return how much of a checkpoint there is."""
        listed = [f"{record.path}/{name}" for name in record.digests or ()]
        names = listed or self.files_in(record.path)
        return sum(self.files[name].size for name in names if name in self.files)

    def has_same(self, name: str, other: Snapshot) -> bool:
        """Say whether another copy has the same bytes under a name."""
        ours, theirs = self.files[name], other.files.get(name)
        if theirs is None or ours.size != theirs.size:
            return False
        if ours.modified_ns and ours == theirs:
            return True
        parts = (
            (at, min(at + _CHUNK_BYTES, ours.size)) for at in range(0, ours.size, _CHUNK_BYTES)
        )
        return all(self.copy.read(name, *part) == other.copy.read(name, *part) for part in parts)


def record_text(copy: TrialCopy) -> bytes | None:
    """Return a copy's `trial.json`, if it has one."""
    try:
        return copy.read(TRIAL_FILE)
    except FileNotFoundError:
        return None
