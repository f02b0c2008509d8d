"""Keeping a copy of a trial directory on another machine, valid at every moment.

A `Sender` cuts what changed since its last round into batches. A `Receiver` sets them aside and
applies a round only once it is whole, so losing the sender leaves the copy at the previous round.
"""

from __future__ import annotations

import contextlib
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from skelly.base import files
from skelly.folder import labels
from skelly.folder.checkpoints.inherited import is_inherited, share_inherited
from skelly.folder.checkpoints.pinning import Pinned, pinning
from skelly.folder.checkpoints.records import link_or_copy
from skelly.folder.kinds import Kind, copy_order, kind_of, travels
from skelly.folder.listing import listed_files
from skelly.folder.names import BEST_CHECKPOINT, TRIAL_FILE
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir

BATCH_BYTES = 2**23


class _Version(NamedTuple):
    inode: int
    size: int
    modified_ns: int


class Change(NamedTuple):
    """A file's new state: its bytes from `offset` on, or those of the file named `twin`."""

    name: str
    modified_ns: int
    offset: int = 0
    twin: str | None = None


class Round(NamedTuple):
    """What to apply, in this order."""

    changes: list[Change]
    deleted: list[str]


class Batch(NamedTuple):
    """Further bytes of some files. The last batch of a round says what to do with them."""

    chunks: list[tuple[str, bytes]]
    round: Round | None = None


def _version(stat: os.stat_result) -> _Version:
    return _Version(stat.st_ino, stat.st_size, stat.st_mtime_ns)


def _is_best(name: str) -> bool:
    return kind_of(name) is Kind.BEST_CHECKPOINT


def _scan(trial: Path) -> dict[str, _Version]:
    found: dict[str, _Version] = {}
    for name, entry in listed_files(trial, lambda folder: not files.is_draft(folder)):
        if travels(name) and entry.is_file():
            with contextlib.suppress(FileNotFoundError):
                found[name] = _version(entry.stat())
    return found


class Sender:
    """Reads a trial directory, which its process may be writing."""

    def __init__(self, trial: files.StrPath, *, already_there: bool = False) -> None:
        self._dir = Path(trial)
        self._sent = _scan(self._dir) if already_there else {}

    def batches(self) -> Iterator[Batch]:
        """Yield the next round, or nothing if the trial is absent or changed under the reading."""
        record = self._record()
        if record is None:
            return
        # Checkpoints are pinned first, so that the scan sees all the rows that they vouch for.
        with pinning(TrialDir(self._dir), self._sent) as pinned:
            now = {name: v for name, v in self._sent.items() if pinned.must_stay(name)}
            now |= {name: v for name, v in _scan(self._dir).items() if not pinned.governs(name)}
            now |= {name: _version(held.stat) for name, held in pinned.stand_ins.items()}
            if TRIAL_FILE not in now or self._record() != record:
                return
            changes = self._changes(now)
            chunks: list[tuple[str, bytes]] = []
            room = BATCH_BYTES
            for change in [change for change in changes if change.twin is None]:
                try:
                    with self._open(change.name, record, pinned) as stream:
                        for data in _contents(stream, change, now[change.name]):
                            chunks.append((change.name, data))
                            room -= len(data)
                            if room <= 0:
                                yield Batch(chunks)
                                chunks, room = [], BATCH_BYTES
                except FileNotFoundError:
                    changes.remove(change)
                    del now[change.name]
        deleted = sorted(self._sent.keys() - now.keys(), key=copy_order, reverse=True)
        self._sent = now
        yield Batch(chunks, Round(changes, deleted))

    def _record(self) -> bytes | None:
        try:
            return (self._dir / TRIAL_FILE).read_bytes()
        except FileNotFoundError:
            return None

    def _changes(self, now: dict[str, _Version]) -> list[Change]:
        changes = []
        twins = {version: name for name, version in now.items() if not _is_best(name)}
        # A folder of shards is replaced whole.
        is_best_new = any(_is_best(name) for name, _ in now.items() ^ self._sent.items())
        for name in sorted(now, key=copy_order):
            version, before = now[name], self._sent.get(name)
            if version == before and not (is_best_new and _is_best(name)):
                continue
            change = Change(name, version.modified_ns)
            if _is_best(name):
                change = change._replace(twin=twins.get(version))
            elif before and kind_of(name).grows and before.inode == version.inode:
                change = change._replace(offset=before.size if before.size < version.size else 0)
            changes.append(change)
        return changes

    def _open(self, name: str, record: bytes, pinned: Pinned) -> BinaryIO:
        if name == TRIAL_FILE:
            return io.BytesIO(record)
        stand_in = pinned.stand_ins.get(name)
        return (stand_in.path if stand_in else self._dir / name).open("rb")


def _contents(stream: BinaryIO, change: Change, version: _Version) -> Iterator[bytes]:
    # A growing file is cut where the next round will go on. Any other is sent whole.
    end = version.size if kind_of(change.name).grows else stream.seek(0, os.SEEK_END)
    stream.seek(change.offset)
    for start in range(change.offset, max(end, change.offset + 1), BATCH_BYTES):
        yield stream.read(min(BATCH_BYTES, end - start))


class Receiver:
    """Writes the copy. `staging` is a folder to make and remove, on the same filesystem."""

    def __init__(self, trial: files.StrPath, staging: Path) -> None:
        self._dir = Path(trial)
        self._staging = staging
        files.remove(staging)

    def receive(self, batch: Batch) -> None:
        """Take the next batch."""
        for name, data in batch.chunks:
            staged = self._staging / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("ab") as stream:
                stream.write(data)
        if batch.round is not None:
            self._apply(batch.round)

    def _apply(self, round: Round) -> None:
        # A new trial appears all at once: readers warn of a directory without its record.
        root = self._dir if self._dir.exists() else self._staging
        best = [change for change in round.changes if _is_best(change.name)]
        for change in round.changes:
            if change.name == TRIAL_FILE and root == self._dir:
                self._place_record(change)
            elif _is_best(change.name):
                self._finish(change, root)
                if change is best[-1] and root == self._dir:
                    files.move_into_place(self._staging / BEST_CHECKPOINT, root / BEST_CHECKPOINT)
            else:
                self._place(change, root)
        for name in round.deleted:
            with contextlib.suppress(OSError):
                (root / name).unlink()
                for folder in list(Path(name).parents)[:-2]:
                    (root / folder).rmdir()
        if root == self._staging:
            self._dir.parent.mkdir(parents=True, exist_ok=True)
            root.rename(self._dir)
        if inherited := [change.name for change in round.changes if is_inherited(change.name)]:
            with contextlib.suppress(UnreadableTrial):
                share_inherited(TrialDir(self._dir), inherited)
        files.remove(self._staging)

    def _place_record(self, change: Change) -> None:
        """The sender knows nothing of a name or tags that were given here meanwhile."""
        trial, staged = TrialDir(self._dir), TrialDir(self._staging)
        with trial.locked():
            with contextlib.suppress(UnreadableTrial):
                incoming = staged.read()
                both = labels.with_merged_labels(incoming, trial.read(), incoming)
                if both != incoming:
                    staged.write(both)
            self._place(change, self._dir)

    def _place(self, change: Change, root: Path) -> None:
        staged, target = self._staging / change.name, root / change.name
        if change.offset:
            with staged.open("rb") as tail, target.open("r+b") as stream:
                stream.seek(change.offset)
                shutil.copyfileobj(tail, stream)
            return
        self._finish(change, root)
        if staged != target:
            for folder in target.parents:
                if folder.is_file():  # A file has become a folder.
                    folder.unlink()
            target.parent.mkdir(parents=True, exist_ok=True)
            files.move_into_place(staged, target)

    def _finish(self, change: Change, root: Path) -> None:
        """Make a staged file ready to be moved into place."""
        staged = self._staging / change.name
        if change.twin is not None:
            staged.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(root / change.twin, staged, may_link=True)
        # A checkpoint's record holds its time, which spares readers from hashing it.
        os.utime(staged, ns=(change.modified_ns, change.modified_ns))
        files.sync(staged)
