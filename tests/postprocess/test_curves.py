import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.index.arrays import read_curve
from skelly.postprocess.curves import thin


def test_a_curve_is_numbers_with_text_as_nan():
    with skelly.trial("proj") as trial:
        for step, value in enumerate([1, 2.5, "text", True, 2**70]):
            skelly.metric(iteration=10 * step, x=value)
            skelly.metric(other=0)
    x, y = skelly.Project("proj").index.read(lambda reader: read_curve(reader, trial.id, "x"))
    assert x.tolist() == [0, 10, 20, 30, 40]
    np.testing.assert_array_equal(y, [1, 2.5, math.nan, 1, 2.0**70])


@given(st.lists(st.floats(), min_size=1, max_size=300), st.integers(4, 50))
def test_thinning_keeps_the_ends_and_the_extremes_within_its_budget(values, points):
    values = np.array(values)
    kept = thin(values, points)
    assert len(kept) <= points
    assert (kept[0], kept[-1], sorted(set(kept))) == (0, len(values) - 1, list(kept))
    if (finite := values[np.isfinite(values)]).size:
        assert {finite.min(), finite.max()} <= set(values[kept])
    if len(values) <= points:
        assert len(kept) == len(values)
