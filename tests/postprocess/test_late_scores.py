"""An evaluation job may score checkpoints in any order."""

import pytest

import skelly


@pytest.mark.parametrize(("at", "expected"), [("last", 0.4), ("last:2", 0.35)])
@pytest.mark.parametrize("order", [(4, 3, 2, 1, 0), (3, 0, 1, 2, 4), (0, 1, 2, 3, 4)])
def test_the_last_scores_are_those_of_the_latest_iterations(order, at, expected):
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=4, loss=1.0)
    for step in order:
        with skelly.reopen(trial.dir):
            skelly.metric(iteration=step, eval_acc=step / 10)
    assert skelly.Project("proj").summary("eval_acc", at=at)["mean"][0] == pytest.approx(expected)


def test_a_script_that_starts_its_count_again_still_ends_with_its_last_row():
    with skelly.trial("proj") as trial:
        for step, loss in [(0, 4.0), (1, 3.0), (0, 2.0)]:
            skelly.metric(iteration=step, loss=loss)
    with skelly.reopen(trial.dir):
        skelly.metric(iteration=0, eval_acc=0.5)
    assert skelly.Project("proj").summary("loss")["mean"][0] == 2.0
