"""Keeping `keep_last` from deleting the checkpoints that an evaluator may be reading."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable

from skelly.base.messages import warn
from skelly.folder import liveness
from skelly.folder.checkpoints import wishes
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.background import Repeater


class Hold:
    """One process's hold, which a thread renews until it is released."""

    def __init__(self, trial: TrialDir) -> None:
        self._path = wishes.new_hold(trial)
        self._names: list[str] = []
        self._lock = threading.Lock()
        self._renewer: Repeater | None = None

    def take(self, records: Iterable[CheckpointRecord]) -> None:
        """Hold these in place of the ones before."""
        self._names = [record.name for record in records]
        self._renew()
        if self._names and self._renewer is None:
            self._renewer = Repeater("hold", liveness.STALE_AFTER_S / 8, self._renew)
            self._renewer.start()

    def release(self) -> None:
        """Let go of them all."""
        renewer, self._renewer = self._renewer, None
        if renewer is not None:
            renewer.stop()
            self.take([])

    def _renew(self) -> None:
        with self._lock:
            if not self._names:
                with contextlib.suppress(OSError):  # It lapses by itself.
                    self._path.unlink()
                return
            try:
                wishes.write_hold(self._path, self._names)
            except OSError as error:
                warn(f"Cannot write {self._path}: {error.strerror}. keep_last spares nothing.")
