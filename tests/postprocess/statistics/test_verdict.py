import numpy as np
import pytest

import skelly
from skelly.dashboard.answers.judging import ANSWERS
from skelly.dashboard.query import Query
from skelly.postprocess.view import View


@pytest.fixture
def judged(made_up):
    return lambda rows, **options: made_up.verdict_on(made_up.grid(rows), **options)


def test_a_real_difference_is_found_among_ten(judged):
    rng = np.random.default_rng(0)
    means = np.array([0] * 9 + [4])[:, None]
    found = [judged(rng.normal(means, 1, (10, 5))).document() for _ in range(100)]
    assert sum(each["winner"] == {"k": 9} for each in found) >= 90


@pytest.mark.parametrize(
    ("rows", "kind", "words"),
    [
        ([[9], [1]], "too_few_seeds", "With one seed"),
        ([[9], [1, 1.1]], "too_few_seeds", "it has one seed"),
        ([[9, 9.1], [1]], "too_few_seeds", "the others have one seed"),
        ([[9, 9.1, 9.3], [1, 1.1, 1.2], [2]], "too_few_seeds", "Another 1 had one seed"),
        ([[9, 9.1], [1, 1.2]], "no_clear_winner", "Two seeds are too few"),
        ([[9, 9, 9], [1, 1, 1]], "no_clear_winner", "no noise can be measured"),
        ([[1, 1], [1, 1]], "no_clear_winner", "cannot be told apart"),
        ([[1e308, 1.1e308, 1.2e308], [-1e308, -1.1e308, -1.2e308]], "no_clear_winner", "p = 1"),
        ([[1, 2]], "alone", "nothing to compare"),
        ([[np.nan]], "no_score", "nothing to compare"),
    ],
)
def test_no_winner_without_evidence(judged, rows, kind, words):
    verdict = judged(rows)
    assert (verdict.kind, verdict.document()["winner"]) == (kind, None)
    assert words in verdict.sentence


def test_runs_that_share_a_seed_are_not_evidence(made_up):
    results = [({"k": k, "lr": lr, "seed": 1}, k + lr / 100) for k in (0, 9) for lr in range(5)]
    assert made_up.verdict_on(results, by=["k"]).kind == "too_few_seeds"


def test_being_ahead_of_some_allows_for_every_pair(judged):
    noise = np.random.default_rng(0).normal(0, 1, (4, 6))
    verdict = judged(noise + np.array([[20], [20], [0], [0]]))
    assert (verdict.kind, verdict.contest.clearly_behind) == ("no_clear_winner", 2)
    assert sorted(each.key for each in verdict.tied) == [(0,), (1,)]


@pytest.mark.parametrize(("shared", "kind"), [(True, "no_clear_winner"), (False, "unfair")])
def test_more_seeds_on_the_easy_task_win_nothing(made_up, shared, kind):
    rng, results = np.random.default_rng(0), []
    for task, counts in ((0, (12, 3)), (10, (12, 12))):
        rows = [task + rng.normal(-k / 100, 0.001, count) for k, count in enumerate(counts)]
        results += made_up.grid(rows, shared=shared, task=task)
    verdict = made_up.verdict_on(results, by=["k"])
    assert (verdict.scored[0].key, verdict.kind) == ((1,), kind)
    assert verdict.caveats[0].kind == "unbalanced"


def by_task(made_up, seeds, tasks=("small", "large")):
    rng, results = np.random.default_rng(0), []
    for task, scale in zip(tasks, (1, 1000), strict=False):
        results += made_up.grid(scale * rng.normal([[0], [9]], 1, (2, seeds)), task=task)
    return results


@pytest.mark.parametrize(("mode", "winner"), [("max", 1), ("min", 0)])
def test_tasks_have_a_verdict_each_and_one_over_all(made_up, mode, winner):
    found = made_up.verdict_on(by_task(made_up, 5), mode, per="task").document()
    assert [(task["task"], task["winner"]) for task in found["tasks"]] == [
        ("small", {"k": winner}),
        ("large", {"k": winner}),
    ]
    assert (found["winner"], found["by"], found["per"]) == ({"k": winner}, ["k"], "task")
    assert [caveat["kind"] for caveat in found["caveats"]] == ["scaled"]
    assert found["configurations"][1]["probability_of_improvement"]["value"] == 1


def test_too_few_seeds_for_the_bootstrap_name_no_overall_winner(made_up):
    found = made_up.verdict_on(by_task(made_up, 4), per="task").document()
    assert [task["winner"] for task in found["tasks"]] == [{"k": 1}, {"k": 1}]
    assert (found["kind"], found["winner"]) == ("too_few_seeds", None)
    assert "few_seeds" in [caveat["kind"] for caveat in found["caveats"]]
    assert found["configurations"][0]["iqm"]["ci_low"] is None


def test_a_missing_task_is_unfair(made_up):
    results = [(p, x) for p, x in by_task(made_up, 6) if (p["k"], p["task"]) != (1, "small")]
    verdict = made_up.verdict_on(results, per="task")
    assert (verdict.kind, verdict.tied) == ("unfair", set())
    assert "k=1 has no result for task='small'" in verdict.sentence


def test_a_leader_that_breaks_down_in_one_task_does_not_win_on_the_others(made_up):
    results = by_task(made_up, 10)
    lost = [
        (p, np.nan if (p["k"], p["task"]) == (1, "small") and p["seed"] < 3 else x)
        for p, x in results
    ]
    assert made_up.verdict_on(results, per="task").kind == "winner"
    assert made_up.verdict_on(lost, per="task").kind == "unfair"


def test_importance_names_what_matters_and_seldom_anything_else(made_up):
    rng = np.random.default_rng(0)
    found = []
    for _ in range(100):
        draws = [{"lr": rng.uniform(), "idle": rng.uniform(), "out": str(n)} for n in range(40)]
        results = [(p, rng.normal(-((p["lr"] - 0.5) ** 2), 0.02)) for p in draws]
        found.append(made_up.verdict_on(results).importance.shares)
    assert all(shares["lr"] > 0.5 and "out" not in shares for shares in found)
    assert sum("idle" in shares for shares in found) <= 5


def test_the_page_gets_the_best_trial_and_the_verdict(made_up):
    for params, score in made_up.grid([[0.5, 0.51, 0.52], [0.9, 0.91, 0.92]]):
        with skelly.trial("proj", params=params) as trial:
            skelly.metric(acc=score)
    page = View.read(skelly.Project("proj").index, lambda view: ANSWERS["verdict"](view, Query({})))
    found = page["summary"]
    assert (page["best"]["trial_id"], found["winner"]) == (trial.id, {"k": 1})
    assert [each["mean"] for each in found["configurations"]] == pytest.approx([0.91, 0.51])
    assert found["left_out"] is None


def test_one_exploded_score_does_not_make_its_parameters_matter(made_up):
    results = [({"lr": n % 3, "decay": 0, "seed": n}, n % 3 + n / 100) for n in range(18)]
    verdict = made_up.verdict_on([*results, ({"lr": 9, "decay": 1}, 1e200)])
    assert list(verdict.importance.shares) == ["lr"]


def test_the_sentence_leaves_out_a_parameter_that_only_follows_another(made_up):
    settings = [{"opt": o, "lr": lr, "eta": o == "lars"} for o in ("lars", "sgd") for lr in (1, 2)]
    results = [(p | {"seed": s}, n + s / 100) for n, p in enumerate(settings) for s in range(3)]
    sentence = made_up.verdict_on(results).sentence
    assert "opt='sgd', lr=2" in sentence
    assert "eta" not in sentence


@pytest.mark.parametrize(
    ("seeds", "words"),
    [
        ([0.99996, 0.999959], "is 0.9999595 ± 7.1e-07 "),
        ([123456.1, 123456.3], "is 123456.2 ± 0.14 "),
        ([0.99996, 0.99996], "is 0.99996 ± 0 "),
        ([0.3, 0.1 + 0.2], "is 0.3 ± "),
        ([0.91234, 0.93456], "is 0.9234 ± 0.016 "),
    ],
)
def test_a_mean_has_the_digits_that_its_deviation_calls_for(judged, seeds, words):
    assert words in judged([seeds]).claim
