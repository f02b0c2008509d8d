"""A group's curve: which of its trials count, and their mean."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skelly.index.queries import TrialEntry
from skelly.index.series import Summary
from skelly.postprocess.curves import Curve, Doubt, mean_curve, turns


class Seeds(NamedTuple):
    """The trials of a mean.

    Attributes:
        trials: Those of each seed.
        left_out: The number of the group's other trials, by their status or "diverged".
        unfinished: The same for those that count only because the group has no better.
    """

    trials: list[list[TrialEntry]]
    left_out: Counter[str]
    unfinished: Counter[str]

    @property
    def repeats(self) -> int:
        """How many trials share a seed with another."""
        return sum(map(len, self.trials)) - len(self.trials)


class GroupMean(NamedTuple):
    """A group's curve.

    Attributes:
        cut_short: If it ends before its longest seed, where each of the two ends. The first is NaN
            if the seeds never overlap.
    """

    curve: Curve
    cut_short: tuple[float, float] | None = None
    doubts: frozenset[Doubt] = frozenset()


def flaw(trial: TrialEntry, summary: Summary) -> str | None:
    """Return why a mean would rather do without a trial: its status, or "diverged"."""
    if trial.status != "completed":
        return trial.status
    return "diverged" if summary.last is None or not math.isfinite(summary.last) else None


def choose_seeds(
    trials: Sequence[TrialEntry], summaries: Mapping[str, Summary], places: Mapping[str, Hashable]
) -> Seeds:
    """As in the report, leave out trials with a flaw. If all have one, take each seed's longest.

    Args:
        places: By trial, what the repeats of a seed share.
    """
    flaws = {trial.id: flaw(trial, summaries[trial.id]) for trial in trials}
    sound = [trial for trial in trials if not flaws[trial.id]]
    seeds = defaultdict(list)
    for trial in sound or trials:
        seeds[places[trial.id]].append(trial)
    if sound:
        return Seeds(list(seeds.values()), Counter(filter(None, flaws.values())), Counter())
    longest = [max(same, key=lambda trial: trial.row_count) for same in seeds.values()]
    unfinished = Counter(filter(None, (flaws[trial.id] for trial in longest)))
    return Seeds([[trial] for trial in longest], Counter(), unfinished)


def mean_of_seeds(seeds: Sequence[Sequence[Curve]]) -> GroupMean:
    """Average each seed's repeats, and then the seeds."""
    curves = [
        same[0] if len(same) == 1 else replace(mean_curve(same), spread=None) for same in seeds
    ]
    if not curves:
        return GroupMean(Curve(np.empty(0), np.empty(0)))
    mean = mean_curve(curves) if len(curves) > 1 else curves[0]
    longest = max(float(np.nanmax(curve.x)) for same in seeds for curve in same)
    end = float(np.nanmax(mean.x)) if len(mean.x) else math.nan
    cut_short = None if end == longest else (end, longest)
    turning = [c.x[~np.isnan(c.x)] for same in seeds for c in same if turns(c.x)]
    if not turning:
        return GroupMean(mean, cut_short)
    x, own = max(turning, key=len), mean.x[~np.isnan(mean.x)]
    placed = (c.x[~np.isnan(c.x)] for same in seeds for c in same)
    if not all(np.array_equal(each, x[: len(each)]) for each in placed):
        return GroupMean(mean, cut_short, frozenset(["passes"]))
    cut_short = None if len(own) == len(x) else (float(own[-1]), float(x[-1]))
    return GroupMean(mean, cut_short, frozenset(["turns"] if turns(own) else []))
