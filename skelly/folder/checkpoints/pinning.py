"""Holding a running trial's checkpoints still while they are copied to another place.

A copy can take longer than the gap between two saves. By then `keep_last` has deleted the file,
or the script has written over it.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skelly.base import files
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.kinds import Kind, kind_of, lies_in, places_of
from skelly.folder.names import BEST_CHECKPOINT
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir

# A script registers its file a moment after writing it.
_RETRY_DELAYS_S = (0.05, 0.2, 0.5)


class StandIn(NamedTuple):
    """Where a file's bytes are held, and how the original stood."""

    path: Path
    stat: os.stat_result


@dataclass
class Pinned:
    """A trial's checkpoints at one moment, to lay over a later listing of its files.

    Attributes:
        places: The checkpoints and records that there were, or None if nothing needs pinning.
        renewed: Those of them that have stand-ins.
        loose: Those that are copied as any file is: a script's older files that are new there.
        stand_ins: By name, the files that the other place lacks.
        is_settled: False if the script was writing over its newest checkpoint.
    """

    places: set[str] | None = None
    renewed: set[str] = field(default_factory=set)
    loose: set[str] = field(default_factory=set)
    stand_ins: dict[str, StandIn] = field(default_factory=dict)
    is_settled: bool = True

    def governs(self, name: str) -> bool:
        """Say whether a listed file is passed over, so that only a stand-in can be copied."""
        if self.places is None or lies_in(name, self.loose):
            return False
        is_ours = kind_of(name) in (Kind.CHECKPOINT, Kind.CHECKPOINT_RECORD)
        return is_ours or lies_in(name, self.places)

    def must_stay(self, name: str) -> bool:
        """Say whether the other place still needs a file that it has, listed or not."""
        if not self.is_settled:
            return self.governs(name) and not lies_in(name, self.renewed)
        return lies_in(name, self.places or ()) and not lies_in(name, self.renewed)


@contextlib.contextmanager
def pinning(trial: TrialDir, sent: Collection[str]) -> Iterator[Pinned]:
    """Pin what a place that has the files `sent` needs in order to resume the trial."""
    if not os.access(trial, os.W_OK) or trial.status() != "running":
        yield Pinned()
        return
    holder = files.aside(trial.path / "pinned")
    try:
        pinned = _Pinner(trial, holder, sent).pin()
        for delay_s in _RETRY_DELAYS_S:
            if pinned.is_settled:
                break
            time.sleep(delay_s)
            # Until there is a new record, another copy of the file would have none to match.
            if any(
                record.file not in (pinned.places or ()) for record in records.read_records(trial)
            ):
                files.remove(holder)
                pinned = _Pinner(trial, holder, sent).pin()
        yield pinned
    finally:
        files.remove(holder)


class _Pinner:
    """Makes hard links, or copies of what a script may write over in place."""

    def __init__(self, trial: TrialDir, holder: Path, sent: Collection[str]) -> None:
        self._trial, self._holder = trial, holder
        self._project = ProjectDir.of(trial)
        self._sent = {place for name in sent for place in places_of(name)}
        self._pinned = Pinned()
        self._count = 0

    def pin(self) -> Pinned:
        pinned, best = self._pinned, BEST_CHECKPOINT
        with self._trial.locked():  # A save needs this lock to publish and to prune.
            present = records.read_records(self._trial)
            latest = {record.path: record for record in present}
            pinned.places = {best, *latest, *(record.file for record in present)}
            unsent = [r for r in present if r.file not in self._sent or r.path not in self._sent]
            to_copy = []
            for record in unsent:
                if not record.registered:
                    self._hold(record.path)
                elif record.path != present[-1].path and record.path not in self._sent:
                    pinned.loose |= {record.path, record.file}
                elif record is latest[record.path]:
                    to_copy.append(record)
                if record.file not in pinned.loose:
                    self._hold(record.file)
            if best not in latest and (unsent or best not in self._sent):
                self._hold(best)
        for record in to_copy:
            if not self._copy(record.path, present):
                self._let_go(record.path)
                pinned.is_settled &= record is not present[-1]
        return pinned

    def _hold(self, place: str, *, may_link: bool = True) -> Path | None:
        """Give a file or folder stand-ins, and return where they are; None if it is gone."""
        source = self._trial.path / place
        if not files.is_inside(source, self._project):
            return None
        self._count += 1
        held = self._holder / str(self._count)
        try:
            for file in records.files_of(source):
                stand_in = StandIn(held / file.relative_to(source), file.stat())
                if files.is_inside(file, self._project):
                    stand_in.path.parent.mkdir(parents=True, exist_ok=True)
                    records.link_or_copy(file.resolve(), stand_in.path, may_link=may_link)
                    name = file.relative_to(self._trial).as_posix()
                    self._pinned.stand_ins[name] = stand_in
        except FileNotFoundError:
            self._let_go(place)
            return None
        self._pinned.renewed.add(place)
        return held

    def _copy(self, place: str, present: list[CheckpointRecord]) -> bool:
        """Hold a copy of a script's file, and say whether a record vouches for what it holds."""
        held = self._hold(place, may_link=False)
        vouched = {record.sha256 for record in present if record.path == place}
        return held is not None and held.exists() and records.digest(held) in vouched

    def _let_go(self, place: str) -> None:
        pinned = self._pinned
        pinned.renewed.discard(place)
        for name in [name for name in pinned.stand_ins if lies_in(name, [place])]:
            del pinned.stand_ins[name]
