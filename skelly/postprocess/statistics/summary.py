"""Grouping trials into configurations, each with its mean and spread over seeds."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.params import hides_settings
from skelly.errors import SkellyError, suggest
from skelly.folder.identity import SEEDS, ParamTable
from skelly.postprocess.readings import Criterion, Reading

CONFIDENCE = 0.95
LEFT_OUT = ("diverged", "failed", "unfinished", "missing")
COLUMNS = ("mean", "std", "n", "ci_low", "ci_high", *LEFT_OUT)

_BY_STATUS = {"failed": "failed", "dead": "failed"}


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
        mean = _mean(values)
        return cls(n, mean, math.hypot(*(value - mean for value in values)) / math.sqrt(n - 1))

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Student's confidence interval for the mean."""
        if self.mean is None or self.std is None:
            return None, None
        margin = _critical_t(self.n - 1) * self.std / math.sqrt(self.n)
        return self.mean - margin, self.mean + margin


class SeedResult(NamedTuple):
    """One result: the trials that have all the same parameters and seed, averaged."""

    params: dict[str, Any]
    seed: Hashable
    score: float
    merit: float


@dataclass
class Configuration:
    """The trials that agree in the grouping parameters.

    Attributes:
        left_out: How many trials gave no score, for each reason in `LEFT_OUT`.
        completed: How many trials completed, with a score or without.
    """

    params: dict[str, Any]
    runs: list[SeedResult] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    completed: int = 0

    @functools.cached_property
    def scores(self) -> Sample:
        """The runs' scores."""
        return Sample.of([run.score for run in self.runs])

    @functools.cached_property
    def evidence(self) -> Sample:
        """A score per seed. Runs that share one, as in a coarse `by`, are not independent."""
        by_seed = defaultdict(list)
        for run in self.runs:
            by_seed[run.seed].append(run.score)
        return Sample.of([_mean(scores) for scores in by_seed.values()])

    @property
    def merit(self) -> float | None:
        """The mean of what configurations are ranked by."""
        return _mean([run.merit for run in self.runs]) if self.runs else None

    def statistics(self) -> dict[str, Any]:
        """Return the public columns, with None where one is unknown."""
        scores, counts = self.scores, [self.left_out[reason] for reason in LEFT_OUT]
        values = [scores.mean, scores.std, scores.n, *scores.interval, *counts]
        return dict(zip(COLUMNS, values, strict=True))


@dataclass(frozen=True)
class Study:
    """Configurations from best to worst, then those with no score.

    Attributes:
        varying: Every parameter that varies, except the seed.
        repeats: How many trials were averaged with an earlier one of the same seed.
        diverged_later: How many trials gave a score and then ended in NaN or an infinity.
    """

    criterion: Criterion
    by: list[str]
    varying: list[str]
    configurations: list[Configuration]
    repeats: int
    diverged_later: int

    @property
    def pooled(self) -> list[str]:
        """The parameters that vary and are not grouped by, so that means are taken over them."""
        return [name for name in self.varying if name not in self.by]


def summarize(readings: list[Reading], criterion: Criterion, by: Iterable[str] | None) -> Study:
    """Group scores by some parameters, or into configurations."""
    table = ParamTable([reading.trial.params for reading in readings])
    varying = table.varying
    by = table.defining if by is None else list(by)
    for name in by:
        if name not in table.names:
            raise SkellyError(
                f"Cannot group by {name!r}: these trials have no such parameter. "
                + suggest(name, table.names),
                kind="unknown_name",
            )

    groups: dict[Hashable, Configuration] = {}
    repeated: dict[tuple[Hashable, Hashable, Hashable], list[Reading]] = defaultdict(list)
    rows = zip(readings, table.keys(by), table.keys(varying), table.keys(SEEDS), strict=True)
    for reading, key, setting, seeds in rows:
        trial = reading.trial
        if (group := groups.get(key)) is None:
            own = {name: trial.params[name] for name in by if name in trial.params}
            group = groups[key] = Configuration(own)
        group.completed += trial.status == "completed"
        if reason := _why_left_out(reading):
            group.left_out[reason] += 1
            continue
        # A trial with no seed drew its own random numbers.
        seed = trial.id if seeds.count(None) == len(seeds) else seeds
        repeated[key, setting, seed].append(reading)
    for (group_key, _, run_seed), same in repeated.items():
        score = _mean([r.score for r in same if r.score is not None])
        merit = _mean([r.merit for r in same if r.merit is not None])
        groups[group_key].runs.append(SeedResult(same[0].trial.params, run_seed, score, merit))
    used = [reading for same in repeated.values() for reading in same]
    _warn_of_hidden_settings(group for group in groups.values() if group.completed > 1)
    ordered = _best_first(groups.values(), criterion)
    later = sum(reading.ended_badly for reading in used)
    return Study(criterion, by, varying, ordered, len(used) - len(repeated), later)


def _warn_of_hidden_settings(groups: Iterable[Configuration]) -> None:
    firsts = (group.runs[0].params for group in groups if group.runs)
    names = {name for params in firsts for name in params if hides_settings(name, params[name])}
    if names:
        listed = ", ".join(sorted(name.removesuffix(".__class__") for name in names))
        warn(
            f"Trials that count as one configuration may differ in {listed}, "
            "which they do not record in full."
        )


def _why_left_out(reading: Reading) -> str | None:
    if reading.trial.status != "completed":
        return _BY_STATUS.get(reading.trial.status, "unfinished")
    if reading.score is None or reading.merit is None:
        return "diverged" if reading.ended_badly else "missing"
    return None if math.isfinite(reading.score) and math.isfinite(reading.merit) else "diverged"


def _best_first(groups: Iterable[Configuration], criterion: Criterion) -> list[Configuration]:
    sign = {"min": 1, "max": -1, None: 0}[criterion.at_mode or criterion.mode]
    return sorted(groups, key=lambda g: (1, 0) if (merit := g.merit) is None else (0, sign * merit))


def _mean(values: Sequence[float]) -> float:
    # Equal values must show no spread, and dividing first keeps huge ones from overflowing.
    if len(values) == 1 or min(values) == max(values):
        return float(values[0])
    return math.fsum(value / len(values) for value in values)


@functools.cache
def _critical_t(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2))
