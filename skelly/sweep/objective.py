"""What a search is after, and how each trial does by it while its journals grow."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder.history import RowHistory
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index.cursor import Cursor

if TYPE_CHECKING:
    import optuna

# Stands for NaN and infinity. Finite, so that means and medians of it are numbers.
WORST = 1e300
_MARK_SPACING = 8


@dataclass(frozen=True)
class Objective:
    """What a search is after."""

    metric: str
    mode: Mode

    def cost(self, encoded: Any) -> float | None:
        """Return a logged value so that lower is better, or None if it is not a number."""
        value = decode(encoded) if isinstance(encoded, dict) else encoded
        if not isinstance(value, int | float):
            return None
        cost = max(-WORST, min(value if self.mode == "min" else -value, WORST))
        return WORST if isinstance(value, float) and math.isnan(value) else float(cost)


def new_study(
    *, seed: int = 0, tpe: bool = False, pruner: optuna.pruners.BasePruner | None = None
) -> optuna.Study:
    """Return a study that minimises costs. Optuna's log is off, as a sweep has its own display."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = (
        # The caller draws the first samples itself.
        optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, constant_liar=True)
        if tpe
        else optuna.samplers.RandomSampler(seed=seed)
    )
    return optuna.create_study(direction="minimize", sampler=sampler, pruner=pruner)


class CostCurve:
    """A trial's lowest cost so far, by how many values of the metric it has logged.

    Values are counted, rather than placed by iteration, so that epochs line up between trials
    whose batch sizes differ.

    Attributes:
        count: How many values were read.
        best: The lowest cost among them.
        marks: `(count, best)` at counts that every curve shares and that thin out as they rise,
            so that a million values leave about a hundred. A new list if history was rewritten.
        other_names: The metrics that were logged before the first value.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self.other_names: set[str] = set()
        self._start_over()

    def _start_over(self) -> None:
        self.count = 0
        self.best = WORST
        self.marks: list[tuple[int, float]] = []
        self._next_mark = 1
        self._cursor = Cursor()

    def update(self, trial: TrialDir, *, closed: bool) -> None:
        """Read the rows that are new. A trial that has not arrived yet has none."""
        with contextlib.suppress(UnreadableTrial, OSError):
            history = RowHistory.of(trial)
            if not self._cursor.still_holds(trial, history):
                self._start_over()
            has_more = True
            while has_more:
                rows, has_more = self._cursor.read(trial, history, closed=closed)
                for row in rows:
                    self._add(row["values"])

    def _add(self, values: dict[str, Any]) -> None:
        cost = self._objective.cost(values.get(self._objective.metric))
        if cost is None:
            if not self.count:
                self.other_names.update(values)
            return
        self.count += 1
        self.best = min(self.best, cost)
        if self.count == self._next_mark:
            self.marks.append((self.count, self.best))
            self._next_mark += max(1, self.count // _MARK_SPACING)
