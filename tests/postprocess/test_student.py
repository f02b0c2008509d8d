import math

import numpy as np
import pytest
from scipy import stats

from skelly.postprocess.student import critical_t, two_sided_p

DEGREES = [1, 1.01, 1.5, 2, 3, 4, 7.3, 30, 199.5, 10_000, 1_000_000]


@pytest.mark.parametrize("degrees", DEGREES)
def test_p_equals_scipy_far_into_the_tail(degrees):
    values = np.r_[np.geomspace(1e-4, 1e12, 200), np.linspace(1, 3, 200)]
    ours = [two_sided_p(float(t), degrees) for t in values]
    assert ours == pytest.approx(2 * stats.t.sf(values, degrees), rel=1e-8, abs=1e-290)


@pytest.mark.parametrize("degrees", DEGREES)
def test_the_critical_value_equals_scipy(degrees):
    assert critical_t(0.05, degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-8)


def test_the_ends():
    assert [two_sided_p(t, 4) for t in (0, 1e-200, 1e200, math.inf)] == [1, 1, 0, 0]
    assert two_sided_p(-2, 4) == two_sided_p(2, 4)
