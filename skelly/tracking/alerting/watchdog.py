"""Alerts for the trials that cannot raise their own: those that have died, and those that hang."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterable

from skelly.base import settings
from skelly.base.text import duration_text
from skelly.errors import SkellyError
from skelly.folder import alerts, liveness
from skelly.folder.alerts import TrialAlert
from skelly.folder.journal import rows_backwards
from skelly.folder.record import Record, seconds
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.view import View
from skelly.tracking.alerting import webhook
from skelly.tracking.alerting.alerter import last_iteration, new_alert

_NEWS_FOR_S = 3600.0  # An earlier death is history.
_MIN_STALL_S = 900.0
_PAUSES_PER_STALL = 3
_LOOK_INTERVAL_S = 30.0


class Watchdog:
    """Raises each alert once, however many watchers there are.

    Args:
        stall_s: The time without a row that is a stall. By default a trial's own pace decides.
    """

    def __init__(self, stall_s: float | None = None) -> None:
        settings.alert_url()
        self._stall_s = stall_s
        self._statuses: dict[str, str] = {}
        self._next_look: dict[str, float] = {}
        self._handled: set[tuple[str, str]] = set()
        self._longest_pauses: dict[str, tuple[float, float]] = {}

    def look(self, view: View) -> bool:
        """Check a view's trials, and say whether any got an alert that the view does not have."""
        before, now = len(self._handled), time.monotonic()
        for entry in view.trials:
            was, self._statuses[entry.id] = self._statuses.get(entry.id), entry.status
            with contextlib.suppress(OSError, SkellyError):  # Removed since, or damaged.
                if entry.status == "dead" and was != "dead":
                    self._check_death(view.project.trial(entry.id), was_running=was == "running")
                elif entry.status == "running" and now >= self._next_look.get(entry.id, now):
                    interval_s = min(_LOOK_INTERVAL_S, (self._stall_s or _MIN_STALL_S) / 4)
                    self._next_look[entry.id] = now + interval_s
                    self._check_progress(view, view.project.trial(entry.id))
        return len(self._handled) > before

    def _check_death(self, trial: TrialDir, *, was_running: bool) -> None:
        record, status = trial.read_with_status()
        seen_at = trial.last_active(record)
        if status == "dead" and (was_running or time.time() - seen_at < _NEWS_FOR_S):
            host = record.latest.process["host"] if record.latest.process else "its machine"
            text = (
                f"Its process on {host} ended without a word, or can no longer be heard. Its last "
                f"sign of life was {duration_text(max(time.time() - seen_at, 0))} before this."
            )
            self._raise(trial, record, seen_at, "dead", "error", "Died", text)

    def _check_progress(self, view: View, trial: TrialDir) -> None:
        record, status = trial.read_with_status()
        if status != "running":
            return
        started_at = seconds(record.latest.started_at)
        moved_at = max(_last_rows_times(trial, record.latest.number), default=started_at)
        # Another machine's clock may differ, and a copy of its trial may be behind.
        is_here = liveness.is_alive(record.latest.process) is not None
        silent_s = (time.time() if is_here else trial.last_seen(record)) - moved_at
        if silent_s < (self._stall_s or _MIN_STALL_S):
            return
        if self._stall_s is None:
            if self._longest_pauses.get(trial.id, (None,))[0] != moved_at:
                pause_s = _longest_pause(view, trial, started_at, moved_at)
                self._longest_pauses[trial.id] = moved_at, pause_s
            if silent_s < _PAUSES_PER_STALL * self._longest_pauses[trial.id][1]:
                return
        text = f"Its process lives, but has logged no row for {duration_text(silent_s)}."
        self._raise(trial, record, moved_at, "stalled", "warn", "Stalled", text)

    def _raise(
        self, trial: TrialDir, record: Record, since: float, kind: str, level: str, *words: str
    ) -> None:
        """Every watcher reads the same `since`, which tells one stall from the next."""
        number = record.latest.number
        name = alerts.file_name([number, kind, since], 0)
        if (trial.id, name) in self._handled:
            return
        self._handled.add((trial.id, name))
        title, text = words
        alert = new_alert(kind, level, title, text, number, last_iteration(trial))
        if _record(trial, name, alert):
            webhook.wait_for_room()  # A cluster that goes down takes hundreds of trials along.
            webhook.post(trial, alert)


def _record(trial: TrialDir, name: str, alert: TrialAlert) -> bool:
    """Say whether to post it too. The watcher that recorded it first may have had no webhook."""
    try:
        if not (trial.path / name).exists():
            alerts.add_alert(trial, name, alert)
        return bool(settings.alert_url()) and alerts.claim_posting(trial, name)
    except OSError:  # A read-only project is still worth hearing about.
        return True


def _last_rows_times(trial: TrialDir, attempt: int) -> Iterable[float]:
    """An evaluation job's rows do not show that training moves."""
    for journal in trial.journals():
        is_training = journal.attempt == attempt and not journal.is_reopened
        if is_training and (row := next(rows_backwards(trial.journal(journal), None), None)):
            yield row["logged_at"]


def _longest_pause(view: View, trial: TrialDir, since: float, until: float) -> float:
    logged = itertools.chain.from_iterable(view.reader.stretches(trial.id, "logged_at"))
    times = (at for at in logged if isinstance(at, float) and since < at <= until)
    pairs = itertools.pairwise(itertools.chain([since], times))
    return max((end - start for start, end in pairs), default=0.0)
