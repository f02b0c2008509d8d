"""What a metric's name means, and the warning when a given direction contradicts it."""

import json
from pathlib import Path

import pytest

import skelly
from skelly.base import metric_names
from skelly.cli.main import main
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Range, Space

# A name, its direction, its split, and what it is.
MEANINGS = [
    ("loss", "min", None, "score"),
    ("train/loss", "min", "train", "score"),
    ("Loss/Training", "min", "train", "score"),
    ("valAcc1", "max", "validation", "score"),
    ("acc/dev", "max", "validation", "score"),
    ("eval_rougeL", "max", "validation", "score"),
    ("avg_test_acc", "max", "test", "score"),
    ("eval_test_accuracy", "max", "test", "score"),
    ("eval_train_loss", "min", "train", "score"),
    ("train/eval_loss", "min", "validation", "score"),
    ("val_loss_train_mode", "min", "validation", "score"),
    ("mAP@0.5", "max", None, "score"),
    ("acc5", "max", None, "score"),
    ("acc_eps8", "max", None, "score"),
    ("word_error_rate", "min", None, "score"),
    ("success_rate", None, None, "score"),
    ("ndcg@10", None, None, "score"),
    ("top5", None, None, "score"),
    ("neg_log_loss", None, None, "score"),
    ("elbo_over_time", None, None, "score"),
    ("time_loss", "min", None, "score"),
    ("loss_scale", "min", None, "setting"),
    ("learningRate", None, None, "setting"),
    ("test_size", None, "test", "setting"),
    ("epoch_time", None, None, "timing"),
    ("stepTime", None, None, "timing"),
    ("img/s", None, None, "timing"),
    ("train/samples_per_sec", None, "train", "timing"),
    ("score_time", None, None, "timing"),
    *((name, None, None, None) for name in ["top_k", "ar", "AP_s", "timestep", "s", "eta", "rms"]),
    *((name, None, None, None) for name in ["glossary", "accumulated", "latest", "value", "", "5"]),
]


@pytest.mark.parametrize(("name", "mode", "split", "kind"), MEANINGS)
def test_what_a_name_means(name, mode, split, kind):
    kinds = {
        "score": metric_names.is_score(name),
        "setting": metric_names.is_setting(name),
        "timing": metric_names.is_timing(name),
    }
    assert (metric_names.guess_mode(name), metric_names.split_of(name)) == (mode, split)
    assert [each for each, holds in kinds.items() if holds] == ([kind] if kind else [])


def warnings(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "its name says" in line]


def train(name, mode):
    with skelly.trial() as trial:
        for epoch, value in enumerate([0.2, 0.4]):
            skelly.metric({name: value}, iteration=epoch)
            (trial.dir / f"{epoch}.pt").write_text(str(value))
            skelly.save_checkpoint(f"{epoch}.pt", iteration=epoch, monitor=name, mode=mode)


@pytest.mark.parametrize(
    ("name", "mode", "fix"),
    [
        ("val_wer", "max", "mode='min'"),
        ("val/acc", "min", "mode='max'"),
        ("val_wer", "min", None),
        ("neg_loss", "max", None),
        ("acc_drop", "min", None),
        ("score", "min", None),
    ],
)
def test_saving_and_ranking_each_warn_once(capsys, name, mode, fix):
    expected = [True] if fix else []
    train(name, mode)
    assert [fix in line for line in warnings(capsys)] == expected
    project = skelly.Project("proj")
    project.best(mode=mode)
    assert warnings(capsys) == []
    assert project.best().value == project.best(name).value == (0.4 if mode == "max" else 0.2)
    assert [fix in line for line in warnings(capsys)] == expected


@pytest.mark.parametrize(
    "command", [["report"], ["report", "--html", "a.html"], ["plot"], ["gc", "--dry_run"]]
)
def test_commands_that_rank_by_a_stored_monitor_warn(capsys, command):
    train("val_wer", "max")
    capsys.readouterr()
    assert main([command[0], "proj", *command[1:]]) == 0
    (line,) = warnings(capsys)
    assert "--mode min" in line


@pytest.mark.parametrize("use", [{"search": "tpe"}, {"prune": "median"}])
def test_a_sweep_warns_before_it_searches_or_prunes(capsys, use):
    space = Space({}, {"x": Range("uniform", [0, 1])}, "a")
    Search(space, Options(metric="loss", mode="min", **use), ProjectDir("proj"))
    assert warnings(capsys) == []
    Search(space, Options(metric="loss", mode="max", **use), ProjectDir("proj"))
    (line,) = warnings(capsys)
    assert "--mode min" in line


@pytest.mark.parametrize(
    ("scores", "best", "fix"),
    [
        ({"eval_wer": [0.2, 0.4]}, 0.4, "greater_is_better=False"),
        ({"eval_f1": [0.2, 0.4]}, 0.2, "greater_is_better=True"),
        ({"eval_wer": [0.2, 0.4]}, 0.2, None),
        ({"eval_wer": [0.4, 0.4]}, 0.4, None),
        ({"eval_wer": [0.5, 0.4], "eval_f1": [0.4, 0.5]}, 0.5, None),
    ],
)
def test_an_import_warns_of_a_trainer_that_kept_its_worst(capsys, scores, best, fix):
    history = [{"step": at} | {name: scores[name][at] for name in scores} for at in (0, 1)]
    Path("out").mkdir()
    state = {"global_step": 1, "log_history": history, "best_metric": best}
    Path("out/trainer_state.json").write_text(json.dumps(state))
    assert main(["import", "out", "--project", "proj"]) == 0
    assert [fix in line for line in warnings(capsys)] == ([True] if fix else [])


@pytest.mark.parametrize("name", ["val_dice_coef", "val_f1_beta", "test_acc_best_threshold"])
def test_a_held_out_score_that_ends_like_a_setting_still_comes_before_a_loss(name):
    with skelly.trial("proj"):
        skelly.metric({name: 0.5, "loss": 3, "loss_scale": 1024})
    assert skelly.Project("proj").best().metric == name
