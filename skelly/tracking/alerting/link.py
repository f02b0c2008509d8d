"""A recorder's way to its `Alerter`, whose code most trials never load."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from skelly.base.messages import only_warning, warn
from skelly.base.values import iteration_number
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir

if TYPE_CHECKING:
    from skelly.tracking.alerting.alerter import Alerter
    from skelly.tracking.rows import RowWriter

_WAIT_FOR_TRIAL_S = 5.0

Place = tuple[TrialDir, int]


class AlertLink:
    """The alerts of one process in one trial. Only a wrong argument ever raises.

    Args:
        locate: Returns the trial and the attempt, or None where alerts are to be dropped.

    Attributes:
        iteration: In a process that writes no rows, what its last one was given as.
    """

    def __init__(self, locate: Callable[[], Place | None]) -> None:
        self._locate = locate
        self.iteration: Any = None
        self._rows: RowWriter | None = None
        self._first_iteration = 0
        self._made: Alerter | None = None

    @classmethod
    def of_rows(cls, trial: TrialDir, attempt: int, rows: RowWriter) -> AlertLink:
        """Return the link of a process that writes rows, and listen to those."""
        link = cls(lambda: (trial, attempt))
        link._rows, link._first_iteration = rows, rows.next_iteration
        rows.on_non_finite = link._non_finite
        return link

    def _own_iteration(self) -> int | None:
        if self._rows is not None and self._rows.next_iteration != self._first_iteration:
            return self._rows.next_iteration - 1
        with contextlib.suppress(SkellyError):
            return None if self.iteration is None else iteration_number(self.iteration)
        return None

    def _with_alerter(self, use: Callable[[Alerter], None]) -> None:
        with only_warning():
            if self._made is None and (place := self._locate()):
                from skelly.tracking.alerting.alerter import Alerter

                self._made = Alerter(*place, self._own_iteration)
            if self._made is not None:
                use(self._made)

    def alert(self, title: str, text: str, level: str) -> None:
        """Raise a script's alert."""
        from skelly.folder.alerts import check_alert

        check_alert(title, text, level)
        self._with_alerter(lambda alerter: alerter.alert(title, text, level))

    def _non_finite(self, name: str, value: float, iteration: int) -> None:
        self._with_alerter(lambda alerter: alerter.non_finite(name, value, iteration))

    def check_monitors(self) -> None:
        """Look again at the trial's monitors: a value is logged before a save first names it."""
        if self._made is not None:
            self._with_alerter(lambda alerter: alerter.check_monitors())

    def failed(self, error: str, where: str = "") -> None:
        """Raise the alert of a failure, given its traceback."""
        self._with_alerter(lambda alerter: alerter.failed(error, where))


class ObservedPlace:
    """Locates an observer's trial for its alerts, without waiting long for a rank 0 that hangs."""

    def __init__(self, locate: Callable[[], Place]) -> None:
        self._locate = locate
        self._search: threading.Thread | None = None
        self._found: list[Place | None] = []

    def __call__(self) -> Place | None:
        if self._search is None:
            self._search = threading.Thread(target=self._look, name="skelly-locate", daemon=True)
            try:
                self._search.start()
            except RuntimeError:  # Python 3.12 starts no thread once it is exiting.
                return None
            self._search.join(_WAIT_FOR_TRIAL_S)
        if not self._found:
            warn("This rank's alerts are dropped until it learns from rank 0 where the trial is.")
        return self._found[0] if self._found else None

    def _look(self) -> None:
        with only_warning():
            trial, attempt = self._locate()
            # For finished work, rank 0 announces an attempt that it never begins.
            is_begun = attempt <= trial.read().latest.number
            self._found.append((trial, attempt) if is_begun else None)
