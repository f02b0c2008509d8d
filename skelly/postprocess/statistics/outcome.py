"""Whether a change helped: one configuration against its baseline, however often one asks."""

from __future__ import annotations

from typing import Literal, NamedTuple

from skelly.postprocess.statistics import sequential
from skelly.postprocess.statistics.pairing import Pairs
from skelly.postprocess.statistics.sequential import ALPHA, MIN_PAIRS
from skelly.postprocess.statistics.significance import chance_of_tie
from skelly.postprocess.statistics.summary import Configuration, Sample

Outcome = Literal["better", "worse", "same", "undecided"]

_MAX_ESTIMATE = 1000


class Judgement(NamedTuple):
    """What some pairs show.

    Attributes:
        is_not_worse: Whether any loss is shown to be within the margin.
        seeds_needed: How many pairs in all would settle it, if they went on like these.
    """

    outcome: Outcome
    ci_low: float | None = None
    ci_high: float | None = None
    is_not_worse: bool = False
    seeds_needed: int | None = None


def judge(
    baseline: Configuration,
    changed: Configuration,
    pairs: Pairs,
    *,
    sign: int,
    margin: float | None,
    is_identical: bool,
    alpha: float = ALPHA,
) -> Judgement:
    """Decide from the pairs. A side that lost too many seeds cannot come out well on the rest."""
    low, high = sequential.interval(pairs.differences, alpha)
    is_tied = pairs.differences.mean == pairs.differences.std == 0
    if chance_of_tie(baseline, changed) >= alpha or (is_tied and is_coarse(baseline, pairs)):
        low = high = None
    found: Outcome = "same" if is_identical else "undecided"
    is_not_worse = is_identical
    if low is not None and high is not None and not is_identical:
        worst, best = sorted([sign * low, sign * high])
        found = _outcome(worst, best, margin)
        is_not_worse = found == "better" or (margin is not None and worst >= -margin)
    if changed.is_unreliable and found != "worse":
        return Judgement("undecided", low, high)
    if baseline.is_unreliable and found != "better":
        return Judgement("undecided", low, high, is_not_worse)
    is_open = found == "undecided" and not is_tied
    needed = _seeds_needed(pairs.differences, margin, alpha) if is_open else None
    return Judgement(found, low, high, is_not_worse, needed)


def is_coarse(side: Configuration, pairs: Pairs) -> bool:
    """Say whether scores take so few values, as pass or fail does, that ties show nothing."""
    return len({side.runs[cell].score for cell in pairs.cells}) < MIN_PAIRS


def _outcome(worst: float, best: float, margin: float | None) -> Outcome:
    if margin is not None and -margin <= worst and best <= margin:
        return "same"
    return "better" if worst > 0 else "worse" if best < 0 else "undecided"


def _seeds_needed(differences: Sample, margin: float | None, alpha: float) -> int | None:
    if differences.mean is None or differences.std is None:
        return None
    for n in range(max(differences.n + 1, MIN_PAIRS), _MAX_ESTIMATE + 1):
        reach = sequential.half_width(n, differences.std, alpha)
        if _outcome(differences.mean - reach, differences.mean + reach, margin) != "undecided":
            return n
    return None
