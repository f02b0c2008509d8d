"""A save that goes on in a thread after `save_checkpoint` has returned."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable

from skelly.base import locking
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir

# A signal handler may wait while it has interrupted a wait, so this polls and takes no lock.
_POLL_S = 0.002


class PendingSave:
    """Runs the rest of a save, and keeps its error for whoever waits.

    Args:
        trial: The trial that it will lock, or None on a rank that records nothing.
    """

    def __init__(self, iteration: int, trial: TrialDir | None) -> None:
        self._iteration, self._trial = iteration, trial
        self._pid = os.getpid()
        self._is_over = False
        self._failure: SkellyError | None = None
        self._last_step: Callable[[], object] | None = None
        self._last_step_lock = threading.RLock()
        self._has_stepped = False

    def start(self, work: Callable[[], object]) -> None:
        """Begin, on a thread that even a multiprocessing child waits for before it exits."""
        thread = threading.Thread(target=self._run, args=[work], name="skelly-save", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # Python is exiting, or has no thread to spare.
            self._run(work)

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:  # noqa: BLE001 - `wait` raises it
            self._fail(error)
        finally:
            self._is_over, self._last_step = True, None

    def _fail(self, error: Exception) -> None:
        is_ours = isinstance(error, SkellyError)
        failure = SkellyError(
            f"The background save of iteration {self._iteration} failed. "
            f"{error if is_ours else repr(error)}",
            kind=error.kind if isinstance(error, SkellyError) else "unsupported",
        )
        failure.__cause__ = None if is_ours else error
        self._failure = self._failure or failure
        warn(str(failure))  # The next save may be hours away, or never come.

    def publish(self, step: Callable[[], object]) -> None:
        """From the work, run the step that needs the trial's lock."""
        assert self._trial is not None
        self._last_step = step
        with self._trial.locked():
            self._step_once()

    def _step_once(self) -> None:
        with self._last_step_lock:
            if not self._has_stepped and (step := self._last_step) is not None:
                self._has_stepped = True
                step()

    def wait(self) -> SkellyError | None:
        """Wait until the checkpoint counts, or return why it never will."""
        if os.getpid() != self._pid:
            return None
        # A signal handler may have interrupted the holder of the lock that the thread needs.
        is_in_the_way = self._trial is not None and locking.is_held(self._trial.path)
        while not self._is_over:
            if is_in_the_way and self._last_step is not None:
                try:
                    self._step_once()
                except (OSError, SkellyError) as error:
                    self._fail(error)
                break
            time.sleep(_POLL_S)
        return self._failure
