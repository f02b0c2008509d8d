"""Which parameters go with the score: the share of its variance that each explains alone."""

from __future__ import annotations

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from skelly.folder.identity import param_values, value_keys
from skelly.postprocess.statistics.summary import Study

_NUMBERS = (int, float)
_MAX_BINS = 8
_RUNS_PER_BIN = 3
_FENCE = 3.0  # In interquartile ranges.
_DEVIATIONS_ABOVE_CHANCE = 3


def importance(study: Study) -> dict[str, float]:
    """Return the share of each parameter that explains more than chance would, largest first."""
    runs = [run for configuration in study.configurations for run in configuration.runs]
    scores = _tamed([run.score for run in runs])
    if len(set(scores)) < 2:
        return {}
    mean = math.fsum(scores) / len(scores)
    spreads = [score - mean for score in scores]
    columns = param_values((run.params for run in runs), study.varying)
    shares = {name: _share(_levels(values), spreads) for name, values in columns.items()}
    return {name: shares[name] for name in sorted(shares, key=lambda n: -shares[n]) if shares[name]}


def _tamed(scores: list[float]) -> list[float]:
    """Pull in far outliers, or one loss that exploded would hold all the variance."""
    if len(scores) > 1:
        low, _, high = statistics.quantiles(scores, n=4, method="inclusive")
        if reach := _FENCE * (high - low):
            usual = [score for score in scores if low - reach <= score <= high + reach] or scores
            low, high = min(usual), max(usual)
            scores = [min(max(score, low), high) for score in scores]
    # Scaled, so that their squares fit in a float.
    scale = max(map(abs, scores), default=0) or 1
    return [score / scale for score in scores]


def _levels(values: Sequence[Any]) -> Sequence[Hashable]:
    """Keep the values of a grid, and cut a sampled number into bins of equal count."""
    keys = value_keys(values)
    numbers = [key for key in keys if isinstance(key, _NUMBERS)]
    if len(set(numbers)) <= min(_MAX_BINS, len(numbers) // 2):
        return keys
    numbers.sort()
    bins = max(2, min(_MAX_BINS, len(numbers) // _RUNS_PER_BIN))
    edges = [numbers[len(numbers) * step // bins] for step in range(1, bins)]
    return [bisect.bisect(edges, key) if isinstance(key, _NUMBERS) else key for key in keys]


def _share(levels: Sequence[Hashable], spreads: list[float]) -> float:
    """Return epsilon squared, or 0 where a parameter with no effect could well reach it."""
    groups = defaultdict(list)
    for level, spread in zip(levels, spreads, strict=True):
        groups[level].append(spread)
    if not 1 < len(groups) < len(spreads):
        return 0.0
    between = sum(sum(group) ** 2 / len(group) for group in groups.values())
    explained = between / sum(spread * spread for spread in spreads)
    # With no effect, `explained` follows a beta distribution with this mean and deviation.
    chance = (len(groups) - 1) / (len(spreads) - 1)
    deviation = math.sqrt(2 * chance * (1 - chance) / (len(spreads) + 1))
    if explained < chance + _DEVIATIONS_ABOVE_CHANCE * deviation:
        return 0.0
    return min((explained - chance) / (1 - chance), 1.0)
