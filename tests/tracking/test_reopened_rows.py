"""Rows added by `reopen` outlive a resume, unless they scored weights that it abandoned."""

import contextlib
import shutil

import pytest

import skelly
from skelly.cli.main import main


def train(until, project="proj", *, every=1, restore=True, crash=False, **options):
    with contextlib.suppress(KeyboardInterrupt), skelly.trial(project, **options) as trial:
        for step in range(skelly.restore_checkpoint(lambda _: None) if restore else 0, until):
            skelly.metric(iteration=step, val_acc=step)
            if step % every == 0:
                (trial.dir / f"{step}.txt").write_text(str(step))
                skelly.save_checkpoint(f"{step}.txt", iteration=step)
        if crash:
            raise KeyboardInterrupt
    return trial


def evaluate(trial_dir, *iterations):
    with skelly.reopen(trial_dir):
        for iteration in iterations:
            skelly.metric(iteration=iteration, test_acc=0.5)


def evaluated_at(project="proj"):
    frame = skelly.Project(project).metrics()
    return frame.dropna(subset="test_acc")["iteration"].tolist() if "test_acc" in frame else []


def test_a_row_with_no_iteration_stays_through_longer_training(sql):
    trial = train(3)
    evaluate(trial.dir, None)
    for until in (5, 7):
        train(until, resume="last")
        assert evaluated_at() == [3]
    assert sql("SELECT iteration FROM metrics WHERE name = 'test_acc'") == [(3,)]
    assert main(["check", "proj"]) == 0


def test_it_does_not_pass_for_a_score_of_the_weights_that_took_its_number():
    trial = train(3)
    evaluate(trial.dir, None)
    train(4, resume="last")
    project = skelly.Project("proj")
    assert (project.best("test_acc").row, project.best("test_acc").checkpoint) == (
        {"test_acc": 0.5},
        None,
    )
    assert project.best("val_acc").row == {"val_acc": 3}


def test_only_the_scores_of_abandoned_iterations_go_whatever_their_order():
    trial = train(6, every=3, crash=True)
    evaluate(trial.dir, 5, 3, 4, 0, None)
    assert evaluated_at() == [5, 3, 4, 0, 1]
    evaluate(trial.dir, 9)
    train(7, resume="last")
    assert evaluated_at() == [3, 0, 1, 9]
    train(8, resume="last")
    assert evaluated_at() == [3, 0, 1, 9]


def test_a_score_of_final_weights_that_were_never_saved_goes_with_them():
    trial = train(6, every=3)
    evaluate(trial.dir, None, 3)
    train(7, resume="last")
    assert evaluated_at() == [3]


def test_starting_over_abandons_them_all():
    trial = train(3)
    evaluate(trial.dir, 1, 9)
    train(3, restore=False, resume="last")
    assert evaluated_at() == []


def test_a_score_of_kept_weights_outlives_the_abandoned_attempt_that_it_was_added_to():
    trial = train(2)
    train(4, every=99, crash=True, resume="last")
    evaluate(trial.dir, 1, 3)
    train(5, resume="last")
    assert evaluated_at() == [1]
    assert skelly.Project("proj").best("test_acc").checkpoint.read_text() == "1"


@pytest.mark.parametrize("order", [("proj", "copy"), ("copy", "proj")])
def test_one_copy_is_reopened_while_the_other_resumes(order):
    trial = train(3)
    shutil.copytree("proj", "copy")
    train(5, "copy", resume="last")
    evaluate(trial.dir, 1, 2)
    for source, target in (order, order[::-1]):
        assert main(["sync", source, target]) == 0
        assert evaluated_at(target) == [1, 2]
        assert skelly.Project(target).best("test_acc").checkpoint.read_text() == "1"
        assert skelly.Project(target).best("val_acc").value == 4


def test_reopening_beside_an_attempt_that_never_restores_hides_nothing():
    trial = train(3)
    with skelly.trial("proj", resume="last"):
        evaluate(trial.dir, 1)
    assert skelly.Project("proj").metrics()["val_acc"].count() == 3
    assert evaluated_at() == [1]


def test_a_resume_numbers_its_rows_on_from_training_and_not_from_a_reopened_row():
    trial = train(3)
    evaluate(trial.dir, 0)
    with skelly.trial("proj", resume="last"):
        skelly.restore_checkpoint(lambda _: None)
        skelly.metric(val_acc=9)
    assert skelly.Project("proj").best("val_acc").iteration == 3


def test_a_row_with_no_iteration_on_an_early_copy_describes_none_of_the_later_weights():
    with skelly.trial("proj") as trial:
        for step in range(4):
            skelly.metric(iteration=step, val_acc=-abs(step - 2))
            (trial.dir / f"{step}.txt").write_text(str(step))
            skelly.save_checkpoint(f"{step}.txt", iteration=step)
            if step == 1:
                assert main(["sync", "proj", "copy"]) == 0
    evaluate(f"copy/trials/{trial.id}", None)
    assert main(["sync", "copy", "proj"]) == 0
    project = skelly.Project("proj")
    assert (project.best("test_acc").iteration, project.best("test_acc").checkpoint) == (2, None)
    assert project.best("val_acc").row == {"val_acc": 0}


def test_a_row_with_no_iteration_does_not_count_on_from_an_earlier_evaluation():
    trial = train(4)
    evaluate(trial.dir, 1)
    evaluate(trial.dir, None)
    evaluate(trial.dir, None)
    assert evaluated_at() == [1, 4, 5]


def test_a_closing_row_after_the_last_save_abandons_no_weights():
    with skelly.trial("proj") as trial:
        skelly.metric(val_acc=0.1)
        (trial.dir / "last.txt").write_text("0")
        skelly.save_checkpoint("last.txt", iteration=0)
        skelly.metric(train_time=1.0)
    evaluate(trial.dir, None)
    train(4, resume="last")
    assert evaluated_at() == [2]
