"""A script's own models: `best.checkpoint` has the weights that scored, or is None."""

from pathlib import Path

import pytest

import skelly
import skelly.interop.wandb as wandb
from skelly.cli.main import main

PLATEAU = [0.5, 0.9, 0.9, 0.7]


def save(weights, **metadata):
    Path("net.pt").write_text(str(weights))
    artifact = wandb.Artifact("net", type="model", metadata=metadata)
    artifact.add_file("net.pt")
    wandb.log_artifact(artifact)


def train(batches=2):
    for _ in range(batches):
        wandb.log({"loss": 1.0})


def best(metric="val_acc"):
    found = skelly.Project("proj").best(metric)
    return found.iteration, found.checkpoint and found.checkpoint.read_text()


def ties():
    found = skelly.Project("proj").trial("last").checkpoints
    return [(each.path.read_text(), each.iteration) for each in found if not each.untied]


@pytest.mark.parametrize(
    ("log", "named"),
    [
        (lambda e, row: wandb.log(row), lambda e: {}),
        (lambda e, row: wandb.log(row), lambda e: {"epoch": e + 1}),
        (lambda e, row: wandb.log(row, step=e), lambda e: {"step": e}),
        (lambda e, row: wandb.log(row, step=100 * e), lambda e: {"epoch": e}),
        (lambda e, row: (train(), wandb.log(row)), lambda e: {"epoch": 5 * e}),
        (lambda e, row: (wandb.log(row), wandb.log({"val_loss": e})), lambda e: wandb.summary),
        (lambda e, row: [wandb.log(r | {"epoch": e}) for r in (row, {"lr": 1})], lambda e: {}),
    ],
)
def test_a_model_logged_whenever_its_score_improves_is_tied(log, named):
    with wandb.init():
        for epoch, acc in enumerate(PLATEAU):
            log(epoch, {"val_acc": acc})
            if acc > max(PLATEAU[:epoch], default=0):
                save(epoch, **{**named(epoch), "val_acc": acc})
    assert best()[1] == "1"


@pytest.mark.parametrize("metadata", [{}, {"epoch": 1}, {"epoch": 3, "step": 3, "_step": 3}])
def test_the_best_score_so_far_does_not_tie_the_final_weights(metadata):
    with wandb.init():
        for epoch, acc in enumerate([0.7, 0.9, 0.8, 0.6]):
            wandb.log({"val_acc": acc}, step=epoch)
        save("final", val_acc=0.9, **metadata)
    assert best() == (1, None)


def test_a_logged_best_score_is_not_the_score_of_later_weights():
    with wandb.init():
        for epoch, acc in enumerate([0.9, 0.8]):
            wandb.log({"epoch": epoch, "val_acc": acc, "best_acc": 0.9})
        save("restored", epoch=1, best_acc=0.9)
    assert ties() == []


@pytest.mark.parametrize("later", [{"lr": 0.1}, {"loss": 1.0}])
@pytest.mark.parametrize("has_step_metric", [False, True])
def test_a_score_from_before_further_training_ties_nothing(later, has_step_metric):
    with wandb.init() as run:
        if has_step_metric:
            run.define_metric("*", step_metric="epoch")
        wandb.log({"val_acc": 0.9, "epoch": 0} | later)
        wandb.log(later)
        save("later", **{name: v for name, v in run.summary.items() if name not in later})
    assert best() == (0, None)


@pytest.mark.parametrize("name", ["epoch", "step", "_step", "global_step"])
def test_a_counter_that_is_past_the_row_ties_nothing(name):
    with wandb.init():
        wandb.log({"val_acc": 0.5}, step=0)
        wandb.log({"val_acc": 0.9}, step=1)
        save("next epoch's", val_acc=0.9, **{name: 2})
    assert best() == (1, None)


def test_the_next_epochs_model_does_not_keep_the_first_score():
    with wandb.init():
        wandb.log({"val_acc": 0.9}, step=0)
        save("next epoch's", val_acc=0.9, epoch=1)
        wandb.log({"val_acc": 0.5}, step=1)
    assert best() == (0, None)


@pytest.mark.parametrize("acc", [0.0, None])
def test_a_script_that_saves_before_it_evaluates_passes_old_scores(acc):
    with wandb.init():
        for epoch, score in enumerate([0.5, 0.9, 0.7]):
            save(epoch, val_acc=acc)
            wandb.log({"val_acc": (acc := score)})
    assert ties() == []


def test_an_epoch_counted_from_one_does_not_pick_the_next_row_of_a_plateau():
    with wandb.init():
        for epoch, acc in enumerate(PLATEAU):
            wandb.log({"epoch": epoch, "val_acc": acc})
            save(epoch, epoch=epoch + 1, val_acc=acc)
    assert all(weights == str(iteration) for weights, iteration in ties())


@pytest.mark.parametrize("saves_first", [False, True])
def test_on_a_plateau_only_the_first_of_the_equal_scores_is_tied(saves_first):
    with wandb.init():
        for epoch, acc in enumerate(PLATEAU):
            if saves_first:
                save(epoch, val_acc=acc)
            wandb.log({"val_acc": acc})
            if not saves_first:
                save(epoch, val_acc=acc)
    assert ties() == [("0", 0), ("1", 1), ("3", 3)]


def test_a_row_is_the_first_models_that_names_it():
    with wandb.init():
        wandb.log({"val_acc": 0.9})
        for weights in ("scored", "later", "scored"):
            save(weights, val_acc=0.9)
    assert ties() == [("scored", 0)]


@pytest.mark.parametrize("by_step", [False, True])
def test_a_model_leaves_its_row_open_and_is_tied_once_that_ends(by_step, rows_of_run):
    with wandb.init() as run:
        run.define_metric("*", step_metric="epoch")
        for epoch, acc in enumerate([0.7, 0.9, 0.8], 1):
            step = 10 * epoch if by_step else None
            wandb.log({"val_acc": acc}, step=step, commit=False)
            if epoch == 3:  # With no further model, and before the run ends.
                assert best() == (2, "2")
            for _ in ("as the last", "as the best"):
                save(epoch, val_acc=acc, epoch=epoch)
            wandb.log({"epoch": epoch}, step=step)
    assert [(at, row["val_acc"]) for at, row in rows_of_run()] == [(1, 0.7), (2, 0.9), (3, 0.8)]
    assert (ties(), main(["check", "proj"])) == ([("1", 1), ("2", 2), ("3", 3)], 0)
    assert (skelly.Project("proj").trial("last").dir / "best.ckpt").read_text() == "2"


def test_a_score_that_is_replaced_after_a_model_neither_ranks_nor_ties(rows_of_run):
    with wandb.init():
        wandb.log({"val_acc": 0.99}, step=1)
        save("first", val_acc=0.99)
        wandb.log({"val_acc": 0.5}, step=1)
    assert (rows_of_run(), ties()) == ([(1, {"val_acc": 0.5})], [])
    assert not (skelly.Project("proj").trial("last").dir / "best.ckpt").exists()
