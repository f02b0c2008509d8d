"""Giving up on trials that fall behind, by Optuna's rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from skelly.folder.record import Status
from skelly.sweep.objective import CostCurve, new_study

if TYPE_CHECKING:
    import optuna

_GRACE = 0.1
_NEARLY_DONE = 0.9
_MEDIAN_STARTUP_TRIALS = 3
_HALVING_FACTOR = 3


@dataclass
class _Reported:
    """What Optuna has been told of one curve."""

    trial: optuna.Trial
    marks: list[tuple[int, float]]
    reported: int = 0
    is_behind: bool = False


class Pruner:
    """Compares trials with each other.

    It waits for one trial to complete, which shows how long a trial is: no fixed number of values
    suits both a script that logs ten and one that logs a million.
    """

    def __init__(self, rule: Literal["median", "halving"]) -> None:
        self._rule = rule
        self._study: optuna.Study | None = None
        self._longest = 0
        self._entries: dict[CostCurve, _Reported] = {}
        self._ended: list[tuple[CostCurve, Status]] = []

    def should_stop(self, curve: CostCurve) -> bool:
        """Say whether a running trial has fallen behind."""
        if self._study is None:
            return False
        is_behind = self._report(self._study, curve, is_running=True).is_behind
        return is_behind and curve.count < _NEARLY_DONE * self._longest

    def finished(self, curve: CostCurve, status: Status) -> None:
        """Add a trial that has ended to those that others are compared with."""
        from optuna.trial import TrialState

        self._ended.append((curve, status))
        if status == "completed" and curve.count:
            self._longest = max(self._longest, curve.count)
            self._study = self._study or self._new_study(curve.count)
        if self._study is None:
            return
        for ended, outcome in self._ended:
            trial = self._report(self._study, ended, is_running=False).trial
            del self._entries[ended]
            if outcome == "completed" and ended.count:
                self._study.tell(trial, ended.best)
            else:
                self._study.tell(trial, state=TrialState.PRUNED)
        self._ended.clear()

    def _new_study(self, length: int) -> optuna.Study:
        from optuna.pruners import MedianPruner, SuccessiveHalvingPruner

        grace = max(1, round(_GRACE * length))
        if self._rule == "median":
            return new_study(
                pruner=MedianPruner(n_startup_trials=_MEDIAN_STARTUP_TRIALS, n_warmup_steps=grace)
            )
        return new_study(
            pruner=SuccessiveHalvingPruner(min_resource=grace, reduction_factor=_HALVING_FACTOR)
        )

    def _report(self, study: optuna.Study, curve: CostCurve, *, is_running: bool) -> _Reported:
        entry = self._entries.get(curve)
        if entry is None or entry.marks is not curve.marks:
            entry = self._entries[curve] = _Reported(study.ask(), curve.marks)
        for count, best in curve.marks[entry.reported :]:
            entry.trial.report(best, count)
            entry.reported += 1
            # Asking is what enters a trial on halving's rungs, so ended trials are asked too.
            if self._rule == "halving":
                entry.is_behind |= entry.trial.should_prune()
            elif is_running and entry.reported == len(curve.marks):
                entry.is_behind = entry.trial.should_prune()
        return entry
