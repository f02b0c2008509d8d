import pytest

import skelly
from skelly.dashboard.answers import judging
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View


@pytest.fixture
def trials():
    found = []
    for lr in (1, 2, 3):
        with skelly.trial("proj", name=f"secret{lr}", params={"lr": lr}) as trial:
            skelly.metric(loss=1 / lr, cost=lr, val_loss=lr)
        found.append(trial)
    return found


def read(query):
    return View.read(skelly.Project("proj").index, query)


def test_a_file_with_no_room_keeps_its_own_question_and_says_what_it_lacks(trials):
    held = read(lambda view: judging.snapshot(view, Question("loss"), 0))
    assert [each["best"]["trial_id"] for each in held["verdicts"]] == [trials[2].id]
    assert "loss.min" in dict(held["table"]["columns"])
    assert list(held["setups"]["trials"]) == [trials[2].id]
    assert len(held["left_out"]) == 2


def test_a_file_holds_nothing_of_the_trials_that_where_left_out(trials):
    held = repr(read(lambda view: judging.snapshot(view.where("lr < 3"), Question(), 10**6)))
    assert trials[0].id in held
    assert trials[2].id not in held and "secret3" not in held


def test_a_filter_may_leave_a_comparison_no_seeds(trials):
    def compared(condition):
        query = Query({"a": trials[0].id, "b": trials[1].id, "filter": condition})
        return read(lambda view: judging.ANSWERS["comparison"](view, query))

    found = compared("lr > 1")
    assert (found["kept"], found["result"]["outcome"]) == ([0, 1], "undecided")
    assert compared("lr > 2")["problem"]["kind"] == "no_result"


@pytest.mark.parametrize("name", ["comparison", "difference", "statistics", "partings"])
def test_a_page_names_trials_only_by_id(trials, name):
    query = Query({"a": trials[0].id, "b": str(trials[1].dir)})
    with pytest.raises(SkellyError) as raised:
        read(lambda view: judging.ANSWERS[name](view, query))
    assert raised.value.kind == "no_trial"


@pytest.mark.parametrize(
    ("asked", "needs"),
    [({"metric": "cost"}, "mode"), ({"metric": "loss", "at": "cost"}, "at_mode")],
)
def test_an_unknown_direction_is_asked_for(trials, asked, needs):
    found = read(lambda view: judging.ANSWERS["verdict"](view, Query(asked)))
    assert found["problem"]["needs"] == needs and "best" not in found


def test_a_file_holds_the_comparisons_that_its_verdict_links_to():
    for c in range(10):
        with skelly.trial("proj", {"c": c}):  # The highest peaks end lowest.
            skelly.metric(val_acc=0.9 - c / 100)
            skelly.metric(val_acc=0.5 + c / 100)
    held = read(lambda view: judging.snapshot(view, Question(), 10**7))
    leader, *others = (row["trial_id"] for row in held["verdicts"][0]["summary"]["configurations"])
    pairs = {(each["a"], each["b"]) for each in held["comparisons"]["pairs"]}
    assert {(other, leader) for other in others} <= pairs


def test_room_goes_first_to_the_trial_that_the_guide_picks(trials):
    held = read(lambda view: judging.snapshot(view, Question("loss", at="val_loss"), 0))
    assert list(held["setups"]["trials"]) == [trials[0].id]


def test_values_that_differ_read_differently():
    for lr in (0.1000001, 0.1000002, 1, "1"):
        with skelly.trial("proj", {"lr": lr}):
            skelly.metric(loss=1)
    found = read(lambda view: judging.ANSWERS["verdict"](view, Query({})))
    assert len({row["label"] for row in found["summary"]["configurations"]}) == 4
