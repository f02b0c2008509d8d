"""Whether the leading configuration is ahead by more than noise. See docs/guides/comparing.md."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from skelly.postprocess.statistics import pairing, sequential
from skelly.postprocess.statistics.sequential import ALPHA, MIN_PAIRS
from skelly.postprocess.statistics.summary import Configuration, Sample, Study

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_MAX_SPLITS = 20_000
_MAX_SHUFFLED_SCORES = 2_000_000


class Lead(NamedTuple):
    """The test of the leader against one rival.

    Attributes:
        p_value: Two-sided, since the data chose who leads. It is 1 without a lead.
        n: How many pairs there are, or how many seeds the smaller side has.
    """

    rival: Configuration
    p_value: float
    test: Literal["paired", "unpaired", "sequential"]
    n: int


class Contest(NamedTuple):
    """The leader against the others that have several seeds.

    Attributes:
        closest: The hardest to tell from the leader. If even that is behind, so are all.
        clearly_behind: How many lose even when every pair is allowed for.
    """

    leads: list[Lead]
    closest: Lead
    clearly_behind: int


def contest(study: Study) -> Contest | None:
    """Test the leader, or return None unless it and another have several seeds."""
    if not study.scored:
        return None
    leader, *others = study.scored
    rivals = [other for other in others if other.evidence.n > 1]
    if leader.evidence.n < 2 or not rivals:
        return None
    leads = [lead_over(leader, rival, study.criterion.sign) for rival in rivals]
    # Any pair could have come out first and last, so a claim about some must allow for all.
    pairs = math.comb(len(study.scored), 2)
    behind = sum(lead.p_value * pairs < ALPHA for lead in leads)
    return Contest(leads, max(leads, key=lambda lead: lead.p_value), behind)


def lead_over(leader: Configuration, rival: Configuration, sign: int) -> Lead:
    """Choose the test by which seeds the two have, never by their scores."""
    if pairing.was_added_to(leader) or pairing.was_added_to(rival):
        differences = pairing.all_seeds(rival, leader).differences
        p_value = sequential.p_value(differences) if sign * (differences.mean or 0) > 0 else 1.0
        return Lead(rival, max(p_value, chance_of_tie(leader, rival)), "sequential", differences.n)
    fewer = min(leader.evidence.n, rival.evidence.n)
    differences = pairing.shared_seeds(rival, leader).differences
    if differences.n >= max(MIN_PAIRS, fewer / 2):
        p_value = max(paired_p_value(differences, sign), chance_of_tie(leader, rival))
        return Lead(rival, p_value, "paired", differences.n)
    p_value = welch_p_value(leader.evidence, rival.evidence, sign)
    # Welch's test finds too many winners among lumpy scores or with unequal counts, so a
    # permutation test has a veto. Three against three have too few splits, and do not need it.
    if p_value < ALPHA and not leader.evidence.n == rival.evidence.n == MIN_PAIRS:
        by_chance = permutation_p_value([*leader.by_seed.values()], [*rival.by_seed.values()])
        p_value = by_chance if by_chance >= ALPHA else p_value
    return Lead(rival, max(p_value, chance_of_tie(leader, rival)), "unpaired", fewer)


def chance_of_tie(one: Configuration, other: Configuration) -> float:
    """If neither score changes with the seed, return the chance of so clean a split, else 0.

    Coarse scores tie by chance, so a spread of zero is no certainty.
    """
    first, second = one.evidence, other.evidence
    return 2 / math.comb(first.n + second.n, first.n) if first.std == second.std == 0 else 0.0


def paired_p_value(differences: Sample, sign: int) -> float:
    """Return the paired t-test's p-value."""
    from scipy.special import stdtr

    n, centre, std = differences.n, differences.mean, differences.std
    if centre is None or std is None or sign * centre <= 0:
        return 1.0
    if std == 0:  # The most that chance gives, which is for scores of two values.
        return 2 * 0.25**n
    return float(2 * stdtr(n - 1, -abs(centre) / std * math.sqrt(n)))


def welch_p_value(leader: Sample, rival: Sample, sign: int) -> float:
    """Return Welch's p-value."""
    from scipy.special import stdtr

    assert leader.mean is not None and leader.std is not None
    assert rival.mean is not None and rival.std is not None
    lead = sign * (leader.mean - rival.mean)
    errors = leader.std / math.sqrt(leader.n), rival.std / math.sqrt(rival.n)
    error = math.hypot(*errors)
    if lead <= 0 or math.isinf(error):
        return 1.0
    if error == 0:
        return 0.0
    degrees = 1 / (
        (errors[0] / error) ** 4 / (leader.n - 1) + (errors[1] / error) ** 4 / (rival.n - 1)
    )
    return float(2 * stdtr(degrees, -lead / error))


def permutation_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the share of the splits of all the scores whose means are at least as far apart."""
    import numpy as np

    scores = np.array([*first, *second], float)
    scores /= np.abs(scores).max() or 1
    scores -= scores.mean()
    sums = np.abs(scores[_splits(len(scores), len(first))].sum(axis=1))
    return float(np.mean(sums >= sums[0] * (1 - 1e-9)))


@functools.lru_cache(maxsize=16)
def _splits(total: int, chosen: int) -> NDArray[np.intp]:
    """Return each way to choose some positions, or a seeded sample. The first is the real one."""
    import numpy as np

    if math.comb(total, chosen) <= _MAX_SPLITS:
        return np.array(list(itertools.combinations(range(total), chosen)))
    count = max(min(_MAX_SPLITS, _MAX_SHUFFLED_SCORES // total), 1000)
    orders = np.tile(np.arange(total), (count, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders[:, :chosen]
