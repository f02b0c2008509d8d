import numpy as np
import pandas as pd
import pytest

from skelly.postprocess.curves import OPEN, Limits
from skelly.postprocess.stretches import quartiles_of, stretches_of


def noisy(seed):
    """A curve with uneven steps, ties, a spike and gaps, of which there may be very many."""
    random = np.random.default_rng(seed)
    length = int(random.integers(1, 3000))
    x = random.choice([0, 1, 1, 1, 7, 300], length).cumsum() * random.choice([1, 0.001]) - 50.0
    y = random.normal(size=length)
    y[random.integers(length)] = 1e6
    y[random.random(length) < random.choice([0, 0.002, 0.3])] = np.nan
    span = Limits(*sorted(random.uniform(x[0] - 9, x[-1] + 9, 2))) if seed % 2 else OPEN
    return x, y, span


@pytest.mark.parametrize("seed", range(40))
def test_each_stretch_is_what_pandas_gives_for_its_range(seed):
    x, y, span = noisy(seed)
    x = x if seed % 3 else -x
    found = stretches_of(x, y, 20, span, columns={"twice": 2 * y}, inherited=len(x) // 3)
    assert 0 < len(found.first) <= 3 * 20 + 2
    assert (found.last[:-1] < found.first[1:]).all()
    frame = pd.DataFrame({"x": x, "y": y})[(x >= found.first[0]) & (x <= found.last[-1])]
    by_stretch = frame.groupby(found.first.searchsorted(frame.x, "right") - 1)
    expected = by_stretch.y.agg(["count", "size", "mean", "min", "max"]).to_numpy().T
    columns = [found.count, found.count + found.gaps, found.mean, found.low, found.high]
    np.testing.assert_allclose(columns, expected, atol=1e-9)
    np.testing.assert_array_equal([found.first, found.last], by_stretch.x.agg(["min", "max"]).T)
    np.testing.assert_allclose(found.means["twice"], 2 * found.mean)
    # The line reaches both ends of what was asked for.
    assert found.first[0] <= max(span.low, x.min())
    assert found.last[-1] >= min(span.high, x.max())


def test_one_nan_in_a_long_curve_is_a_gap_of_its_own():
    y = np.ones(100_000)
    y[61_803] = np.nan
    found = stretches_of(np.arange(100_000.0), y, 100)
    is_gap = found.count == 0
    assert (found.first[is_gap].tolist(), found.last[is_gap].tolist()) == ([61_803], [61_803])


def test_stretches_hold_still_while_a_curve_grows():
    x = np.arange(30_000.0)
    earlier, later = (stretches_of(x[:end], x[:end], 100) for end in (28_000, 30_000))
    np.testing.assert_array_equal(earlier.mean[:-1], later.mean[: len(earlier.mean) - 1])


def test_a_zoom_gives_single_values():
    x = np.arange(100_000.0)
    found = stretches_of(x, x, 100, Limits(500.5, 520))
    assert found.is_whole
    assert found.mean.tolist() == list(range(500, 522))


@pytest.mark.parametrize("span", [OPEN, Limits(100, 110)])
def test_the_passes_of_an_axis_that_turns_back_are_kept_apart(span):
    x = np.append(np.arange(5000.0), np.arange(5000.0)[::-1] - 0.5)
    found = stretches_of(x, np.repeat([1.0, 3.0], 5000), 100, span)
    assert found.turns
    assert found.count.sum() == 10_000
    near = (found.first <= 105) & (found.last >= 104.5)
    assert found.mean[near].tolist() == [1, 3]
    assert (found.count[near] == 1).all() == (span != OPEN)


def test_what_a_fork_inherited_has_stretches_of_its_own():
    x = np.arange(10_000.0)
    found = stretches_of(x, x, 20, inherited=3333)
    assert found.last[found.inherited[-1]] == 3332
    assert found.inherited.start == 0


@pytest.mark.parametrize("x", [[], [np.nan] * 3])
def test_a_curve_may_have_no_place_at_all(x):
    assert not len(stretches_of(np.array(x), np.ones(len(x)), 10).first)


def test_quartiles_are_of_each_trials_mean_in_a_stretch():
    random = np.random.default_rng(0)
    ys = [(random.random(length) < 0.05).astype(float) for length in (50, 900, 4000, 9000, 9000)]
    found = quartiles_of([stretches_of(np.arange(len(y), dtype=float), y, 30) for y in ys], 30)
    frame = pd.DataFrame(dict(enumerate(map(pd.Series, ys))))
    means = frame.groupby(found.first.searchsorted(frame.index, "right")).mean()
    expected = means.quantile([0.25, 0.5, 0.75], axis=1)
    np.testing.assert_allclose([found.lower, found.median, found.upper], expected)
    np.testing.assert_array_equal(found.trials, means.count(axis=1))


def test_quartiles_interpolate_a_trial_that_logged_elsewhere():
    curves = [stretches_of(np.array(x, float), np.array(x) * 2.0, 30) for x in ([0, 4], [1, 2, 9])]
    found = quartiles_of(curves, 30)
    assert found.trials.tolist() == [1, 2, 2, 2, 1]
    assert found.median.tolist() == [0, 2, 4, 8, 18]
