"""Student's t distribution. Importing SciPy's takes longer than the rest of a usual report."""

from __future__ import annotations

import functools
import math

_TOLERANCE = 1e-15
_MAX_TERMS = 1000


def two_sided_p(t: float, degrees: float) -> float:
    """Return the chance of a value further from zero than `t`. `degrees` need not be whole."""
    ratio = t * t / degrees
    if ratio in (0, math.inf):
        return 0.0 if ratio else 1.0
    # This is the regularised incomplete beta function at x, for a and 1/2.
    a, x, rest = degrees / 2, 1 / (1 + ratio), ratio / (1 + ratio)
    front = math.exp(-a * math.log1p(ratio) - _log_beta(a)) * math.sqrt(rest)
    if x < (a + 1) / (a + 2.5):
        return front / (a * _continued_fraction(a, 0.5, x))
    return 1 - front / (0.5 * _continued_fraction(0.5, a, rest))


@functools.cache
def critical_t(p: float, degrees: float) -> float:
    """Return the `t` whose `two_sided_p` is `p`."""
    t, step = 0.0, math.inf
    # Newton's method. The tail is convex, so from zero it climbs to the answer without passing it.
    while step > 1e-9 * t:
        log_density = -(degrees + 1) / 2 * math.log1p(t * t / degrees) - _log_beta(degrees / 2)
        step = (two_sided_p(t, degrees) - p) * math.sqrt(degrees) / (2 * math.exp(log_density))
        t += step
    return t


def _log_beta(a: float) -> float:
    return math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Evaluate 1 + d1 / (1 + d2 / ...) by Lentz's method: the incomplete beta's denominator."""
    value, above, below = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        m = term // 2
        d = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        d *= x / ((a + term - 1) * (a + term))
        above, below = 1 + d / above, 1 / (1 + d * below)
        value *= above * below
        if abs(above * below - 1) < _TOLERANCE:
            break
    return value
