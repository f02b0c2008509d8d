"""Raising a trial's alerts: each is recorded, printed and posted once, whoever else has it too."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Collection
from datetime import datetime, timezone

from skelly.base.messages import warn
from skelly.base.metric_names import is_loss
from skelly.base.text import brief, printable
from skelly.errors import SkellyError
from skelly.folder import alerts
from skelly.folder.alerts import TrialAlert
from skelly.folder.history import RowHistory, last_row
from skelly.folder.labels import label
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.alerting import pacing, webhook

_MAX_TITLE_CHARS = 200
_MAX_TEXT_CHARS = 2000
_MONITORS_AGE_S = 1.0


def new_alert(
    kind: str, level: str, title: str, text: str, attempt: int, iteration: int | None
) -> TrialAlert:
    """Return an alert of this moment. It is masked before it is cut, which could split a secret."""
    title = _cut(" ".join(label(title).split()), _MAX_TITLE_CHARS)
    text = _cut(label(text).strip(), _MAX_TEXT_CHARS)
    now = datetime.fromtimestamp(time.time(), timezone.utc)
    return TrialAlert(now, text, title, level, kind, iteration, attempt)


def _cut(text: str, most: int) -> str:
    """Keep both ends: a traceback's point is in its last lines."""
    return text if len(text) <= most else f"{text[: most // 4]}…{text[most // 4 + 1 - most :]}"


def last_iteration(trial: TrialDir) -> int | None:
    """Return the iteration of the last row of training that is on disk."""
    with contextlib.suppress(OSError, SkellyError):
        journals = RowHistory.of(trial).journals.items()
        row = last_row(trial, {each: lines for each, lines in journals if not each.is_reopened})
        return row["iteration"] if row else None
    return None


class Alerter:
    """One process's alerts in one attempt. Nothing that goes wrong here reaches training.

    Args:
        iteration: Returns that of the last row which this process logged, if it knows.
    """

    def __init__(self, trial: TrialDir, attempt: int, iteration: Callable[[], int | None]) -> None:
        self._trial, self._attempt, self._own_iteration = trial, attempt, iteration
        # Re-entrant, because a signal handler may raise an alert in the middle of another.
        self._lock = threading.RLock()
        # What would be turned down, and until when. It spares a loop any look at the disk.
        self._quiet_until: dict[object, float] = {}
        self._unrecorded: dict[str, TrialAlert] = {}
        self._non_finite: dict[str, tuple[float, int]] = {}
        self._monitors: Collection[str] = ()
        self._monitors_read_at = float("-inf")

    def alert(self, title: str, text: str, level: str) -> None:
        """Raise a script's alert, unless it is a repeat or one of too many."""
        keys, now = ((level, title, text), *pacing.families(level, title)), time.time()
        if any(self._quiet_until.get(key, 0.0) > now for key in keys):
            return
        with self._lock:
            alert = self._new("script", level, title, text)
            known = self._known()
            earlier = [a for a in known.values() if a and a.kind == "script"]
            earlier = [a for a in earlier if a.attempt == self._attempt]
            name = self._free_name(known, [level, alert.title, alert.text])
            self._quiet_until[keys[0]] = now + pacing.REPEAT_S
            if name is None:
                return
            for key, family in zip(keys[1:], pacing.families(level, alert.title), strict=True):
                if (until := pacing.closed_until(family, earlier)) > now:
                    self._quiet_until[key] = until
                    self._say_too_many(family, alert.title)
                    return
            self._publish(name, alert)

    def _say_too_many(self, family: pacing.Family, title: str) -> None:
        which = f"of level {family[0]}" if family[1] is None else f"like {brief(title)}"
        text = f"Alerts {which} come too often. From now on only one is kept every so often."
        self._once(["too_many", *family], self._new("too_many", "info", "Alerts left out", text))

    def non_finite(self, name: str, value: float, iteration: int) -> None:
        """Hear of a metric's first NaN or infinity."""
        self._non_finite[name] = value, iteration
        if is_loss(name):
            self._alert_on([name])
        else:
            # Thousands of names can go at once.
            self.check_monitors(max_age_s=_MONITORS_AGE_S)

    def check_monitors(self, max_age_s: float = 0.0) -> None:
        """Raise an alert if a metric that has not been finite is one of the trial's monitors."""
        if self._non_finite and time.monotonic() - self._monitors_read_at >= max_age_s:
            with contextlib.suppress(SkellyError):
                self._monitors = self._trial.read().monitors
            self._monitors_read_at = time.monotonic()
        self._alert_on(self._monitors)

    def _alert_on(self, names: Collection[str]) -> None:
        for name in names:
            if found := self._non_finite.pop(name, None):
                self._diverged(name, *found)

    def _diverged(self, name: str, value: float, iteration: int) -> None:
        """The losses of one divergence all go within moments, and the first speaks for them."""
        with self._lock:
            if self._quiet_until.get("non_finite", 0.0) > time.time():
                return
            self._quiet_until["non_finite"] = time.time() + pacing.REPEAT_S
            known = self._known()
            alert = new_alert(
                "non_finite", "error", f"{name} is {value}", "", self._attempt, iteration
            )
            said = {a.title for a in known.values() if a and a.attempt == self._attempt}
            if alert.title not in said and (file := self._free_name(known, ["non_finite"])):
                self._publish(file, alert)

    def failed(self, error: str, where: str = "") -> None:
        """Raise the alert of a failure. Of several ranks' the first counts, as the likely cause."""
        lines = error.strip().splitlines() or ["for no stated reason"]
        # The exception's line follows the last indented one, and its message may run on.
        start = max((at + 1 for at, line in enumerate(lines) if line.startswith(" ")), default=0)
        cause = lines[min(start, len(lines) - 1)]
        alert = self._new("failed", "error", f"Failed{where}: {cause}", error)
        self._once(["failed"], alert, is_printed=False)  # The exception reports itself.

    def _new(self, kind: str, level: str, title: str, text: str) -> TrialAlert:
        iteration = self._own_iteration()
        iteration = last_iteration(self._trial) if iteration is None else iteration
        return new_alert(kind, level, title, text, self._attempt, iteration)

    def _known(self) -> dict[str, TrialAlert | None]:
        with contextlib.suppress(OSError):
            return alerts.read_by_file(self._trial) | self._unrecorded
        return dict(self._unrecorded)

    def _free_name(self, known: dict[str, TrialAlert | None], news: list[str]) -> str | None:
        """Name the next file for some news, or return None if it has only just been recorded."""
        names = (alerts.file_name([self._attempt, *news], count) for count in itertools.count())
        previous = None
        while (name := next(names)) in known:
            previous = known[name]
        age_s = time.time() - previous.written_at.timestamp() if previous else pacing.REPEAT_S
        return name if abs(age_s) >= pacing.REPEAT_S else None

    def _once(self, news: list[str | None], alert: TrialAlert, *, is_printed: bool = True) -> None:
        name = alerts.file_name([self._attempt, *news], 0)
        if name not in self._unrecorded:
            self._publish(name, alert, is_printed=is_printed)

    def _publish(self, name: str, alert: TrialAlert, *, is_printed: bool = True) -> None:
        try:
            if not alerts.add_alert(self._trial, name, alert):
                return
        except OSError as error:  # A full disk is just when somebody must hear.
            self._unrecorded[name] = alert
            warn(f"Cannot record alerts in {self._trial}: {error.strerror}.")
        if is_printed:
            _print(alert)
        webhook.post(self._trial, alert)


def _print(alert: TrialAlert) -> None:
    lines = [f"alert: {alert.heading}"]
    lines += [f"  {line}" for line in alert.text.expandtabs().splitlines()]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write("".join(f"skelly: {printable(line)}\n" for line in lines))
        sys.stderr.flush()
