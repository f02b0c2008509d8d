"""Which parameters go with the score: the share of its variance that each explains alone."""

from __future__ import annotations

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from skelly.base.text import counted
from skelly.folder.identity import param_values, value_keys
from skelly.index.queries import TrialEntry
from skelly.postprocess.readings import mean
from skelly.postprocess.statistics.summary import Study, why_left_out

_NUMBERS = (int, float)
_MAX_BINS = 8
_RUNS_PER_BIN = 3
_FENCE = 3.0  # In interquartile ranges.
_DEVIATIONS_ABOVE_CHANCE = 3


class Importance(NamedTuple):
    """The columns that explain more than chance would, largest first, and what was measured."""

    shares: dict[str, float]
    sample: str


def importance(study: Study, *, of_peaks: bool) -> Importance:
    """Measure each column's share, counting pruned and diverged trials as the worst.

    Args:
        of_peaks: Whether to take each trial's best value, where a last one shows only overfitting.
    """
    grouping, criterion = study.grouping, study.criterion
    of_peaks = of_peaks and criterion.mode is not None
    trials, scores, poor = _sample(study, of_peaks)
    what = f"best {criterion.metric}" if of_peaks else str(criterion)
    sample = f"the {what} of {counted(len(scores) + len(poor), 'trial')}"
    if poor:
        sample += f", by rank, with {len(poor):,} pruned or diverged as the worst"
        scores = _ranks([criterion.sign * score for score in scores] + [-math.inf] * len(poor))
    trials, scores = trials + poor, _tamed(scores)
    if len(set(scores)) < 2:
        return Importance({}, sample)

    spreads, code, shares = _centred([None] * len(scores), scores), grouping.labels.code, {}
    within = spreads
    if code in (*grouping.by, *grouping.pooled):
        # A parameter has credit only for what it changes within one version.
        codes = list(map(grouping.code, trials))
        shares[code], within = _share(codes, spreads), _centred(codes, scores)
    if left := math.fsum(x * x for x in within) / math.fsum(x * x for x in spreads):
        names = [n for n in grouping.table.varying if n in (*grouping.by, *grouping.pooled)]
        columns = param_values((trial.params for trial in trials), names)
        shares |= {name: left * _share(_levels(found), within) for name, found in columns.items()}
    named = (name for name in shares if shares[name] and name not in grouping.confounded)
    return Importance({n: shares[n] for n in sorted(named, key=lambda n: -shares[n])}, sample)


def _sample(study: Study, of_peaks: bool) -> tuple[list[TrialEntry], list[float], list[TrialEntry]]:
    """Return a trial for each result, their scores, and a trial for each that went wrong."""
    places = study.grouping.places
    trials, scores = [], []
    for run in (run for each in study.scored for run in each.runs.values()):
        peaks = [r.peak for r in run.readings if r.peak is not None and math.isfinite(r.peak)]
        trials.append(run.trial)
        scores.append(mean(peaks) if of_peaks and peaks else run.score)
    poor = {
        places[reading.trial.id]: reading.trial
        for reading in study.readings
        if reading.ended_badly or reading.trial.status == "pruned" or reading.score != reading.score
        if why_left_out(reading, study.criterion)
    }
    for trial in trials if poor else ():
        poor.pop(places[trial.id], None)
    return trials, scores, list(poor.values())


def _ranks(scores: list[float]) -> list[float]:
    ordered = sorted(scores)
    return [(bisect.bisect_left(ordered, x) + bisect.bisect(ordered, x)) / 2 for x in scores]


def _centred(levels: Sequence[Hashable], scores: list[float]) -> list[float]:
    groups = defaultdict(list)
    for level, score in zip(levels, scores, strict=True):
        groups[level].append(score)
    means = {level: mean(group) for level, group in groups.items()}
    return [score - means[level] for level, score in zip(levels, scores, strict=True)]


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
