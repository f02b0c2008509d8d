"""Keeping model artifacts as checkpoints, and revising their ties as further rows come."""

from __future__ import annotations

import dataclasses
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skelly.base.messages import only_warning, warn
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.journal import Row
from skelly.interop.wandb.models.claims import Found, ModelClaim, RowsSoFar, ScoredRow
from skelly.interop.wandb.models.libraries import claim_of
from skelly.interop.wandb.models.own_metadata import OwnMetadata
from skelly.tracking.checkpoints.adopting import Adopter
from skelly.tracking.recorder import Recorder

_SAVES_OF_ROOM = 3  # For the library's next save, the copy of that, and all else.


@dataclasses.dataclass
class _Unsettled:
    """A model whose row may yet come, or change."""

    path: str
    claim: ModelClaim
    found: Found
    follows: Row | None
    awaited: set[str]


class ModelKeeper:
    """Records the models that one process logs."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._adopter = Adopter(recorder.trial, recorder.journal, recorder.rows)
        self._adopter.releases_rows = False
        self._lock = threading.RLock()
        self._unsettled: list[_Unsettled] = []
        self._awaited: set[str] = set()
        self._open_step: int | None = None  # Of an open row that has one of those.
        self._metadata: list[OwnMetadata] = []
        self._own: dict[str, None] = {}  # The checkpoints' paths, oldest first.

    def keep(self, contents: Path, metadata: Mapping[str, Any], config: Any, step: int) -> str:
        """Move a file or folder in as a checkpoint, and return its path in the trial.

        Args:
            step: W&B's step: that of the row which is open, or else of the next.
        """
        with self._lock:
            rows, awaited = self.look_again(step), set[str]()
            self._unsettled = [
                each
                for each in self._unsettled
                if each.follows == rows.last_ended
                or any(score.row in rows.open for score in _scores(each.found))
            ]
            if (claim := claim_of(contents, metadata, config)) is None:
                own = OwnMetadata(metadata, step - (not rows.open), self._metadata)
                self._metadata.append(own)
                claim = ModelClaim(None, own.find, may_wait=True, is_checked=False)
                awaited = own.awaited
            found, iteration = claim.find(rows), claim.iteration
            if iteration is None:
                iteration = next((row["iteration"] for row in rows), 0)
            # Until it is cited it names no row, so a kill in between leaves no wrong tie.
            why = found if isinstance(found, str) else "other_weights"
            path = self._adopter.take(contents, iteration, why).path
            self._tie(path, claim, found)
            if claim.may_wait:
                self._unsettled.append(_Unsettled(path, claim, found, rows.last_ended, awaited))
            self._await(rows, step)
            self._leave_room(path)
            return path

    def hear(self, data: Mapping[Any, Any], step: int) -> None:
        """After a call of `log`, look again if it may have decided a tie, as a kill may follow."""
        if self._open_step is None:
            is_due = not self._awaited.isdisjoint(data)
        else:
            is_due = step != self._open_step
        if is_due:
            with only_warning():
                self.look_again(step)

    def look_again(self, step: int) -> RowsSoFar:
        """Let the rows that came straight after the latest checkpoints decide; return all rows."""
        with self._lock:
            self._awaited, self._open_step = set(), None
            rows = RowsSoFar(self.recorder)
            for each in self._unsettled:
                before, each.found = each.found, each.claim.find(rows)
                if each.found != before:
                    self._untie(each.path, before, each.found)
                    self._tie(each.path, each.claim, each.found)
            self._await(rows, step)
            return rows

    def _await(self, rows: RowsSoFar, step: int) -> None:
        self._awaited = {name for each in self._unsettled for name in each.awaited}
        is_open = any(not self._awaited.isdisjoint(row["values"]) for row in rows.open)
        self._open_step = step if is_open else None

    def _records(self, path: str) -> list[CheckpointRecord]:
        return [each for each in records.current_records(self.recorder.trial) if each.path == path]

    def _tie(self, path: str, claim: ModelClaim, found: Found) -> None:
        """On a script's word alone, a row stays with the first weights that name it."""
        known = records.current_records(self.recorder.trial)
        cited = {_cited(each) for each in known if each.path == path or not claim.is_checked}
        for row, name, mode in _scores(found):
            if (row["iteration"], row["logged_at"], name) not in cited:
                for record in self._records(path)[-1:]:
                    self._adopter.cite(record, row, name, mode)

    def _untie(self, path: str, before: Found, now: Found) -> None:
        gone = {(row["iteration"], row["logged_at"], name) for row, name, _ in _scores(before)}
        for record in self._records(path):
            if _cited(record) in gone:
                self._adopter.untie(record, now if isinstance(now, str) else "other_weights")

    def _leave_room(self, newest: str) -> None:
        """W&B would have uploaded the old versions. Here they must not fill the disk."""
        trial = self.recorder.trial
        self._own[newest] = None
        needed = _SAVES_OF_ROOM * max((each.size for each in self._records(newest)), default=0)
        for path in [path for path in self._own if path != newest]:
            if shutil.disk_usage(trial.path).free >= needed:
                return
            is_unsettled = any(each.path == path for each in self._unsettled)
            if not is_unsettled and not self._adopter.drop({r.name for r in self._records(path)}):
                del self._own[path]
                warn(
                    f"The disk of {trial.path} is nearly full, so this run's oldest models are "
                    "deleted as new ones come. The best and the latest stay."
                )


def _scores(found: Found) -> list[ScoredRow]:
    return [] if isinstance(found, str) else found


def _cited(record: CheckpointRecord) -> tuple[int, float | None, str | None]:
    return record.iteration, record.logged_at, record.monitor
