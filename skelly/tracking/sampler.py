"""The thread that records how much of the machine a trial uses."""

from __future__ import annotations

import math
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from skelly.base import settings
from skelly.folder import machine_use
from skelly.folder.record import seconds
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.background import Repeater

if TYPE_CHECKING:
    from skelly.tracking.gauges import Gauges

_FIRST_INTERVAL_S = 2.0
_FIRST_WINDOW_S = 0.5
_MAX_CPU_SHARE = 0.005
_LAST_WAIT_S = 0.2

# A child forked in the middle of an import would wait for ever for that module.
_importing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


def interval_s(age_s: float, cost_s: float) -> float:
    """Return the wait after a sample that took `cost_s` of CPU, in an attempt of this age."""
    return max(_FIRST_INTERVAL_S, math.sqrt(age_s) / 2, cost_s / _MAX_CPU_SHARE)


class Sampler(Repeater):
    """Samples ever more sparsely. It imports and reads nothing before its first turn."""

    def __init__(self, trial_dir: Path, attempt: int) -> None:
        super().__init__("sampler", _FIRST_INTERVAL_S, self._sample)
        self._dir, self._attempt = trial_dir, attempt
        self._began = time.monotonic()
        self._trial_started_at = 0.0
        self._gauges: Gauges | None = None

    def start(self) -> None:
        """Start sampling, unless `SKELLY_MACHINE_USE` turns it off."""
        if settings.is_on(settings.MACHINE_USE):
            super().start()

    def stop(self, timeout_s: float = _LAST_WAIT_S) -> None:
        """Give up a sample in progress rather than hold up the trial's end."""
        super().stop(timeout_s)

    def _sample(self) -> None:
        gauges = self._gauges or self._set_up()
        used = time.thread_time()
        sample = gauges.read()
        self._interval_s = interval_s(time.monotonic() - self._began, time.thread_time() - used)
        if not self.stopping.is_set():
            age_s = time.time() - self._trial_started_at
            machine_use.append_sample(TrialDir(self._dir), self._attempt, {"time": age_s, **sample})

    def _set_up(self) -> Gauges:
        with _importing:
            from skelly.tracking.gauges import Gauges

        self._trial_started_at = seconds(TrialDir(self._dir).read().started_at)
        self._gauges = Gauges()
        self.stopping.wait(_FIRST_WINDOW_S)  # CPU use is measured between two readings.
        return self._gauges
