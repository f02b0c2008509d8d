"""An iteration's number alone does not show that a row and a checkpoint belong together."""

import pytest

import skelly
from skelly.cli.main import main
from skelly.postprocess.view import View

EPOCHS, STEPS = 6, 4


def score(epoch, peak):
    return 1 - abs(epoch - peak) / 10


def save(weights, iteration, **options):
    path = skelly.trial_dir() / f"weights-{weights}.txt"
    path.write_text(str(weights))
    skelly.save_checkpoint(path, iteration=iteration, **options)


def named(metric):
    checkpoint = skelly.Project("proj").best(metric).checkpoint
    return checkpoint and int(checkpoint.read_text())


def two_rows_an_epoch(epoch, acc):
    skelly.metric(loss=1.0)
    skelly.metric(val_acc=acc)
    save(epoch, epoch)


def a_first_row_shifts_the_rest(epoch, acc):
    if epoch == 0:
        skelly.metric(parameters=1000)
    skelly.metric(val_acc=acc)
    save(epoch, epoch)


def one_epoch_has_a_row_more(epoch, acc):
    skelly.metric(loss=1.0)
    if acc == 1:
        skelly.metric(val_acc=acc)
    save(epoch, epoch)


def rows_are_rarer_than_saves(epoch, acc):
    if epoch % 2 or acc == 1:
        skelly.metric(val_acc=acc)
    save(epoch, epoch)


def rows_by_step_and_saves_by_epoch(epoch, acc):
    for step in range(STEPS):
        skelly.metric(iteration=epoch * STEPS + step, val_acc=acc - (STEPS - 1 - step) / 100)
    save(epoch, epoch, monitor="val_acc")


def rows_by_epoch_and_saves_by_step(epoch, acc):
    skelly.metric(iteration=epoch, val_acc=acc)
    save(epoch, (epoch + 1) * STEPS - 1)


def rows_count_from_one(epoch, acc):
    skelly.metric(iteration=epoch + 1, val_acc=acc)
    save(epoch, epoch)


def saves_count_from_one(epoch, acc):
    skelly.metric(iteration=epoch, val_acc=acc)
    save(epoch, epoch + 1)


def improvements_count_from_one(epoch, acc):
    skelly.metric(val_acc=acc)
    if epoch == 0 or acc > skelly.Project("proj").metrics()["val_acc"][:-1].max():
        save(epoch, epoch + 1)


def the_last_of_them_is_never_made(epoch, acc):
    skelly.metric(iteration=epoch, loss=1.0)
    if acc == 1 or epoch == EPOCHS - 1:
        skelly.metric(iteration=epoch, val_acc=acc)
    if epoch < EPOCHS - 1:
        save(epoch, epoch + 1)


def every_other_counts_from_one(epoch, acc):
    for step in range(epoch * STEPS, (epoch + 1) * STEPS):
        skelly.metric(iteration=step, loss=1.0)
    skelly.metric(iteration=epoch, val_acc=acc)
    if epoch % 2 == 0:
        save(epoch, epoch + 1)


# At a save, these look like sound loops that save before they score.
UNSEEN_SLIPS = [
    saves_count_from_one,
    improvements_count_from_one,
    the_last_of_them_is_never_made,
    every_other_counts_from_one,
]
SLIPS = [
    two_rows_an_epoch,
    a_first_row_shifts_the_rest,
    one_epoch_has_a_row_more,
    rows_are_rarer_than_saves,
    rows_by_step_and_saves_by_epoch,
    rows_by_epoch_and_saves_by_step,
    rows_count_from_one,
]


def train(loop, peak):
    with skelly.trial("proj"):
        for epoch in range(EPOCHS):
            loop(epoch, score(epoch, peak))


@pytest.mark.parametrize("peak", range(EPOCHS))
@pytest.mark.parametrize("loop", SLIPS + UNSEEN_SLIPS)
def test_numbers_that_disagree_give_the_right_weights_or_none(loop, peak):
    train(loop, peak)
    assert named("val_acc") in (peak, None)


@pytest.mark.parametrize("loop", SLIPS)
def test_numbers_that_disagree_get_one_warning_at_the_save(loop, capsys):
    train(loop, peak=1)
    assert capsys.readouterr().err.count("the same iteration") == 1


@pytest.mark.parametrize("loop", [rows_by_step_and_saves_by_epoch, saves_count_from_one])
def test_gc_deletes_nothing_where_the_numbers_disagree_and_a_report_says_why(loop, capsys):
    train(loop, peak=1)
    assert main(["report", "proj"]) == 0
    is_explained = "another moment" in " ".join(capsys.readouterr().out.split())
    assert is_explained == (loop is saves_count_from_one)
    assert main(["gc", "proj", "--yes"]) == 0
    assert len(skelly.Project("proj").trial("last").checkpoints) == EPOCHS


@pytest.mark.parametrize("monitor", ["val_acc", None])
@pytest.mark.parametrize("peak", range(EPOCHS))
def test_a_loss_by_step_stays_out_of_an_epochs_row(peak, monitor, capsys):
    with skelly.trial("proj"):
        for epoch in range(EPOCHS):
            for step in range(epoch * STEPS, (epoch + 1) * STEPS):
                skelly.metric(iteration=step, loss=abs(step - peak))
            skelly.metric(iteration=epoch, val_acc=score(epoch, peak))
            skelly.metric(iteration=epoch, val_f1=epoch)
            save(epoch, epoch, monitor=monitor)
    assert ("the same iteration" in capsys.readouterr().err) == (monitor is None)
    project = skelly.Project("proj")
    assert project.best("val_acc").row == {"val_acc": 1, "val_f1": peak}
    assert project.best("loss").row == {"loss": 0}
    assert (named("val_acc"), named("loss")) == (peak, None)


def one_row(epoch, acc):
    skelly.metric(val_acc=acc)
    save(epoch, epoch)


def saved_before_it_is_scored(epoch, acc):
    save(epoch, epoch)
    skelly.metric(iteration=epoch, val_acc=acc)


def steps_and_epochs_on_one_count(epoch, acc):
    for step in range(epoch * STEPS, (epoch + 1) * STEPS):
        skelly.metric(iteration=step, loss=1.0)
    skelly.metric(iteration=step, val_acc=acc)
    save(epoch, step)


def a_row_with_no_number_before_the_save(epoch, acc):
    skelly.metric(iteration=epoch, val_acc=acc)
    skelly.metric(seconds=1.0)
    skelly.metric(megabytes=1.0)
    save(epoch, epoch)


def saved_at_the_next_step_and_then_scored(epoch, acc):
    for step in range(epoch * STEPS, (epoch + 1) * STEPS):
        skelly.metric(iteration=step, loss=1.0)
    save(epoch, step + 1)
    skelly.metric(iteration=step + 1, val_acc=acc)
    if epoch == EPOCHS - 1:
        skelly.metric(iteration=step + 1, loss=1.0)
        save("final", step + 2)


def saved_when_it_improves(epoch, acc):
    skelly.metric(iteration=epoch, val_acc=acc)
    if epoch == 0 or acc == 1:
        save(epoch, epoch)


@pytest.mark.parametrize("peak", [0, 2, EPOCHS - 1])
@pytest.mark.parametrize(
    "loop",
    [
        one_row,
        saved_before_it_is_scored,
        steps_and_epochs_on_one_count,
        a_row_with_no_number_before_the_save,
        saved_at_the_next_step_and_then_scored,
        saved_when_it_improves,
    ],
)
def test_sound_habits_name_their_weights_with_no_warning(loop, peak, capsys):
    train(loop, peak)
    assert named("val_acc") == peak
    assert not capsys.readouterr().err


@pytest.mark.parametrize("monitor", ["val_acc", None])
def test_the_best_weights_may_be_saved_at_the_end(monitor, capsys):
    with skelly.trial("proj"):
        for epoch in range(EPOCHS):
            skelly.metric(iteration=epoch, val_acc=score(epoch, 2))
        save(2, 2, monitor=monitor)
    assert named("val_acc") == 2
    assert not capsys.readouterr().err


@pytest.mark.parametrize("peak", range(EPOCHS))
def test_one_save_at_the_end_of_rows_that_number_themselves_is_of_no_earlier_row(peak):
    with skelly.trial("proj"):
        for epoch in range(EPOCHS):
            skelly.metric(loss=1.0)
            skelly.metric(val_acc=score(epoch, peak))
        save(epoch, epoch)
    assert named("val_acc") in (peak, None)


@pytest.mark.parametrize("kept", range(EPOCHS))
def test_a_late_save_is_warned_of_exactly_when_it_is_not_named(kept, capsys):
    """The save judges by the journal's end and the reader by the index, and they must agree."""
    with skelly.trial("proj") as trial:
        for epoch in range(EPOCHS):
            skelly.metric(iteration=epoch, val_acc=score(epoch, 2))
        save(kept, kept, monitor="val_acc")
    is_warned = "counted differently" in capsys.readouterr().err
    index = skelly.Project("proj").index
    found = View.read(index, lambda view: view.attribution(trial.id, "val_acc").best_saved(-1))
    assert is_warned == (found is None) == (kept not in (2, EPOCHS - 1))


def test_each_fold_may_save_its_best_few_at_its_end(capsys):
    with skelly.trial("proj"):
        for fold, first in enumerate(range(0, 3 * EPOCHS, EPOCHS)):
            for epoch in range(EPOCHS):
                skelly.metric(iteration=first + epoch, val_acc=score(epoch, 2) - abs(fold - 1))
            for epoch in (2, 1):
                save(first + epoch, first + epoch, monitor="val_acc")
    assert named("val_acc") == EPOCHS + 2
    assert not capsys.readouterr().err


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_test_after_training_belongs_to_the_iteration_that_it_names(is_reopened):
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=-1, test_acc=0.1)
        for epoch in range(EPOCHS):
            one_row(epoch, score(epoch, 2))
        if not is_reopened:
            skelly.metric(iteration=2, test_acc=0.5)
    if is_reopened:
        with skelly.reopen(trial.dir):
            skelly.metric(iteration=2, test_acc=0.5)
    assert named("test_acc") == 2
    assert skelly.Project("proj").best("val_acc").row == {"val_acc": 1, "test_acc": 0.5}


def test_an_evaluation_may_lag_behind_training():
    with skelly.trial("proj"):
        for epoch in range(EPOCHS + 2):
            if epoch < EPOCHS:
                skelly.metric(iteration=epoch, loss=epoch)
                save(epoch, epoch)
            if epoch >= 2:
                skelly.metric(iteration=epoch - 2, val_acc=score(epoch - 2, 1))
    assert named("val_acc") == 1
    assert skelly.Project("proj").best("val_acc").row == {"loss": 1, "val_acc": 1}
