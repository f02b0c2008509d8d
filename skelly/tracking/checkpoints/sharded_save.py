"""The steps by which all ranks save one checkpoint. Rank 0 records it, once each has written."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import files
from skelly.errors import SkellyError
from skelly.tracking.checkpoints import own_entry, rank_generators, torch_files
from skelly.tracking.checkpoints.saving import CheckpointSaver, Save, SaveRequest, explaining
from skelly.tracking.checkpoints.sharded import folder
from skelly.tracking.checkpoints.sharded.meeting import Meeting
from skelly.tracking.checkpoints.sharded.merging import Holding
from skelly.tracking.checkpoints.state import trees
from skelly.tracking.checkpoints.state.staging import Stage
from skelly.tracking.checkpoints.state.taking import Taken

# A network filesystem may take a moment to show another machine's new folder.
_LOOK_AGAIN_S = (0.05, 0.2, 0.75, 2.0, 0.0)


class _Arrival(NamedTuple):
    trial_id: str | None  # That to which the rank writes, if it does more than watch.
    collective: list[str]
    background: bool


class ShardedSave:
    """One rank's part in a save.

    Args:
        saver: None on a rank that only watches the trial.
    """

    def __init__(self, saver: CheckpointSaver | None, taken: Taken, request: SaveRequest) -> None:
        self._saver, self._request = saver, request
        self._taken: Taken | None = taken
        number: Any = request.iteration
        with contextlib.suppress(SkellyError):  # Raised in the first step, where all hear of it.
            number = request.checked(taken.state).iteration
        self.meeting = Meeting("save_checkpoint", f"iteration={number}")
        self._iteration = number
        self._save: Save | None = None
        self._cleanup = contextlib.ExitStack()

    def begin(self, wait_for_earlier: Callable[[], None], stage: Stage | None) -> Path | None:
        """Do what needs the script's objects; return the path, or None if nothing is saved."""
        taken, self._taken = self._taken, None  # A background save must not keep them alive.
        assert taken is not None
        with self.meeting.attending(to_the_end=False), contextlib.ExitStack() as self._cleanup:
            paths = self.meeting.step(lambda: self._arrive(taken, wait_for_earlier), self._open)
            if paths is None:
                return None
            self._draft, path = paths
            self.meeting.step(lambda: self._take(taken, stage))
            self._cleanup = self._cleanup.pop_all()
        if self._save is not None:
            self._save.warn_if_out_of_step()
        return Path(path)

    def finish(self, publish: Callable[[Callable[[], object]], object]) -> None:
        """Write and record it. `publish` runs the step that needs the trial's lock."""

        def plan(outlined: list[dict[str, Any]]) -> list[folder.Assignment]:
            self._plan = folder.Plan(self._draft, outlined)
            return self._plan.tasks

        def write() -> folder.Written:
            with self._explaining():
                rank = self.meeting.rank
                return folder.write_share(self._draft, rank, task, self._holding, self._own)

        def record(written: list[folder.Written]) -> list[None]:
            assert self._save is not None
            with self._explaining():
                digests = self._plan.finish(written)
                files.sync(self._draft)
                self._save.seal(digests)
                publish(self._save.publish)
            return [None] * len(written)

        with self.meeting.attending(), self._cleanup:
            task = self.meeting.step(self._holding.described, plan)
            self.meeting.step(write, record)

    def _arrive(self, taken: Taken, wait_for_earlier: Callable[[], None]) -> _Arrival:
        wait_for_earlier()
        self._request = self._request.checked(taken.state)
        self._own = own_entry.build(taken.state, self._iteration)
        self._own["generators"] = rank_generators.states_of_generators(taken.state)
        taken.check()
        return _Arrival(
            self._saver.trial.id if self._saver else None,
            list(map(trees.name_of, taken.collective)),
            self._request.background,
        )

    def _open(self, arrivals: list[_Arrival]) -> list[tuple[Path, Path] | None]:
        first = arrivals[0]
        for rank, other in enumerate(arrivals):
            if other.trial_id not in (None, first.trial_id):
                raise SkellyError(
                    f"Rank {rank} writes to trial {other.trial_id}, and rank 0 does not, so their "
                    "shards would not make one checkpoint. Start the trial after "
                    "init_process_group, with the same arguments on every rank.",
                    kind="conflict",
                )
            if other._replace(trial_id=first.trial_id) != first:
                raise SkellyError(
                    f"Ranks 0 and {rank} differ in background=, or in the keys of their FSDP "
                    "models and optimizers. Make the same call on every rank.",
                    kind="conflict",
                )
        if self._saver is None:  # The trial was already completed.
            return [None] * len(arrivals)
        with explaining(self._saver.trial, self._iteration):
            self._save = self._saver.begin(self._request)
            draft = self._cleanup.enter_context(self._save.drafting())
            draft.mkdir()
        return [(draft, self._save.path)] * len(arrivals)

    def _take(self, taken: Taken, stage: Stage | None) -> None:
        taken.gather()  # First, since a rank that failed before it would leave the others in it.
        self._find_draft()
        torch_files.check(taken.values)
        holding = Holding.of(taken.values, taken.parameter_places(), self.meeting.size)
        self._holding = Holding(*stage.copy(tuple(holding))) if stage else holding

    def _find_draft(self) -> None:
        for delay_s in _LOOK_AGAIN_S:
            with contextlib.suppress(OSError):
                if self._draft.name in os.listdir(self._draft.parent):
                    return
            time.sleep(delay_s)
        raise SkellyError(
            f"Rank {self.meeting.rank} cannot see {self._draft.parent}, where rank 0 saves. Each "
            "rank writes its own part, so put the project on a filesystem that all of them have "
            "at the same path.",
            kind="unsupported",
        )

    def _explaining(self) -> contextlib.AbstractContextManager[None]:
        return explaining(self._draft.parent, self._iteration)
