import dataclasses
import functools
import random

import pytest

import skelly


@skelly.experiment
def draw(lr: float = 0.1, **more):
    return random.random()


def test_a_direct_call_is_one_seeded_trial(trials):
    assert draw(0.3, seed=2, depth=4) == random.Random(2).random()
    assert draw() == random.Random(1).random()
    assert [trial["params"] for trial in trials()] == [
        {"lr": 0.3, "depth": 4, "seed": 2},
        {"lr": 0.1, "seed": 1},
    ]


def test_execute_is_the_same_trial_as_a_direct_call(trials):
    assert skelly.execute(draw, ["--lr", "0.3", "--seed", "2"]) == draw(lr=0.3, seed=2)
    first, second = trials()
    assert first["params"] == second["params"]


def test_the_functions_own_seed(trials):
    @skelly.experiment
    def own(seed=5):
        return seed, random.random()

    assert own() == (5, random.Random(5).random())
    assert own(seed=-1) == (-1, random.Random(1).random())
    assert trials()[1]["params"] == {"seed": -1, "skelly_seed": 1}


def test_seed_reaches_a_dataclass():
    @dataclasses.dataclass
    class Settings:
        seed: int = 0

    assert skelly.experiment(lambda settings: settings.seed)(Settings(), seed=4) == 4


def test_the_flag_beats_the_decorators_project(trials):
    train = skelly.experiment(project="runs")(lambda: None)
    train()
    skelly.execute(train, [])
    skelly.execute(train, ["--project", "other"])
    assert (len(trials("runs")), len(trials("other"))) == (2, 1)


def test_execute_runs_stacked_decorators_in_one_trial(trials):
    @functools.wraps(draw)
    def negated(*args, **kwargs):
        return -draw(*args, **kwargs)

    assert skelly.execute(negated, []) == -random.Random(1).random()
    assert len(trials()) == 1


def test_a_bad_call_leaves_no_trial(tmp_path):
    with pytest.raises(TypeError, match="too many"):
        draw(1, 2)
    with pytest.raises(skelly.SkellyError, match="seed must be"):
        draw(seed="one")
    assert not (tmp_path / "proj").exists()


def test_misuse_of_the_decorator():
    with pytest.raises(skelly.SkellyError, match=r"project=\.\.\."):
        skelly.experiment("runs")
    with pytest.raises(skelly.SkellyError, match="generator"):
        skelly.experiment(lambda: (yield))
