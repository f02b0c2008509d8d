import math
import shutil
from pathlib import Path

import pytest

import skelly
from skelly.postprocess.view import View


def best(*args, project="proj", **options):
    return skelly.Project(project).best(*args, **options)


def train(scores, every=1, **options):
    with skelly.trial("proj", **options) as trial:
        for step, score in enumerate(scores):
            skelly.metric(iteration=step, loss=1 - score)
            skelly.metric(iteration=step, val_acc=score)
            if step % every == 0:
                skelly.save_checkpoint({"score": score}, iteration=step)
    return trial


def test_the_best_value_wins_not_the_last():
    import torch

    winner = train([0.9, 0.5], params={"lr": 1})
    train([0.6, 0.7], params={"lr": 2})
    found = best("val_acc")
    assert (found.trial_id, found.value, found.iteration) == (winner.id, 0.9, 0)
    assert (found.params, found.trial_dir) == ({"lr": 1}, winner.dir)
    assert found.row == {"loss": 1 - 0.9, "val_acc": 0.9}
    assert torch.load(found.checkpoint, weights_only=True)["score"] == 0.9
    assert best("val_acc", where="lr == 2").value == 0.7
    assert best("val_acc", mode="min").value == 0.5


def test_nan_never_wins(logged):
    logged("acc", [math.nan, 0.5, 0.9, math.nan])
    logged("loss", [math.nan, math.nan])
    assert best("acc").value == 0.9
    assert best("acc", "min").value == 0.5
    with pytest.raises(skelly.SkellyError, match="no best 'loss'"):
        best("loss")


def test_a_tie_goes_to_the_earlier_row(logged):
    first = logged("acc", [0.1, 0.9, 0.9])
    logged("acc", [0.9])
    assert (best("acc").trial_id, best("acc").iteration) == (first.id, 1)


def test_wide_integers_and_infinity_rank_exactly(logged):
    logged("n", [2**62, 2**62 + 1, "text"])
    logged("m", [1e308, math.inf])
    assert (best("n", "max").value, best("m", "max").value) == (2**62 + 1, math.inf)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("train/loss", 1), ("valAcc1", 2), ("mAP@0.5", 2), ("top5_error", 1), ("macro-F1", 2)],
)
def test_the_direction_comes_from_the_words_of_the_name(logged, name, expected):
    logged(name, [1, 2])
    assert best(name).value == expected


@pytest.mark.parametrize("name", ["score", "acc_loss", "neg_log_loss", "glossary", "accumulated"])
def test_a_name_that_leaves_doubt_needs_a_mode(logged, name):
    logged(name, [1, 2])
    with pytest.raises(skelly.SkellyError, match="mode='max' or mode='min'"):
        best(name)


def test_a_monitor_gives_the_metric_and_its_direction():
    with skelly.trial("proj"):
        for step, score in enumerate([3, 1, 2]):
            skelly.metric(energy=score, val_acc=score)
            skelly.save_checkpoint({}, iteration=step, monitor="energy", mode="min")
    assert (best().metric, best().value, best("energy").value) == ("energy", 1, 1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["loss", "test_acc", "val_loss", "val_acc_top5", "val_acc"], "val_acc"),
        (["loss", "test_acc", "val_loss"], "val_loss"),
        (["acc", "loss", "avg_test_acc"], "avg_test_acc"),
        (["acc", "loss", "lr"], "loss"),
        (["acc", "lr"], "acc"),
    ],
)
def test_without_a_metric_validation_comes_first(names, expected):
    with skelly.trial("proj"):
        skelly.metric(dict.fromkeys(names, 1.0))
    assert best().metric == expected


def test_an_unknown_metric_lists_the_nearest(logged):
    logged("val_acc", [1])
    with pytest.raises(skelly.SkellyError, match="Did you mean 'val_acc'"):
        best("Val_Acc")


def test_without_a_checkpoint_at_the_best_the_best_existing_one_is_found():
    import torch

    train([0.1, 0.9, 0.2], every=2)
    other = train([0.6, 0.7], every=2)
    index = skelly.Project("proj").index
    ranking = View.read(index, lambda view: view.rank("val_acc"))
    assert (ranking.best.value, ranking.best.checkpoint) == (0.9, None)
    saved = View.read(index, lambda view: view.best_saved(ranking))
    assert (saved.trial_id, saved.value) == (other.id, 0.6)
    assert torch.load(saved.checkpoint, weights_only=True)["score"] == 0.6


@pytest.mark.parametrize("monitor", ["val_acc", None])
def test_of_several_rows_at_an_iteration_only_the_monitored_one_counts(monitor):
    import torch

    with skelly.trial("proj"):
        for fold, score in enumerate([0.5, 0.9, 0.7]):
            skelly.metric(iteration=0, val_acc=score)
            skelly.metric(iteration=0, fold=fold)
            skelly.save_checkpoint({"fold": fold}, iteration=0, monitor=monitor)
    found = best("val_acc")
    assert found.row == {"val_acc": 0.9, "fold": 1}
    assert (
        torch.load(found.checkpoint, weights_only=True)["fold"] == 1
        if monitor
        else found.checkpoint is None
    )


def test_a_better_row_after_the_save_has_no_checkpoint():
    with skelly.trial("proj"):
        skelly.metric(iteration=0, val_acc=0.5)
        skelly.save_checkpoint({}, iteration=0, monitor="val_acc")
        skelly.metric(iteration=0, val_acc=0.9)
    assert best("val_acc").checkpoint is None


@pytest.mark.parametrize("keep_last", [None, 1])
def test_different_weights_saved_at_one_iteration_are_not_guessed_between(keep_last):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, val_acc=0.5)
        for weights in range(2):
            skelly.save_checkpoint({"w": weights}, iteration=0, keep_last=keep_last)
    assert best("val_acc").checkpoint is None


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"other")])
def test_a_deleted_or_changed_checkpoint_is_not_named(harm):
    train([0.9])
    harm(best("val_acc").checkpoint)
    assert best("val_acc").checkpoint is None


def test_a_moved_or_copied_project_names_its_own_checkpoint(tmp_path):
    train([0.9])
    shutil.copytree("proj", "copy", copy_function=shutil.copy)
    before = {path: path.stat().st_mtime_ns for path in Path("proj").rglob("*")}
    assert best(project="copy").checkpoint.is_relative_to(tmp_path / "copy")
    assert {path: path.stat().st_mtime_ns for path in Path("proj").rglob("*")} == before
    shutil.move("proj", "100% möved?")
    assert best(project="100% möved?").checkpoint.is_relative_to(tmp_path / "100% möved?")
