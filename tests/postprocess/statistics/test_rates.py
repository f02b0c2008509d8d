"""How often chance wins, and how often a real lead is found. `benchmarks/` has larger runs."""

import math

import numpy as np
import pytest
from scipy import stats

SHAPES = ["normal", "skewed", "two-humped"]


def assert_rare(events):
    """At most 5%, within two standard errors."""
    assert np.mean(events) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / len(events))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("counts", [(2, 2), (3, 3), (5, 5), (2, 10), (3, 12), (5,) * 6])
@pytest.mark.parametrize("correlation", [None, 0, 0.9])
def test_one_distribution_seldom_has_a_winner(made_up, shape, counts, correlation):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(400):
        scores = made_up.draws(rng, shape, len(counts), max(counts), correlation or 0)
        rows = [row[:count] for row, count in zip(scores, counts, strict=True)]
        verdicts.append(made_up.verdict_on(made_up.grid(rows, shared=correlation is not None)))
    assert_rare([verdict.has_winner for verdict in verdicts])
    assert_rare([verdict.contest.clearly_behind > 0 for verdict in verdicts])


@pytest.mark.parametrize(("count", "seeds"), [(10, 3), (10, 5), (2, 5)])
@pytest.mark.parametrize("noisiest", [1, 5])
def test_equal_means_seldom_have_a_winner_whatever_their_noise(made_up, count, seeds, noisiest):
    rng = np.random.default_rng(0)
    noise = np.linspace(1, noisiest, count)[:, None]
    studies = (made_up.grid(rng.normal(0, noise, (count, seeds))) for _ in range(400))
    verdicts = list(map(made_up.verdict_on, studies))
    limit = 0.05 if count == 10 else 0.07
    assert np.mean([verdict.has_winner for verdict in verdicts]) <= limit
    assert np.mean([verdict.contest.clearly_behind > 0 for verdict in verdicts]) <= 0.07


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shared", [True, False])
def test_tasks_seldom_have_a_winner_over_all_or_in_any(made_up, shape, shared):
    rng, overall, anywhere = np.random.default_rng(0), [], []
    for _ in range(300):
        results = made_up.over_tasks(rng, shape, 5, 0 if shared else None)
        verdict = made_up.verdict_on(results, per="task")
        overall.append(verdict.has_winner)
        anywhere.append(any(task.has_winner for _, task in verdict.tasks))
    assert_rare(overall)
    assert_rare(anywhere)


@pytest.mark.parametrize("shape", SHAPES)
def test_looking_after_every_seed_seldom_finds_a_difference(made_up, shape):
    rng = np.random.default_rng(0)
    scores = [made_up.draws(rng, shape, 2, 20) for _ in range(400)]
    assert_rare([made_up.first_answer(a, b)[0] != "undecided" for a, b in scores])
    a, b = np.moveaxis(scores, 1, 0)
    plain = [stats.ttest_rel(a[:, :n], b[:, :n], axis=1).pvalue < 0.05 for n in range(3, 21)]
    assert np.any(plain, axis=0).mean() > 0.12


def test_looking_at_tasks_after_every_seed_finds_only_a_real_difference(made_up):
    rng = np.random.default_rng(0)
    studies = [made_up.over_tasks(rng, "normal", 20, 0) for _ in range(100)]
    for answers in zip(*map(made_up.answers_over_tasks, studies), strict=True):
        assert_rare(answers)
    ahead = [(params, x + 2 * params["k"] * 10 ** params["task"]) for params, x in studies[0]]
    assert made_up.answers_over_tasks(ahead) == (True, True)


@pytest.mark.parametrize(
    ("lead", "correlation", "shared", "least"),
    [(1, 0.9, True, 0.8), (2, 0, True, 0.65), (2, 0, False, 0.65)],
)
def test_a_lead_is_found_with_five_seeds(made_up, lead, correlation, shared, least):
    rng, found = np.random.default_rng(0), []
    for _ in range(3000):
        scores = made_up.draws(rng, "normal", 2, 5, correlation) + np.array([[0], [lead]])
        verdict = made_up.verdict_on(made_up.grid(scores, shared=shared))
        found.append(verdict.has_winner and verdict.scored[0].key == (1,))
    assert np.mean(found) >= least


def test_compare_settles_a_gap_of_two_deviations_in_seven_seeds(made_up):
    rng = np.random.default_rng(0)
    baselines = rng.normal(0, 5, (300, 20))
    answers = [made_up.first_answer(a, a + rng.normal(2, 1, 20)) for a in baselines]
    assert {outcome for outcome, _ in answers} == {"better"}
    assert np.mean([seeds for _, seeds in answers]) <= 7


@pytest.mark.parametrize(
    ("rates", "wrong"), [((0.9, 0.7), "same"), ((0.6, 0.4), "same"), ((0.5, 0.5), "better worse")]
)
def test_scores_of_pass_or_fail_seldom_give_a_wrong_answer(made_up, rates, wrong):
    studies = np.random.default_rng(0).random((300, 2, 20)) < np.array(rates)[:, None]
    assert_rare([made_up.first_answer(a, b, margin=0.01)[0] in wrong for a, b in studies])
