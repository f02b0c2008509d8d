"""The statistics equal those of SciPy, and the aggregates over tasks those of rliable."""

import numpy as np
import pytest
from scipy import integrate, stats

from skelly.postprocess.statistics import aggregates, sequential, significance
from skelly.postprocess.statistics.summary import Sample

ROWS = [[5.0, 5.3, 4.8, 5.1, 5.4], [4.0, 4.6, 3.1, 4.4, 3.9], [4.2, 4.1, 4.5, 3.9, 4.7]]


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_shared_seeds_get_the_largest_paired_p_value(made_up, mode, sign):
    found = made_up.verdict_on(made_up.grid(sign * np.array(ROWS)), mode).document()
    largest = max(stats.ttest_rel(ROWS[0], row).pvalue for row in ROWS[1:])
    assert (found["p_value"], found["test"]) == (pytest.approx(largest), "paired")
    assert found["winner"] == {"k": 0}


def test_other_seeds_get_the_largest_of_welchs(made_up):
    rows = [ROWS[0], ROWS[1][:4], ROWS[2]]
    found = made_up.verdict_on(made_up.grid(rows, shared=False)).document()
    largest = max(stats.ttest_ind(rows[0], row, equal_var=False).pvalue for row in rows[1:])
    assert (found["p_value"], found["test"]) == (pytest.approx(largest), "unpaired")


def test_two_lucky_seeds_do_not_beat_ten(made_up):
    rows = [[1.0, 1.01], [0, 1.0, 0.02, 1.02, 0.01, 0.99, 0, 1.01, 0.03, 0]]
    assert stats.ttest_ind(*rows, equal_var=False).pvalue < 0.01
    assert made_up.verdict_on(made_up.grid(rows, shared=False)).kind == "no_clear_winner"


@pytest.mark.parametrize("sizes", [(2, 2), (3, 7), (6, 5), (12, 14)])
def test_the_permutation_test(sizes):
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.7, 1, sizes[0]), rng.normal(0, 1, sizes[1])

    def gap(a, b, axis):
        return np.abs(a.mean(axis) - b.mean(axis))

    np.random.seed(0)
    expected = stats.permutation_test(
        (first, second), gap, vectorized=True, alternative="greater", n_resamples=50_000
    ).pvalue
    tolerance = 1e-12 if sum(sizes) < 20 else 0.01  # Both sample the larger one's splits.
    found = significance.permutation_p_value(first, second)
    assert found == pytest.approx(expected, abs=tolerance)


def test_the_interval_is_of_the_seeds_that_the_test_has(made_up):
    results = [(p | {"lr": lr}, x + lr) for p, x in made_up.grid(ROWS[:2]) for lr in (0, 1, 2)]
    row = made_up.verdict_on(results, by=["k"]).document()["configurations"][0]
    expected = stats.ttest_1samp(np.array(ROWS[0]) + 1, 0).confidence_interval()
    assert (row["n"], row["ci_low"], row["ci_high"]) == pytest.approx((15, *expected))


@pytest.mark.parametrize("n", [3, 4, 7, 20])
def test_the_sequential_test_averages_scipys_likelihood_ratio(n):
    values = np.random.default_rng(n).normal(1.5, 1, n)
    t = stats.ttest_1samp(values, 0).statistic

    def weighted(effect):
        return stats.nct.pdf(t, n - 1, effect * n**0.5) * stats.norm.pdf(effect, 0, 10**0.5)

    # Further out there is no weight to speak of, and an old SciPy's density is NaN.
    ratio = integrate.quad(weighted, -2, 8, limit=200)[0] / stats.t.pdf(t, n - 1)
    assert sequential.p_value(Sample.of(list(values))) == pytest.approx(min(1, 1 / ratio), 1e-3)
    for end in sequential.interval(Sample.of(list(values))):
        assert sequential.p_value(Sample.of(list(values - end))) == pytest.approx(0.05)


@pytest.fixture
def scores():
    """Two configurations, with seven seeds down and three tasks across, and some ties."""
    rng = np.random.default_rng(0)
    return (rng.normal([[[0.5]], [[0]]], 1, (2, 7, 3)) * [1, 10, 100]).round()


@pytest.mark.system
def test_the_aggregates_are_rliables(made_up, scores):
    from rliable import metrics

    results = [each for task in range(3) for each in made_up.grid(scores[..., task], task=task)]
    found = made_up.verdict_on(results, per="task").document()["configurations"]
    low, high = scores.min(axis=(0, 1)), scores.max(axis=(0, 1))
    leader, rival = ((scores - low) / (high - low))[[row["params"]["k"] for row in found]]
    assert [row["iqm"]["value"] for row in found] == pytest.approx(
        [metrics.aggregate_iqm(leader), metrics.aggregate_iqm(rival)]
    )
    assert found[0]["mean"] == pytest.approx(metrics.aggregate_mean(leader))
    assert found[0]["probability_of_improvement"] is None
    chance = found[1]["probability_of_improvement"]["value"]
    assert chance == pytest.approx(metrics.probability_of_improvement(leader, rival))


def test_the_bootstrap_is_scipys_within_each_task(scores):
    tasks = list((scores[0] / [1, 10, 100]).T + np.array([[0], [0.3], [0.6]]))

    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    np.random.seed(0)
    expected = stats.bootstrap(tasks, iqm, vectorized=True, method="percentile").confidence_interval
    found = aggregates.estimate(aggregates.interquartile_mean, tasks)
    assert found[1:] == pytest.approx(tuple(expected), abs=0.04)
