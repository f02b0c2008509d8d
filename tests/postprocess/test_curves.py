import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.index.arrays import read_curve
from skelly.postprocess.curves import (
    Branch,
    Curve,
    Limits,
    mean_curve,
    pooled,
    smoothed,
    thin,
    trial_points,
)


def test_a_curve_is_numbers_with_text_as_nan():
    with skelly.trial("proj") as trial:
        for step, value in enumerate([1, 2.5, "text", True, 2**70]):
            skelly.metric(iteration=10 * step, x=value)
            skelly.metric(other=0)
    x, y = skelly.Project("proj").index.read(lambda reader: read_curve(reader, trial.id, "x"))
    assert x.tolist() == [0, 10, 20, 30, 40]
    np.testing.assert_array_equal(y, [1, 2.5, math.nan, 1, 2.0**70])


def test_a_plot_has_a_gap_where_a_square_would_overflow(logged):
    trial = logged("loss", [1.0, 1e200, -1e200])
    found = skelly.Project("proj").index.read(
        lambda reader: trial_points(Branch(reader, trial.id), "loss")
    )
    np.testing.assert_array_equal(found.y, [1, math.nan, math.nan])


@given(st.lists(st.floats(), min_size=1, max_size=300), st.integers(4, 50))
def test_thinning_keeps_the_ends_the_extremes_and_a_gap_within_its_budget(values, points):
    values = np.array(values)
    kept = thin(values, points)
    assert len(kept) <= max(points, 5)
    assert (kept[0], kept[-1], sorted(set(kept))) == (0, len(values) - 1, list(kept))
    if (finite := values[np.isfinite(values)]).size:
        assert {finite.min(), finite.max()} <= set(values[kept])
    assert np.isfinite(values[kept]).all() == np.isfinite(values).all()
    if len(values) <= points:
        assert len(kept) == len(values)


def curve(x, y):
    return Curve(np.array(x, float), np.array(y, float))


def test_the_band_is_the_sample_deviation():
    values = np.random.default_rng(0).normal(1e6, 1, (5, 20))
    mean = mean_curve([curve(range(20), row) for row in values])
    assert mean.y == pytest.approx(values.mean(axis=0), abs=1e-6)
    assert mean.spread == pytest.approx(values.std(axis=0, ddof=1))


def test_curves_are_interpolated_but_never_extended():
    mean = mean_curve([curve([0, 2, 4], [0, 2, 4]), curve([0, 1, 2], [2, 3, np.nan])])
    np.testing.assert_array_equal(mean.x, [0, 1, 2])
    np.testing.assert_array_equal(mean.y, [1, 2, np.nan])


def test_a_line_is_cut_where_it_crosses_the_limits():
    cut = curve([0, 10, 20], [0, 10, 0]).within(Limits(2, 19), Limits(high=5))
    is_drawn = cut.is_drawn(log=False)
    drawn = np.c_[cut.x, cut.y][is_drawn]
    np.testing.assert_allclose(drawn, [(2, 2), (5, 5), (15, 5), (19, 1)])
    assert is_drawn.tolist() == [False, True, True, False, True, True, False]


def test_the_steps_of_an_epoch_become_one_point():
    epochs = pooled(curve([1, 1, 2, 2, 2], [1, 3, 4, 5, 9]))
    assert (epochs.x.tolist(), epochs.y.tolist()) == ([1, 2], [2, 6])


def test_smoothing_starts_at_the_first_value_and_keeps_gaps():
    np.testing.assert_allclose(smoothed(np.array([3, np.nan, 6]), 0.5), [3, np.nan, 5])


@pytest.mark.parametrize("weight", [0.01, 0.6, 0.999, 0.9999])
@pytest.mark.parametrize("length", [0, 1, 32, 33, 1025, 70_000])
def test_smoothing_is_that_of_pandas(weight, length):
    random = np.random.default_rng(length)
    values = np.where(random.random(length) < 0.01, np.nan, random.lognormal(0, 3, length))
    expected = pd.Series(values).ewm(alpha=1 - weight, ignore_na=True).mean()
    np.testing.assert_allclose(smoothed(values, weight), expected.mask(np.isnan(values)), 1e-10)


def test_a_thinned_picture_keeps_a_short_gap_and_the_edge_of_its_band():
    y, spread = np.sin(np.arange(10_000) / 500), np.ones(10_000)
    y[4321], spread[777] = np.nan, 50
    thinned = Curve(np.arange(10_000.0), y, spread).thinned(100)
    assert thinned.x[np.isnan(thinned.y)].tolist() == [4321]
    assert thinned.spread.max() == 50
    assert len(thinned.x) < 300
