import numpy as np
import pytest

from skelly.report.chart import Curve, averaged, pooled, smoothed


def curve(x, y):
    return Curve(0, np.array(x, float), np.array(y, float))


def test_the_band_is_the_sample_deviation():
    values = np.random.default_rng(0).normal(1e6, 1, (5, 20))
    mean = averaged(0, [curve(range(20), row) for row in values])
    assert mean.y == pytest.approx(values.mean(axis=0), abs=1e-6)
    assert mean.spread == pytest.approx(values.std(axis=0, ddof=1))


def test_curves_are_interpolated_but_never_extended():
    mean = averaged(0, [curve([0, 2, 4], [0, 2, 4]), curve([0, 1, 2], [2, 3, np.nan])])
    np.testing.assert_array_equal(mean.x, [0, 1, 2, 4])
    np.testing.assert_array_equal(mean.y, [1, 2, 2, 4])
    np.testing.assert_array_equal(np.isnan(mean.spread), [False, False, True, True])


def test_the_steps_of_an_epoch_become_one_point():
    epochs = pooled(curve([1, 1, 2, 2, 2], [1, 3, 4, 5, 9]))
    assert (epochs.x.tolist(), epochs.y.tolist()) == ([1, 2], [2, 6])


def test_smoothing_starts_at_the_first_value_and_keeps_gaps():
    np.testing.assert_allclose(smoothed(np.array([3, np.nan, 6]), 0.5), [3, np.nan, 5])
