"""A paired test and interval that hold however often one looks and adds seeds.

It is Lai's (1976) sequential t-test: the likelihood ratio of the differences, averaged over a
normal prior on the effect and a scale-free one on the noise. With no effect that ratio is a
martingale, so by Ville's inequality it ever reaches 20 in at most 5% of experiments.
"""

from __future__ import annotations

import math

from skelly.postprocess.statistics.summary import CONFIDENCE, Sample

ALPHA = 1 - CONFIDENCE
MIN_PAIRS = 3  # With fewer, the ratio cannot reach 20.

# Of the prior on the effect, in deviations. It is quickest for effects of one to three.
_PRECISION = 0.1


def p_value(differences: Sample) -> float:
    """Return the inverse of the ratio, or 1 if that is larger."""
    n, centre, std = differences.n, differences.mean, differences.std
    if not centre or std is None or not math.isfinite(std):
        return 1.0
    # How much of the sum of squares the mean explains.
    explained = (centre / math.hypot(centre, std * math.sqrt((n - 1) / n))) ** 2
    shrunk = n / (n + _PRECISION)
    return min(1.0, (1 - shrunk * explained) ** (n / 2) / math.sqrt(1 - shrunk))


def half_width(n: int, std: float, alpha: float = ALPHA) -> float:
    """Return how far from the mean the values lie that the test does not reject."""
    if n < MIN_PAIRS:
        return math.inf
    shrunk = n / (n + _PRECISION)
    explained = (1 - (alpha * math.sqrt(1 - shrunk)) ** (2 / n)) / shrunk
    if explained >= 1:
        return math.inf
    return std * math.sqrt(explained / (1 - explained) * (n - 1) / n)


def interval(differences: Sample, alpha: float = ALPHA) -> tuple[float, float] | tuple[None, None]:
    """Return an interval that holds the true difference at every look, 95% of the time."""
    if differences.mean is None or differences.std is None:
        return None, None
    reach = half_width(differences.n, differences.std, alpha)
    if not math.isfinite(reach):
        return None, None
    return differences.mean - reach, differences.mean + reach
