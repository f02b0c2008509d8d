import numpy as np
import pytest
from scipy import stats

import skelly
from skelly.dashboard import data
from skelly.index.queries import TrialEntry
from skelly.postprocess.readings import Criterion, Reading
from skelly.postprocess.statistics.summary import summarize
from skelly.postprocess.statistics.verdict import Verdict
from skelly.postprocess.view import View


def verdict_on(results, mode="max", by=None):
    """Judge pairs of parameters and score."""
    readings = [
        Reading(TrialEntry(str(n), None, "completed", "", "", 0, 1, p, {}, []), x, x, False)
        for n, (p, x) in enumerate(results)
    ]
    return Verdict(summarize(readings, Criterion("acc", mode), by))


def grid(rows):
    return [
        ({"k": k, "seed": seed}, float(score))
        for k, row in enumerate(rows)
        for seed, score in enumerate(row)
    ]


def test_the_p_value_is_welchs_with_holms_correction():
    rows = [[5.0, 5.3, 4.8, 5.1], [4.0, 4.6, 3.1], [4.2, 4.1, 4.5, 3.9, 4.0]]
    low, high = sorted(stats.ttest_ind(rows[0], row, equal_var=False).pvalue for row in rows[1:])
    assert verdict_on(grid(rows)).contest.p_value == pytest.approx(max(2 * low, high))
    rows[1] = [4.2, 4.1, 4.5, 3.9, 4.0]
    assert verdict_on(grid(rows)).contest.p_value == pytest.approx(2 * low)
    assert verdict_on(grid(-np.array(row) for row in rows), "min").document()["winner"] == {"k": 0}


@pytest.mark.parametrize(("count", "seeds"), [(10, 3), (10, 5), (2, 5)])
@pytest.mark.parametrize("noisiest", [1, 5])
def test_equal_configurations_rarely_have_a_winner(count, seeds, noisiest):
    rng = np.random.default_rng(0)
    noise = np.linspace(1, noisiest, count)[:, None]
    verdicts = [verdict_on(grid(rng.normal(0, noise, (count, seeds)))) for _ in range(400)]
    limit = 0.05 if count == 10 else 0.07
    assert np.mean([verdict.has_winner for verdict in verdicts]) <= limit
    assert np.mean([verdict.contest.clearly_behind > 0 for verdict in verdicts]) <= 0.07


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    means = np.array([0] * 9 + [4])[:, None]
    found = [verdict_on(grid(rng.normal(means, 1, (10, 5)))).document() for _ in range(100)]
    assert sum(each["winner"] == {"k": 9} for each in found) >= 90


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([[9], [1]], "With one seed"),
        ([[9], [1, 1.1]], "it has one seed"),
        ([[9, 9.1], [1]], "the others have one seed"),
        (
            [[9, 9.1, 9.2], [1, 1.1, 1.2], [2]],
            "Another 1 had one seed, so there skelly cannot tell",
        ),
        ([[9, 9], [1, 1]], "noise cannot be measured"),
        ([[1, 1], [1, 1]], "cannot be told apart"),
        ([[1, 2]], "nothing to compare"),
        ([[np.nan]], "nothing to compare"),
    ],
)
def test_no_winner_without_evidence(rows, words):
    verdict = verdict_on(grid(rows))
    assert words in verdict.sentence
    assert not verdict.has_winner


def test_runs_that_share_a_seed_are_not_evidence():
    results = [({"k": k, "lr": lr, "seed": 1}, k + lr / 100) for k in (0, 9) for lr in range(5)]
    assert "With one seed" in verdict_on(results, by=["k"]).sentence


def test_importance_names_what_matters_and_seldom_anything_else():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(100):
        draws = [{"lr": rng.uniform(), "idle": rng.uniform(), "out": str(n)} for n in range(40)]
        results = [(p, rng.normal(-((p["lr"] - 0.5) ** 2), 0.02)) for p in draws]
        found.append(verdict_on(results).importance)
    assert all(shares["lr"] > 0.5 and "out" not in shares for shares in found)
    assert sum("idle" in shares for shares in found) <= 5


def test_the_page_gets_the_best_trial_and_the_verdict():
    for params, score in grid([[0.5, 0.51, 0.52], [0.9, 0.91, 0.92]]):
        with skelly.trial("proj", params=params) as trial:
            skelly.metric(acc=score)
    found = View.read(skelly.Project("proj").index, lambda view: data.verdict(view, None, None))
    assert (found["best"]["trial_id"], found["winner"]) == (trial.id, {"k": 1})
    assert [each["mean"] for each in found["configurations"]] == pytest.approx([0.91, 0.51])
    assert found["left_out"] is None


def test_one_exploded_score_does_not_make_its_parameters_matter():
    results = [({"lr": n % 3, "decay": 0}, n % 3 + n / 100) for n in range(18)]
    assert list(verdict_on([*results, ({"lr": 9, "decay": 1}, 1e200)]).importance) == ["lr"]


def test_the_sentence_leaves_out_a_parameter_that_only_follows_another():
    settings = [{"opt": o, "lr": lr, "eta": o == "lars"} for o in ("lars", "sgd") for lr in (1, 2)]
    results = [(p | {"seed": s}, n + s / 100) for n, p in enumerate(settings) for s in range(3)]
    sentence = verdict_on(results).sentence
    assert "opt='sgd', lr=2" in sentence
    assert "eta" not in sentence
