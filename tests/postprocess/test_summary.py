import math

import numpy as np
import pytest
from scipy import stats

import skelly
from skelly.errors import SkellyError


def run(params, seed=None, **curves):
    with skelly.trial("proj", params=params if seed is None else params | {"seed": seed}):
        for name, values in curves.items():
            for iteration, value in enumerate(values):
                skelly.metric({name: value}, iteration=iteration)


def summary(*arguments, **options):
    return skelly.Project("proj").summary(*arguments, **options)


def test_equals_scipy_with_the_best_first():
    rng = np.random.default_rng(0)
    scores = {0.1: rng.normal(0.5, 0.02, 2), 0.3: rng.normal(0.8, 0.05, 5)}
    for lr, values in scores.items():
        for seed, value in enumerate(values):
            run({"lr": lr, "arch": "vgg"}, seed, acc=[1.0, value])
    frame = summary("acc")
    assert list(frame.columns[:6]) == ["lr", "mean", "std", "n", "ci_low", "ci_high"]
    assert list(frame.lr) == [0.3, 0.1]
    for row in frame.itertuples():
        values = scores[row.lr]
        interval = stats.ttest_1samp(values, 0).confidence_interval(0.95)
        expected = (values.mean(), stats.tstd(values), len(values), *interval)
        assert (row.mean, row.std, row.n, row.ci_low, row.ci_high) == pytest.approx(expected)
    assert list(summary("acc", mode="min").lr) == [0.1, 0.3]
    assert list(summary("acc", where="lr < 0.2").n) == [2]
    assert summary("acc", where="lr > 5").empty


def test_at_reads_the_last_the_best_or_where_another_is_best():
    run({}, 1, val_loss=[3.0, 1.0, 2.0], test_acc=[0.9, 0.6, 0.7])
    means = [summary("test_acc", at=at)["mean"].item() for at in ("last", "best", "val_loss")]
    assert means == [0.7, 0.9, 0.6]
    assert summary("test_acc", at="val_loss", at_mode="max")["mean"].item() == 0.9
    assert summary("test_acc")[["std", "ci_low", "ci_high"]].isna().all(axis=None)


def test_a_repeated_seed_counts_once_but_unseeded_trials_each_count():
    for seed, value in [(1, 0.2), (1, 0.4), (2, 0.7)]:
        run({"seeded": True}, seed, acc=[value])
        run({"seeded": False}, acc=[value])
    frame = summary("acc").set_index("seeded")
    assert frame.n.to_dict() == {True: 2, False: 3}
    assert frame["mean"][True] == pytest.approx(0.5)


def test_counts_the_trials_that_give_no_score(capsys):
    run({"lr": 1}, 1, loss=[0.5])
    run({"lr": 1}, 2, loss=[0.1, math.nan])
    run({"lr": 1}, 3, loss=[math.inf])
    run({"lr": 1}, 4, other=[1])
    for lr, error in [(1, ValueError), (1, KeyboardInterrupt), (2, ValueError)]:
        with pytest.raises(error), skelly.trial("proj", params={"lr": lr, "seed": 5}):
            skelly.metric(loss=0.0)
            raise error
    (row,) = summary("loss").itertuples()
    assert (row.mean, row.n) == (0.5, 1)
    assert (row.diverged, row.failed, row.unfinished, row.missing) == (2, 1, 1, 1)
    assert "no completed trial (1 of 7 trials)" in capsys.readouterr().err


def test_groups_by_awkward_values_and_names():
    for n in (1, 1.0, True, "1", [1, 2], math.nan, None):
        for seed in (1, 2):
            run({"n": n, "depth": 3}, seed, score=[1e200 * seed])
    frame = summary("score")
    assert len(frame["param.n"]) == 6
    assert list(frame["std"]) == pytest.approx([1e200 / math.sqrt(2)] * 6)
    assert summary("score", by="depth").n.item() == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "lrr"}, "Did you mean 'lr'"),
        ({"at": "bset"}, "Did you mean 'best'"),
        ({"at": "best"}, "mode='max'"),
        ({"at": "size"}, "at_mode='max'"),
        ({"at": "size", "at_mode": "up"}, "'up'"),
        ({"at_mode": "max"}, "names another metric"),
    ],
)
def test_bad_arguments(options, message):
    run({"lr": 1}, 1, score=[1], size=[2])
    with pytest.raises(SkellyError, match=message):
        summary("score", **options)


def test_the_harness_seed_is_a_seed_and_not_a_configuration(logged):
    for seed, loss in [(1, 1.0), (2, 2.0), (3, 5.0), (3, 7.0)]:
        logged("loss", [loss], params={"seed": -1, "skelly_seed": seed})
    summary = skelly.Project().summary("loss")
    assert summary[["mean", "n"]].values.tolist() == [[3.0, 3]]
