"""Whether the leading configuration is ahead by more than noise. See docs/guides/comparing.md."""

from __future__ import annotations

import math
from typing import NamedTuple

from skelly.postprocess.statistics.summary import CONFIDENCE, Configuration, Sample, Study

ALPHA = 1 - CONFIDENCE


class Contest(NamedTuple):
    """The leader against the others that have several seeds.

    Attributes:
        closest: The one that is hardest to tell from the leader.
        p_value: Of the claim that the leader beats them all, after Holm's correction.
        clearly_behind: How many lose even when every pair is allowed for.
        tested: How many there are.
    """

    closest: Configuration
    p_value: float
    clearly_behind: int
    tested: int


def contest(study: Study) -> Contest | None:
    """Test the leader, or return None unless it and another have several seeds."""
    leader, *others = [each for each in study.configurations if each.runs]
    rivals = [other for other in others if other.evidence.n > 1]
    if leader.evidence.n < 2 or not rivals:
        return None
    sign = -1 if study.criterion.mode == "min" else 1
    p_values = [lead_p_value(leader.evidence, rival.evidence, sign) for rival in rivals]
    holm = max(p * (len(others) - rank) for rank, p in enumerate(sorted(p_values)))
    # Any pair could have come out first and last, so a claim about some must allow for all.
    pairs = math.comb(len(others) + 1, 2)
    behind = sum(p * pairs < ALPHA for p in p_values)
    return Contest(rivals[p_values.index(max(p_values))], min(holm, 1.0), behind, len(rivals))


def lead_p_value(leader: Sample, rival: Sample, sign: int) -> float:
    """Return Welch's p-value, or 1 without a lead. Two-sided, since the data chose who leads."""
    from scipy.special import stdtr

    assert leader.mean is not None and leader.std is not None
    assert rival.mean is not None and rival.std is not None
    lead = sign * (leader.mean - rival.mean)
    if lead <= 0:
        return 1.0
    errors = leader.std / math.sqrt(leader.n), rival.std / math.sqrt(rival.n)
    error = math.hypot(*errors)
    if error == 0:
        # Coarse scores tie by chance, so this is the chance of the split, not a certainty.
        return 2 / math.comb(leader.n + rival.n, leader.n)
    if math.isinf(error):
        return 1.0
    degrees = 1 / (
        (errors[0] / error) ** 4 / (leader.n - 1) + (errors[1] / error) ** 4 / (rival.n - 1)
    )
    return float(2 * stdtr(degrees, -lead / error))
