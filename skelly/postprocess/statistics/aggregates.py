"""Scores over several tasks, as Agarwal et al. (2021) aggregate them, with a bootstrap.

Each function takes an array of scores for each task. The last axis holds the task's runs, and any
before it hold resamples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skelly.postprocess.statistics.summary import CONFIDENCE

MIN_SEEDS = 5  # In each task. With fewer, the bootstrap's intervals are far too narrow.
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 250

Scores = Sequence[NDArray[np.float64]]


class Estimate(NamedTuple):
    """A statistic and its 95% interval, which is None with too few seeds."""

    value: float
    ci_low: float | None
    ci_high: float | None

    def __str__(self) -> str:
        spread = "" if self.ci_low is None else f" ({self.ci_low:.2f} to {self.ci_high:.2f})"
        return f"{self.value:.2f}{spread}"


def interquartile_mean(tasks: Scores) -> NDArray[np.float64]:
    """Return the mean of the middle half of all runs."""
    ordered = np.sort(np.concatenate(tasks, axis=-1))
    cut = ordered.shape[-1] // 4
    return np.asarray(ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1))


def probability_of_improvement(tasks: Scores, rivals: Scores) -> NDArray[np.float64]:
    """Return the chance that a run beats a rival's in a task drawn at random. A tie is half."""
    wins = [
        np.sign(own[..., :, None] - rival[..., None, :]).mean(axis=(-1, -2))
        for own, rival in zip(tasks, rivals, strict=True)
    ]
    return np.asarray((np.mean(wins, axis=0) + 1) / 2)


def estimate(statistic: Callable[..., NDArray[np.float64]], *sides: Scores) -> Estimate:
    """Compute a statistic, and its percentile interval by resampling the runs within each task."""
    value = float(statistic(*sides))
    if min(len(task) for side in sides for task in side) < MIN_SEEDS:
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)

    def resampled(side: Scores) -> Scores:
        return [rng.choice(task, (_RESAMPLES_AT_ONCE, len(task))) for task in side]

    rounds = range(_RESAMPLES // _RESAMPLES_AT_ONCE)
    values = np.concatenate([statistic(*map(resampled, sides)) for _ in rounds])
    low, high = np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))
