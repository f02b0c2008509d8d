"""`per`: a verdict for each task, and one over all of them."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelly.postprocess.grouping import Grouping
from skelly.postprocess.readings import Criterion, Reading
from skelly.postprocess.statistics import aggregates, caveats
from skelly.postprocess.statistics.aggregates import MIN_SEEDS, Estimate, Scores
from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.sequential import ALPHA
from skelly.postprocess.statistics.summary import Configuration, Study, seed_means, summarize
from skelly.postprocess.statistics.verdict import Verdict, VerdictKind


class TaskStudy(NamedTuple):
    """One value of `per`, and the study of its trials."""

    value: Any
    study: Study


def split(readings: Sequence[Reading], criterion: Criterion, grouping: Grouping) -> list[TaskStudy]:
    """Return the tasks in the order first run."""
    by_task = defaultdict(list)
    for reading in readings:
        by_task[grouping.places[reading.trial.id].task].append(reading)
    return [
        TaskStudy(own[0].trial.params.get(grouping.per or ""), summarize(own, criterion, grouping))
        for own in by_task.values()
    ]


def scaled(tasks: Sequence[TaskStudy]) -> Study:
    """Pool the tasks, with each one's lowest result as 0 and its highest as 1."""
    readings = []
    for _, study in tasks:
        runs = [run for each in study.scored for run in each.runs.values()]
        scores, merits = _Scale(run.score for run in runs), _Scale(run.merit for run in runs)
        readings += [
            reading._replace(score=scores(reading.score), merit=merits(reading.merit), peak=None)
            for reading in study.readings
        ]
    readings.sort(key=lambda reading: reading.trial.started_at)
    return summarize(readings, tasks[0].study.criterion, tasks[0].study.grouping)


def scaling_caveat(per: str) -> Caveat:
    """Say what a score over all tasks is."""
    return Caveat(
        "scaled", f"Scores are scaled from 0 to 1 by the lowest and highest of each {per}."
    )


class _Scale:
    def __init__(self, values: Iterable[float]) -> None:
        halves = [value / 2 for value in values] or [0]  # So that their range cannot overflow.
        self._low, self._range = min(halves), max(halves) - min(halves) or 1

    def __call__(self, value: float | None) -> float | None:
        return None if value is None else (value / 2 - self._low) / self._range


class OverallVerdict(Verdict):
    """The verdict on the scaled scores, whose winner must also be ahead in both aggregates.

    Attributes:
        tasks: Each task's value and verdict.
    """

    def __init__(self, tasks: Sequence[TaskStudy], *, of_peaks: bool = False) -> None:
        super().__init__(scaled(tasks))
        self.per = self.study.grouping.per or ""
        self.tasks = [
            (value, Verdict(study, tasks=len(tasks), of_peaks=of_peaks)) for value, study in tasks
        ]
        self.iqm = functools.cache(self._iqm)
        self.improvement = functools.cache(self._improvement)

    @property
    def parts(self) -> Sequence[tuple[Any, Verdict]]:
        """Each task's value and verdict."""
        return self.tasks

    def _scores(self, configuration: Configuration) -> dict[Hashable, Any]:
        """Return a score for each seed in each task."""
        by_task = defaultdict(list)
        for cell, run in configuration.runs.items():
            by_task[self.study.grouping.places[run.trial.id].task].append((cell, run.score))
        return {task: np.array([*seed_means(runs).values()]) for task, runs in by_task.items()}

    def _iqm(self, configuration: Configuration) -> Estimate:
        scores = list(self._scores(configuration).values())
        return aggregates.estimate(aggregates.interquartile_mean, scores)

    def _improvement(self, rival: Configuration) -> Estimate | None:
        """Estimate the chance that the leader beats a rival, if they have the same tasks."""
        ours, theirs = self._scores(self.scored[0]), self._scores(rival)
        if rival is self.scored[0] or ours.keys() != theirs.keys():
            return None
        sign = self.study.criterion.sign
        sides: list[Scores] = [[sign * side[task] for task in ours] for side in (ours, theirs)]
        return aggregates.estimate(aggregates.probability_of_improvement, *sides)

    @functools.cached_property
    def _fewest_seeds(self) -> int:
        return min(len(task) for each in self.scored for task in self._scores(each).values())

    def _passed(self) -> VerdictKind:
        if self._fewest_seeds < MIN_SEEDS:
            return "too_few_seeds"
        return "winner" if all(map(self._is_behind, self.scored[1:])) else "no_clear_winner"

    def _is_behind(self, rival: Configuration) -> bool:
        chance = self.improvement(rival)
        if chance is None or chance.ci_low is None or chance.ci_low <= 0.5:
            return False
        lead = self.iqm(self.scored[0]).value - self.iqm(rival).value
        return self.study.criterion.sign * lead > 0

    @functools.cached_property
    def tied(self) -> set[Configuration]:
        """Those that the test or either aggregate cannot tell from the leader."""
        if self.kind == "unfair" or self.study.criterion.mode is None:
            return set()
        leads = self.contest.leads if self.contest else []
        passed = (lead.rival for lead in leads if lead.p_value < ALPHA)
        return set(self.scored) - {rival for rival in passed if self._is_behind(rival)}

    def _own_caveats(self) -> list[Caveat]:
        found = [scaling_caveat(self.per), *caveats.of_grouping(self.study)]
        if len(self.scored) > 1 and self._fewest_seeds < MIN_SEEDS:
            text = f"The bootstrap needs {MIN_SEEDS} seeds in each task"
            found.append(Caveat("few_seeds", f"{text}, and some have {self._fewest_seeds}."))
        for value, verdict in self.tasks:
            # A leader that breaks down in one task must not win on the others.
            own = verdict.study.by_key.get(self.scored[0].key)
            if own and own.is_unreliable and not self.scored[0].is_unreliable:
                name = f"With {self.study.grouping.text(self.per, value)}, the leader"
                found += caveats.losses(own, name, may_win=len(self.scored) > 1)
        # Tasks may well differ in length.
        return found + [each for each in caveats.of_trials(self.study) if each.kind != "lengths"]

    @property
    def claim(self) -> str:
        """The verdict over all tasks, without its caveats."""
        if len(self.scored) < 2 or self.kind == "unfair":
            return super().claim
        leader = self.scored[0]
        lead = (
            f"{self.label(leader)} leads over the {len(self.tasks):,} values of {self.per}, with "
            f"an interquartile mean of {self.iqm(leader)}"
        )
        if self.contest is None or self._fewest_seeds < MIN_SEEDS:
            return f"No overall winner: {lead}, but there are too few seeds to tell."
        close = (each for each in self.scored[1:] if each in self.tied)
        rival = next(close, self.contest.closest.rival)
        chance = self.improvement(rival)
        odds = f" is {chance}" if chance else " is unknown"
        odds = f"Its probability of improvement over {self.label(rival)}{odds}."
        if self.has_winner:
            return f"{lead}, and beats every other by more than noise. {odds}"
        return f"No overall winner: {lead}, but that may be noise. {odds}"

    def document(self, top: int | None = None) -> dict[str, Any]:
        """Return the verdict over all tasks, with each task's own."""
        tasks = [{"task": value} | verdict.document(top) for value, verdict in self.tasks]
        return super().document(top) | {"per": self.per, "tasks": tasks}

    def _row(self, configuration: Configuration) -> dict[str, Any]:
        iqm = self.iqm(configuration) if configuration.runs else None
        chance = self.improvement(configuration) if configuration.runs else None
        return super()._row(configuration) | {
            "iqm": iqm and iqm._asdict(),
            "probability_of_improvement": chance and chance._asdict(),
        }
