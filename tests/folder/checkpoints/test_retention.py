"""`keep_last`, a framework's deletions and `gc` agree on which checkpoints must stay."""

import math

import pytest

import skelly
from skelly.cli.main import main
from skelly.interop.loggers.trial_link import TrialLink


def save(iteration, score, name=None, **options):
    path = skelly.trial_dir() / (name or f"{iteration}.pt")
    skelly.metric(acc=score, iteration=iteration)
    path.write_text(f"weights {iteration}")
    skelly.save_checkpoint(path, iteration=iteration, **options)


def lose(iteration):
    """Delete every file of the trial that holds an iteration's weights."""
    for path in [*skelly.trial_dir().rglob("*.pt"), *skelly.trial_dir().rglob("*.ckpt")]:
        if path.read_text() == f"weights {iteration}":
            path.unlink()


def by_keep_last(scores, lost, tmp_path):
    with skelly.trial("proj"):
        for iteration, score in enumerate(scores[:-1]):
            save(iteration, score, monitor="acc")
        lose(lost)
        save(len(scores) - 1, scores[-1], monitor="acc", keep_last=1)


def by_gc(scores, lost, tmp_path):
    with skelly.trial("proj"):
        for iteration, score in enumerate(scores):
            save(iteration, score, monitor="acc")
        lose(lost)
    assert main(["gc", "proj", "--yes"]) == 0


def by_a_framework(scores, lost, tmp_path):
    written = [tmp_path / f"{iteration}.pt" for iteration in range(len(scores))]
    with skelly.trial("proj"):
        checkpoints = TrialLink("any", None).checkpoints()
        for iteration, path in enumerate(written):
            checkpoints.scored(iteration, {"acc": scores[iteration]}, iteration)
            path.write_text(f"weights {iteration}")
            checkpoints.saved(iteration, path, iteration)
        lose(lost)
        for path in written[:-1]:
            path.unlink()
        checkpoints.tidy()


def loadable():
    checkpoints = skelly.Project("proj").trial("last").checkpoints
    assert [c.path.read_text() for c in checkpoints] == [
        f"weights {c.iteration}" for c in checkpoints
    ]
    return [checkpoint.iteration for checkpoint in checkpoints]


@pytest.mark.parametrize("prune", [by_keep_last, by_a_framework, by_gc])
@pytest.mark.parametrize(
    ("scores", "lost", "kept"),
    [
        pytest.param([0.1, 0.9, 0.5, 0.2], None, [1, 3], id="the best and the newest"),
        pytest.param([0.1, 0.9, 0.9, 0.2], None, [1, 3], id="the earlier of a tie"),
        pytest.param([math.nan, 0.1, 0.9, 0.2], None, [2, 3], id="NaN never wins"),
        pytest.param([0.1, 0.9, 0.5, 0.2], 1, [2, 3], id="the next in line if the best is lost"),
    ],
)
def test_all_keep_the_same(prune, scores, lost, kept, tmp_path):
    prune(scores, lost, tmp_path)
    assert loadable() == kept


@pytest.mark.parametrize("prune", [by_keep_last, by_gc])
@pytest.mark.parametrize(("lost", "kept"), [(None, [0, 2, 4]), (2, [0, 1, 4])])
def test_weights_from_before_a_divergence_stay(prune, lost, kept, tmp_path):
    prune([0.9, 0.1, 0.2, math.nan, math.nan], lost, tmp_path)
    assert loadable() == kept


@pytest.mark.parametrize("keep_last", [1, None])
def test_a_best_checkpoint_that_the_script_keeps_itself_stays_listed(keep_last):
    with skelly.trial("proj"):
        save(0, 0.9, "best.ckpt", keep_last=keep_last)
        save(1, 0.1, keep_last=keep_last)
        save(2, 0.2, keep_last=keep_last)
    assert main(["gc", "proj", "--yes", "--metric", "acc"]) == 0
    assert loadable() == [0, 2]
    assert skelly.Project("proj").best("acc").checkpoint.read_text() == "weights 0"
