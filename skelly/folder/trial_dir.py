"""One trial on disk: where its files are, its record, and whether it still runs."""

from __future__ import annotations

import contextlib
import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from skelly.base import files, locking
from skelly.folder import liveness, names
from skelly.folder.journal import Journal, rows_backwards
from skelly.folder.record import Record, Status, UnreadableTrial, seconds, timestamp

_OVERWRITE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_BEAT_BYTES = 16
_RESERVE_BYTES = 2**15


class TrialDir:
    """A trial's directory, which need not exist yet. It works as a path.

    Attributes:
        path: The directory.
        id: The trial's id, which is the directory's name whatever the record says.
    """

    def __init__(self, path: files.StrPath) -> None:
        self.path = path if isinstance(path, Path) else Path(path)
        self.id = self.path.name

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"TrialDir({str(self.path)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrialDir) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def record_file(self) -> Path:
        """Where the record is, for messages and links. `read` is what opens it."""
        return self.path / names.TRIAL_FILE

    @property
    def records(self) -> Path:
        """The folder of small files that vouch for checkpoints, attempts and replacements."""
        return self.path / names.RECORDS

    @property
    def checkpoints(self) -> Path:
        """The folder of the checkpoints that skelly writes."""
        return self.path / names.CHECKPOINTS

    @property
    def best_checkpoint(self) -> Path:
        """The link to, or copy of, the checkpoint with the best monitored value."""
        return self.path / names.BEST_CHECKPOINT

    @property
    def artifacts(self) -> Path:
        """The folder of artifacts."""
        return self.path / names.ARTIFACTS

    @property
    def media(self) -> Path:
        """The folder of the files that rows name. See `skelly.folder.media`."""
        return self.path / names.MEDIA

    def checkpoint(self, iteration: int, copy: int = 1) -> Path:
        """Return skelly's name for an iteration's checkpoint, or for a further one of it."""
        return self.checkpoints / f"{iteration:06d}{'' if copy == 1 else f'-{copy}'}.ckpt"

    def generators(self, attempt: int, iteration: int) -> Path:
        """Return where ranks other than 0 keep their generators for a one-file checkpoint."""
        return self.records / f"generators-{attempt}-{iteration}"

    def claim(self, attempt: int) -> Path:
        """Return the file by whose creation a process takes an attempt's number."""
        return self.records / f"attempt-{attempt}.json"

    def spared_best(self) -> Path:
        """Return a new name for a `best.ckpt` that the script wrote, to make way for skelly's."""
        return self.path / f"best.by-hand-{os.urandom(2).hex()}.ckpt"

    def source(self, attempt: int = 1) -> Path:
        """Return the folder of an attempt's copy of its source."""
        return self.path / (names.SOURCE if attempt == 1 else f"{names.SOURCE}.{attempt}")

    def diff(self, attempt: int = 1) -> Path:
        """Return the file of the changes that git had not committed as an attempt began."""
        return self.path / ("uncommitted.diff" if attempt == 1 else f"uncommitted.{attempt}.diff")

    def profile(self, tool: str) -> Path:
        """Return where `--profile` leaves what this tool recorded."""
        return self.path / {"cprofile": "run.prof", "torch": "trace.json"}[tool]

    def log(self, writer: str = "") -> Path:
        """Return the file of console output: the common one, or that of a writer kept apart."""
        return self.path / (f"log.{writer}.txt" if writer else names.LOG)

    def journal(self, journal: Journal) -> Path:
        """Return a journal's file."""
        return self.path / journal.name

    def journals(self) -> list[Journal]:
        """List the journals in order."""
        return sorted(filter(None, map(Journal.from_name, os.listdir(self.path))))

    def corrections(self) -> list[Path]:
        """List the files of `reopen(replace=)`, oldest first."""
        return [self.path / name for _, name in self._numbered_corrections()]

    def new_correction(self) -> Path:
        """Return a name for a correction that follows the others, whatever the clock says."""
        after = [number + 1 for number, _ in self._numbered_corrections()]
        return self.path / f"correction.{max([time.time_ns(), *after])}-{os.urandom(4).hex()}.json"

    def _numbered_corrections(self) -> list[tuple[int, str]]:
        found = (re.fullmatch(names.CORRECTION, name) for name in os.listdir(self.path))
        return sorted((int(match[1]), match[0]) for match in found if match)

    def exists(self) -> bool:
        """Say whether there is a record, readable or not."""
        return os.path.isfile(self.record_file)

    def read(self) -> Record:
        """Read and check the record."""
        path = self.record_file
        try:
            return Record.parse(path.read_bytes(), path)
        except OSError as error:
            raise UnreadableTrial(f"Cannot read {path}: {error.strerror}.", kind="io") from None

    def write(self, record: Record) -> None:
        """Replace the record atomically."""
        with files.replacing(self.record_file) as draft:
            draft.write_bytes(record.encode())

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keep other threads and processes from changing the trial's small files."""
        return locking.locked(self.path)

    @contextlib.contextmanager
    def updating(self) -> Iterator[Record]:
        """Yield the record to change, then write it back, keeping others' changes meanwhile out."""
        with self.locked():
            record = self.read()
            yield record
            self.write(record)

    def read_with_status(self) -> tuple[Record, Status]:
        """Return the record and the true status, which may be `dead`."""
        record = self.read()
        if record.status != "running":
            return record, record.status
        seen_at = self.last_seen(record)
        alive = liveness.is_alive(record.latest.process, seen_at)
        if liveness.is_recent(seen_at) if alive is None else alive:
            return record, "running"
        # It may have finished, or been resumed, between the read and the look at its process.
        latest = self.read()
        return latest, "dead" if latest == record else latest.status

    def status(self) -> Status:
        """Return the true status."""
        return self.read_with_status()[1]

    def mark_dead(self) -> None:
        """Record that a running trial's machine is gone, so that nobody waits out its heartbeat."""
        if not self.exists():
            return
        with self.locked():
            record = self.read()
            if record.status == "running":
                record.status = record.latest.status = "dead"
                record.ended_at = record.latest.ended_at = timestamp()
                self.write(record)

    def beat(self, *, reserve: bool = False, at: float | None = None) -> None:
        """Write the time into the heartbeat file: in place, so that a full disk does not stop it.

        With `reserve`, pad the file, so that a full disk has room to record how the trial ends.
        """
        descriptor = os.open(self.path / names.HEARTBEAT, _OVERWRITE, 0o666)
        try:
            beat = f"{time.time() if at is None else at:.3f}".ljust(_BEAT_BYTES - 1) + "\n"
            os.write(descriptor, beat.ljust(_RESERVE_BYTES if reserve else 0).encode())
        finally:
            os.close(descriptor)

    def release_reserve(self) -> None:
        """Give back the room that `beat` reserved."""
        with contextlib.suppress(OSError):
            os.truncate(self.path / names.HEARTBEAT, _BEAT_BYTES)

    def last_beat(self) -> float:
        """Return the heartbeat's time, or 0 if there is none."""
        try:
            return parse_beat((self.path / names.HEARTBEAT).read_bytes())
        except OSError:
            return 0.0

    def has_heartbeat(self) -> bool:
        """Say whether an attempt has begun and has not recorded its end."""
        return (self.path / names.HEARTBEAT).exists()

    def ask_to_stop(self) -> None:
        """Have the running attempt end as pruned."""
        (self.path / names.STOP).touch()

    def is_asked_to_stop(self) -> bool:
        """Say whether `ask_to_stop` was called during this attempt."""
        return (self.path / names.STOP).exists()

    def clear_signs_of_life(self) -> None:
        """Delete the heartbeat and any request to stop, which last as long as an attempt."""
        (self.path / names.HEARTBEAT).unlink(missing_ok=True)
        (self.path / names.STOP).unlink(missing_ok=True)

    def last_seen(self, record: Record) -> float:
        """Return when the latest attempt last showed life."""
        return max(seconds(record.latest.started_at), self.last_beat())

    def last_active(self, record: Record) -> float:
        """Return `last_seen`, or the time of the owner's last row if that came later."""
        journal = self.journal(Journal(record.latest.number))
        row = next(rows_backwards(journal, None), None) if journal.exists() else None
        return max(self.last_seen(record), row["logged_at"] if row else 0.0)

    def duration_s(self, record: Record, since: float = -math.inf) -> float:
        """Return the time spent in the attempts begun since a moment, without the waits between."""
        total = 0.0
        for attempt in record.attempts:
            if (start := seconds(attempt.started_at)) >= since:
                end = seconds(attempt.ended_at) if attempt.ended_at else self.last_active(record)
                total += max(0.0, end - start)
        return round(total, 6)


def parse_beat(text: bytes) -> float:
    """Return the time in a heartbeat file, or 0 if it is torn."""
    try:
        return float(text)
    except ValueError:
        return 0.0
