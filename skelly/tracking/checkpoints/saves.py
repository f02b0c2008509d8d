"""One process's calls of `save_checkpoint`: alone or with other ranks, now or in the background."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skelly.base import files
from skelly.base.extras import needing_torch
from skelly.base.values import iteration_number
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import ranks, runtime
from skelly.tracking.checkpoints.pending import PendingSave
from skelly.tracking.checkpoints.saving import CheckpointSaver, SaveRequest, explaining

# These load torch, which a script that writes its own files may not have.
if TYPE_CHECKING:
    from skelly.tracking.alerting.link import AlertLink
    from skelly.tracking.checkpoints.rank_generators import Turns
    from skelly.tracking.checkpoints.replicas import Replicas
    from skelly.tracking.checkpoints.state.staging import Stage
    from skelly.tracking.checkpoints.state.taking import Taken

_OWN_FILE = "Or write a file in skelly.trial_dir(), and give save_checkpoint its path."


class Saves:
    """Chooses how each checkpoint is saved, and keeps those that are still being written.

    Args:
        place: Returns the trial and its running attempt. It may wait for rank 0.
        saver: None in a process that only watches the trial.
    """

    def __init__(
        self,
        place: Callable[[], tuple[TrialDir, int]],
        saver: CheckpointSaver | None,
        alerts: AlertLink,
    ) -> None:
        self._place, self._saver, self._alerts = place, saver, alerts
        self._pending: list[PendingSave] = []
        # Taken out while in use, as a signal handler may save in the middle of a save.
        self._stages: list[Stage] = []
        self._is_meeting = False
        self._replicas: Replicas | None = None

    def save(self, state: Any, request: SaveRequest) -> Path:
        """Write or register a checkpoint, or on another rank do its part; return its path."""
        taken = None
        if isinstance(state, Mapping) and self._needs_a_look:
            with needing_torch("Saving a dict as a checkpoint", instead=_OWN_FILE):
                from skelly.tracking.checkpoints.state.taking import Taken

            taken = Taken(state)
        if taken and taken.is_sharded and (path := self._save_together(taken, request)):
            return path
        self.wait()
        if self._saver is None:
            return self._watch(state, taken, request)
        request = request.checked(state)
        with explaining(self._saver.trial, request.iteration):
            if taken is None:
                return self._saver.register(state, request)
            return self._save_alone(self._saver, taken, request)

    def wait(self) -> None:
        """Wait for the background saves, and raise if one has failed since the last wait."""
        failure = None
        while waited := self._pending[:1]:
            outcome = waited[0].wait()
            with contextlib.suppress(ValueError):  # A signal handler has waited meanwhile.
                self._pending.remove(waited[0])
                failure = failure or outcome
        if failure is not None:
            raise failure

    def end(self) -> None:
        """Wait, compare with the other ranks, and give up the memory that background saves keep."""
        replicas, self._replicas = self._replicas, None
        try:
            self.wait()
            if replicas is not None:
                with self._alerting():
                    replicas.end()
        finally:
            self._pending.clear()  # After Ctrl-C, the rest of the trial's end does not wait again.
            self._stages.clear()
            if self in runtime.saving:
                runtime.saving.remove(self)
                if not (runtime.saving or runtime.running):
                    runtime.signals.rest()

    @contextlib.contextmanager
    def _alerting(self) -> Iterator[None]:
        """Tell the trial of a failure in a process that does not own it, and may not be heard."""
        try:
            yield
        except Exception as error:
            if self._saver is None or self._saver.journal.writer:
                self._alerts.alert("A checkpoint was not saved", str(error) or repr(error), "error")
            raise

    def _compare(self, taken: Taken, iteration: int) -> None:
        from skelly.tracking.checkpoints.replicas import Replicas

        if self._replicas is None:
            self._replicas = Replicas(*self._place(), self._alerts.alert, is_first=not ranks.rank())
        if self not in runtime.saving:
            runtime.saving.append(self)
        self._replicas.note(taken, iteration)

    @property
    def _needs_a_look(self) -> bool:
        """A process that only watches must know what it holds, if other ranks may need that."""
        is_rank = ranks.group() is not None or ranks.is_follower()
        return self._saver is not None or (is_rank and "torch" in sys.modules)

    @functools.cached_property
    def _turns(self) -> Turns:
        from skelly.tracking.checkpoints.rank_generators import Turns

        return Turns()

    def _save_alone(self, saver: CheckpointSaver, taken: Taken, request: SaveRequest) -> Path:
        from skelly.tracking.checkpoints import own_entry, torch_files

        own = own_entry.build(taken.state, request.iteration)
        if ranks.is_distributed():
            self._turns.mark(own)
        taken.check()
        if ranks.is_distributed():
            self._compare(taken, request.iteration)
        save, values = saver.begin(request), {**taken.values, own_entry.OWN_KEY: own}

        def write(
            values: dict[str, Any], publish: Callable[[Callable[[], object]], object]
        ) -> None:
            with explaining(saver.trial, request.iteration), save.drafting() as draft:
                save.seal({"": torch_files.write(values, draft)})
                publish(save.publish)

        if request.background:
            torch_files.check(values)
            stage = self._stage()
            copied = stage.copy(values)
            self._start(request, stage, lambda pending: write(copied, pending.publish))
        else:
            write(values, lambda step: step())
        save.warn_if_out_of_step()
        return save.path

    def _save_together(self, taken: Taken, request: SaveRequest) -> Path | None:
        """Return None if it turns out that rank 0 can save alone."""
        from skelly.tracking.checkpoints.sharded.meeting import Excused
        from skelly.tracking.checkpoints.sharded_save import ShardedSave

        if self._is_meeting:
            raise SkellyError(
                "Sharded state cannot be saved in the middle of a save, as from a signal handler. "
                "Have the handler set a flag, and save from the loop, on every rank.",
                kind="busy",
            )
        joint = ShardedSave(self._saver, taken, request)
        if joint.meeting.rank == 0 and taken.use_consolidated():
            joint.meeting.excuse()
            return None
        self._is_meeting, stage = True, self._stage() if request.background else None
        try:
            path = joint.begin(self.wait, stage)
            if path is not None and stage is not None:
                self._start(request, stage, lambda pending: joint.finish(pending.publish))
            elif path is not None:
                joint.finish(lambda step: step())
        except Excused:
            return None
        finally:
            self._is_meeting = False
        return path or self._place()[0].checkpoint(iteration_number(request.iteration))

    def _stage(self) -> Stage:
        from skelly.tracking.checkpoints.state.staging import Stage

        for pending in self._pending[:]:
            pending.wait()  # It gives its stage back. Its failure is for `wait` to raise.
        return self._stages.pop() if self._stages else Stage()

    def _start(
        self, request: SaveRequest, stage: Stage, work: Callable[[PendingSave], None]
    ) -> None:
        pending = PendingSave(request.iteration, self._saver.trial if self._saver else None)

        def run() -> None:
            try:
                with self._alerting():
                    work(pending)
                self._alerts.check_monitors()
            finally:
                self._stages.append(stage)

        if self not in runtime.saving:
            runtime.saving.append(self)
        runtime.signals.install()  # Only a trial's owner has heard of SIGTERM so far.
        pending.start(run)
        self._pending.append(pending)

    def _watch(self, state: Any, taken: Taken | None, request: SaveRequest) -> Path:
        """Return where the owner puts the checkpoint, and keep this rank's generators beside it."""
        if isinstance(state, str | os.PathLike):
            return files.absolute(state)
        iteration, (trial, attempt) = iteration_number(request.iteration), self._place()
        if isinstance(state, Mapping) and ranks.is_follower() and self._is_running:
            from skelly.tracking.checkpoints import rank_generators
            from skelly.tracking.checkpoints.state.taking import Incomplete

            if taken is not None and isinstance(taken.failure, Incomplete):
                raise taken.failure
            folder, turn = trial.generators(attempt, iteration), self._turns.take(iteration)
            rank_generators.keep_beside(folder, ranks.rank(), turn, state)
            if taken is not None and taken.failure is None:
                self._compare(taken, iteration)
        return trial.checkpoint(iteration)

    @functools.cached_property
    def _is_running(self) -> bool:
        """For finished work, rank 0 announces an attempt that it never begins."""
        trial, attempt = self._place()
        return trial.exists() and attempt <= trial.read().latest.number
