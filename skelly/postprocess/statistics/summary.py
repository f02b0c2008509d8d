"""Configurations, each with its mean and its spread over seeds."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.params import hides_settings
from skelly.index.queries import TrialEntry
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.readings import Criterion, Reading, mean

CONFIDENCE = 0.95
LEFT_OUT = ("diverged", "failed", "unfinished", "missing")
COLUMNS = ("mean", "std", "n", "ci_low", "ci_high", *LEFT_OUT)
# A configuration that loses more of its seeds than this cannot win on the rest.
MAX_LOST_SHARE = 1 / 5

_BY_STATUS = {"failed": "failed", "dead": "failed"}
_KILLED = ("dead", "interrupted")


@dataclass(frozen=True)
class Sample:
    """Values with their mean, which needs one, and standard deviation, which needs two."""

    n: int
    mean: float | None
    std: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Sample:
        """Describe finite values of any size."""
        n = len(values)
        if n < 2:
            return cls(n, float(values[0]) if n else None, None)
        centre = mean(values)
        return cls(n, centre, math.hypot(*(value - centre for value in values)) / math.sqrt(n - 1))

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Student's confidence interval for the mean."""
        if self.mean is None or self.std is None:
            return None, None
        margin = _critical_t(self.n - 1) * self.std / math.sqrt(self.n)
        return self.mean - margin, self.mean + margin


class Cell(NamedTuple):
    """One seed in one setting of the pooled columns."""

    setting: Hashable
    seed: Hashable


class SeedResult(NamedTuple):
    """One result: the trials of a cell, averaged."""

    readings: list[Reading]
    score: float
    merit: float

    @property
    def trial(self) -> TrialEntry:
        """The first of those trials."""
        return self.readings[0].trial


@dataclass(eq=False)
class Configuration:
    """The trials that agree in the grouping columns.

    Attributes:
        key: What they share, which is the same in each study of one grouping.
        left_out: How many trials gave no score, for each reason in `LEFT_OUT`.
        lost: The cells with no result in which a trial diverged or raised.
        killed: The other cells with no result in which a trial was killed or interrupted.
        unscored: The yet other cells with no result in which a trial completed.
        shaky: The cells with a result in which a trial diverged all the same.
    """

    key: Hashable
    trials: list[TrialEntry] = field(default_factory=list)
    runs: dict[Cell, SeedResult] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    lost: set[Cell] = field(default_factory=set)
    killed: set[Cell] = field(default_factory=set)
    unscored: set[Cell] = field(default_factory=set)
    shaky: set[Cell] = field(default_factory=set)

    @functools.cached_property
    def scores(self) -> Sample:
        """The runs' scores."""
        return Sample.of([run.score for run in self.runs.values()])

    @functools.cached_property
    def by_seed(self) -> dict[Hashable, float]:
        """A score per seed. Runs that share one, as in a coarse `by`, are not independent."""
        return seed_means((cell, run.score) for cell, run in self.runs.items())

    @functools.cached_property
    def evidence(self) -> Sample:
        """The sample of the interval and of the test."""
        is_one_each = len(self.by_seed) == len(self.runs)
        return self.scores if is_one_each else Sample.of(list(self.by_seed.values()))

    @property
    def merit(self) -> float | None:
        """The mean of what configurations are ranked by."""
        return mean([run.merit for run in self.runs.values()]) if self.runs else None

    @property
    def completed(self) -> int:
        """How many trials completed, with a score or without."""
        return sum(trial.status == "completed" for trial in self.trials)

    @property
    def is_unreliable(self) -> bool:
        """Whether so many seeds were lost that the rest flatter it."""
        return len(self.lost) > MAX_LOST_SHARE * (len(self.lost) + len(self.runs))

    @property
    def unit(self) -> str:
        """What its results are counted in: "seed", or "run" where no seed is recorded."""
        return "run" if all(isinstance(cell.seed, str) for cell in self.runs) else "seed"

    def statistics(self) -> dict[str, Any]:
        """Return the public columns, with None where one is unknown."""
        scores, counts = self.scores, [self.left_out[reason] for reason in LEFT_OUT]
        values = [scores.mean, scores.std, scores.n, *self.evidence.interval, *counts]
        return dict(zip(COLUMNS, values, strict=True))


@dataclass(frozen=True)
class Study:
    """Configurations from best to worst, then those with no score.

    Attributes:
        readings: One for each trial, with a score or without.
    """

    criterion: Criterion
    grouping: Grouping
    readings: Sequence[Reading]
    configurations: list[Configuration]

    @functools.cached_property
    def scored(self) -> list[Configuration]:
        """The configurations that have a score."""
        return [each for each in self.configurations if each.runs]

    @functools.cached_property
    def by_key(self) -> dict[Hashable, Configuration]:
        """Each configuration, by what its trials share."""
        return {each.key: each for each in self.configurations}

    @functools.cached_property
    def used(self) -> list[Reading]:
        """The readings that gave a score."""
        return [r for each in self.scored for run in each.runs.values() for r in run.readings]

    def values(self, configuration: Configuration) -> dict[str, Any]:
        """Return a configuration's value in each grouping column that it has."""
        return self.grouping.values(configuration.trials[0], self.grouping.by)

    def code(self, configuration: Configuration) -> str | None:
        """Return a configuration's version of the code, if it has only one."""
        codes = set(map(self.grouping.code, configuration.trials)) - {None}
        return codes.pop() if len(codes) == 1 else None


def summarize(readings: Sequence[Reading], criterion: Criterion, grouping: Grouping) -> Study:
    """Gather scores into configurations. Readings of several tasks are pooled."""
    groups: dict[Hashable, Configuration] = {}
    repeated: dict[tuple[Hashable, Cell], list[Reading]] = defaultdict(list)
    for reading in readings:
        trial = reading.trial
        key, task, setting, seed = grouping.places[trial.id]
        if (group := groups.get(key)) is None:
            group = groups[key] = Configuration(key)
        group.trials.append(trial)
        cell = Cell((task, setting), seed)
        reason = why_left_out(reading, criterion)
        if reading.ended_badly or reason == "diverged":
            group.shaky.add(cell)
        if reason is None:
            repeated[key, cell].append(reading)
            continue
        group.left_out[reason] += 1
        if reason == "diverged" or trial.status == "failed":
            group.lost.add(cell)
        elif trial.status in _KILLED:
            group.killed.add(cell)
        elif reason == "missing":
            group.unscored.add(cell)
    for (group_key, cell), same in repeated.items():
        score = mean([r.score for r in same if r.score is not None])
        merit = mean([r.merit for r in same if r.merit is not None])
        groups[group_key].runs[cell] = SeedResult(same, score, merit)
    for group in groups.values():
        group.lost.difference_update(group.runs)
        group.killed.difference_update(group.runs, group.lost)
        group.unscored.difference_update(group.runs, group.lost, group.killed)
        group.shaky.intersection_update(group.runs)
    _warn_of_hidden_settings(group for group in groups.values() if len(group.trials) > 1)
    return Study(criterion, grouping, readings, _best_first(groups.values(), criterion))


def seed_means(values: Iterable[tuple[Cell, float]]) -> dict[Hashable, float]:
    """Average each seed's values over the settings."""
    by_seed = defaultdict(list)
    for cell, value in values:
        by_seed[cell.seed].append(value)
    return {seed: mean(found) for seed, found in by_seed.items()}


def why_left_out(reading: Reading, criterion: Criterion) -> str | None:
    """Return which of `LEFT_OUT` keeps a trial out of the means, if any."""
    has_reached_it = criterion.iteration is not None and reading.score is not None
    if reading.trial.status != "completed" and not has_reached_it:
        return _BY_STATUS.get(reading.trial.status, "unfinished")
    if reading.score is None or reading.merit is None:
        return "diverged" if reading.ended_badly else "missing"
    return None if math.isfinite(reading.score) and math.isfinite(reading.merit) else "diverged"


def _warn_of_hidden_settings(groups: Iterable[Configuration]) -> None:
    firsts = (group.trials[0].params for group in groups if group.runs and group.completed > 1)
    names = {name for params in firsts for name in params if hides_settings(name, params[name])}
    if names:
        listed = ", ".join(sorted(name.removesuffix(".__class__") for name in names))
        warn(
            f"Trials that count as one configuration may differ in {listed}, "
            "which they do not record in full."
        )


def _best_first(groups: Iterable[Configuration], criterion: Criterion) -> list[Configuration]:
    sign = {"min": 1, "max": -1, None: 0}[criterion.at_mode or criterion.mode]
    return sorted(groups, key=lambda g: (1, 0) if (merit := g.merit) is None else (0, sign * merit))


@functools.cache
def _critical_t(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2))
