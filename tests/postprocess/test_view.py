import dataclasses

import pytest

import skelly
from skelly.postprocess.curves import trial_points
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View


@pytest.fixture
def read(logged):
    """Three trials, of which only the last says that `score` is best when low."""
    for number, name in enumerate("ab"):
        logged("score", [number], params={"n": number}, name=name)
    with skelly.trial("proj", params={"n": 2, "extra": 1}, name="c") as trial:
        skelly.metric(score=2, iteration=0)
        (weights := trial.dir / "weights").write_text("w")
        skelly.save_checkpoint(weights, iteration=0, monitor="score", mode="min")
    return lambda query: View.read(skelly.Project("proj").index, query)


def names(view):
    return "".join(trial.name for trial in view.trials)


def test_narrowing_gives_a_new_view_and_leaves_the_old_one(read):
    def ask(whole):
        some = whole.where("n > 0")
        fewer = some.where("n < 2 or n == 0")
        with pytest.raises(dataclasses.FrozenInstanceError):
            some.trials = ()
        first = whole.only({whole.trials[0].id})
        return [*map(names, (whole, some, fewer, first, fewer.whole)), fewer.condition]

    assert read(ask) == ["abc", "bc", "b", "a", "abc", "(n > 0) and (n < 2 or n == 0)"]


def test_a_part_keeps_the_projects_columns_and_directions_unless_it_stands_alone(read):
    assert read(lambda view: names(view.where("n < 2").where("extra == None"))) == "ab"
    assert read(lambda view: view.where("n < 2").direction("score")) == "min"
    assert read(lambda view: view.where("n < 2").alone().direction("score")) is None


def test_best_is_the_views_own_and_other_references_are_the_projects(read):
    def ask(whole):
        view = whole.where("n > 0")
        found = view.resolve("best"), view.resolve("best", mode="max"), view.resolve("a")
        return [trial.name for trial in found]

    assert read(ask) == ["b", "c", "a"]


def test_a_curve_outlives_the_read(read):
    curve = read(lambda view: trial_points(view.branch(view.resolve("c").id), "score"))
    assert (curve.x.tolist(), curve.y.tolist()) == ([0], [2])


@pytest.mark.parametrize(
    ("query", "kind"),
    [
        (lambda view: view.where("m > 0"), "unknown_name"),
        (lambda view: view.where("n >"), "invalid"),
        (lambda view: view.where("n > 9").rank(), "no_result"),
        (lambda view: view.rank("scor"), "unknown_name"),
        (lambda view: view.check_metrics(["score", "iteration"]), "unknown_name"),
        (lambda view: view.where("n < 2").alone().rank(), "no_direction"),
        (lambda view: view.resolve("nobody"), "no_trial"),
        (lambda view: view.verdicts(Question("score", at="scor")), "unknown_name"),
        (lambda view: view.verdicts(Question("score", at_mode="min")), "conflict"),
    ],
)
def test_errors_have_their_kinds(read, query, kind):
    with pytest.raises(skelly.SkellyError) as raised:
        read(query)
    assert raised.value.kind == kind
