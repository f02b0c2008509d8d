"""Grouping trials into configurations, each with its mean and spread over seeds."""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skelly.errors import SkellyError, suggest, warn
from skelly.params import SEEDS, hides_settings
from skelly.postprocess.catalog import param_names, param_values
from skelly.postprocess.readings import Criterion, Reading

CONFIDENCE = 0.95
LEFT_OUT = ("diverged", "failed", "unfinished", "missing")
COLUMNS = ("mean", "std", "n", "ci_low", "ci_high", *LEFT_OUT)

_BY_STATUS = {"failed": "failed", "dead": "failed"}
_OWN_KEYS = frozenset({float, int, str, type(None)})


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


class Run(NamedTuple):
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
    runs: list[Run] = field(default_factory=list)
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


def value_key(value: Any) -> Hashable:
    """Return a key under which 1 is 1.0 but not True, and NaN is NaN."""
    if isinstance(value, list):
        return ("list", *map(value_key, value))
    if isinstance(value, dict):
        return frozenset((name, value_key(item)) for name, item in value.items())
    return (repr(value),) if isinstance(value, bool) or value != value else value


def value_keys(values: Sequence[Any]) -> Sequence[Hashable]:
    """Return the key of each value. Most parameters need no look at each."""
    if set(map(type, values)) <= _OWN_KEYS and all(map(operator.eq, values, values)):
        return values
    return list(map(value_key, values))


def configuration_key(params: dict[str, Any], names: Iterable[str]) -> Hashable:
    """Return a key that trials share if they agree in these parameters, their seeds aside."""
    return tuple(value_key(params.get(name)) for name in names if name not in SEEDS)


def summarize(readings: list[Reading], criterion: Criterion, by: Iterable[str] | None) -> Study:
    """Group scores by some parameters, or by all that vary except the seed."""
    names = param_names(reading.trial for reading in readings)
    columns = param_values((reading.trial.params for reading in readings), [*names, *SEEDS])
    keys = {name: value_keys(values) for name, values in columns.items()}
    varying = [name for name in names if name not in SEEDS and len(set(keys[name])) > 1]
    by = varying if by is None else list(by)
    for name in by:
        if name not in names:
            raise SkellyError(
                f"Cannot group by {name!r}: these trials have no such parameter. "
                + suggest(name, names)
            )

    def by_trial(chosen: Sequence[str]) -> Iterable[tuple[Hashable, ...]]:
        return zip(*map(keys.__getitem__, chosen), strict=True) if chosen else [()] * len(readings)

    groups: dict[Hashable, Configuration] = {}
    repeated: dict[tuple[Hashable, Hashable, Hashable], list[Reading]] = defaultdict(list)
    rows = zip(readings, by_trial(by), by_trial(varying), by_trial(SEEDS), strict=True)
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
        groups[group_key].runs.append(Run(same[0].trial.params, run_seed, score, merit))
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
