import math
import os
from pathlib import Path

import pytest
from rich.cells import cell_len

import skelly


def row_of(result, trial):
    return next(line for line in result.lines if trial.id[-6:] in line).split()


def test_ranks_by_best_value_and_names_its_checkpoint(command, record):
    steady = record([0.6, 0.7], {"lr": 0.01, "arch": "vgg"}, saved=[0, 1])
    peaked = record([0.1, 0.9, 0.5], {"lr": 0.1, "arch": "vgg"}, saved=[0, 1, 2])
    result = command("report")
    assert row_of(result, peaked) == ["1", peaked.id[-6:], "0.9", "1", "▁█▄", "0.1"]
    assert row_of(result, steady) == ["2", steady.id[-6:], "0.7", "1", "▁█", "0.01"]
    assert "highest val_acc" in result.prose
    assert "val_acc = 0.9 at iteration 1" in result.prose
    assert "seen=100" in result.prose
    assert "arch" not in result.out.partition("Best")[0]
    assert Path(result.lines[-1].split()[-1]).read_text() == "0.9"


def test_json_stands_alone_and_is_strict(command, record):
    record([math.nan], {"lr": math.inf})
    best = record([0.5, math.inf], {"lr": 0.1}, saved=[1])
    report = command("report", "--format", "json").json()
    assert list(report) == ["metric", "mode", "best", "trials"]
    assert (report["metric"], report["mode"]) == ("val_acc", "max")
    assert report["best"] == {
        "trial_id": best.id,
        "value": {"$float": "inf"},
        "iteration": 1,
        "checkpoint": str(best.dir / "weights-1.bin"),
        "params": {"lr": 0.1},
        "code": None,
    }
    assert [trial["value"] for trial in report["trials"]] == [{"$float": "inf"}, None]


def test_flags_choose_the_metric_the_direction_and_the_trials(command, record):
    low, middle, high = (record([n], {"n": n}, metric="mAP@0.5") for n in (8, 16, 128))

    def ranked(*flags):
        report = command("report", "--metric", "mAP@0.5", "--format", "json", *flags).json()
        return [trial["trial_id"] for trial in report["trials"]]

    assert ranked() == [high.id, middle.id, low.id]
    assert ranked("--mode", "min", "--top", "2") == [low.id, middle.id]
    assert ranked("--where", "n < 100") == [middle.id, low.id]


def test_counts_the_trials_that_it_does_not_show(command, record):
    for n in range(22):
        record([n / 100])
    with pytest.raises(ZeroDivisionError), skelly.trial("proj"):
        raise ZeroDivisionError
    result = command("report")
    assert "23 trials · 22 completed · 1 failed" in result.prose
    assert "and 3 more" in result.prose
    assert "and 21 more" in command("report", "--top", "2").prose
    assert " more" not in command("report", "--top", "0").prose


def test_names_the_best_checkpoint_that_exists(command, record):
    trial = record([0.5, 0.7, 0.9], saved=[0, 1])
    (trial.dir / "mine.pt").write_text("saved by hand")
    result = command("report")
    assert "none is known to hold the weights of iteration 2" in result.prose
    assert "val_acc = 0.7 at iteration 1" in result.prose
    assert f"{trial.id}/weights-1.bin" in result.out
    assert f"{trial.id}/mine.pt" in result.out.partition("by hand")[2]
    assert command("report", "--format", "json").json()["best"]["checkpoint"] is None


def test_nan_never_wins(command, record):
    trial = record([math.nan, math.nan])
    result = command("report")
    assert result.code == 0
    assert "NaN" in row_of(result, trial)
    assert "no best" in result.prose
    assert command("report", "--format", "json").json()["best"] is None


def test_empty_states(command, record):
    os.mkdir("proj")
    assert "no trials yet" in command("report").prose
    empty = {"metric": None, "mode": None, "best": None, "trials": []}
    assert command("report", "--format", "json").json() == empty
    record([], {"lr": 1})
    assert "skelly.metric" in command("report").prose
    record([0.5], {"lr": 2})
    assert "No trial matches lr > 5" in command("report", "--where", "lr > 5").prose


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metric", "val_ac"], "Did you mean 'val_acc'"),
        (["--metric", "seen"], "mode"),
        (["--where", "lr === 1"], "`==`"),
        (["--top", "-1"], "--top"),
        (["elsewhere"], "elsewhere"),
    ],
)
def test_bad_input_is_one_message(command, record, flags, message):
    record([0.5], {"lr": 1})
    result = command("report", *flags)
    assert result.code != 0
    assert result.out == ""
    assert message in result.err


@pytest.mark.parametrize("arguments", [["report"], ["ls"], ["show", "best"]])
def test_fits_80_columns_and_keeps_text_inert(command, record, arguments):
    hostile = "[red]\x1b[2J\n:smile:[/]"
    for n in range(3):
        params = {f"超参数_{k}_" + "x" * k: f"{n}" + "值" * 3 * k for k in range(30)}
        record([n], {hostile: f"[/b]{n}", **params}, name=hostile, metric="损失" * 30 + "/loss")
    result = command(*arguments)
    assert result.code == 0
    assert max(map(cell_len, result.lines)) <= 80
    assert "\x1b" not in result.out
    assert "[red]" in result.out


def test_a_long_path_stays_whole(command, record):
    project = "long " * 30 + "project"
    trial = record([0.5], saved=[0], project=project)
    assert f"{project}/trials/{trial.id}/weights-0.bin\n" in command("report", project).out


def test_the_checkpoint_hint_knows_that_a_trial_was_imported(command):
    with open("history.csv", "w") as file:
        file.write("step,val_acc\n0,0.5\n1,0.75\n")
    assert command("import", "history.csv").code == 0
    assert "was imported. In runs that you track with skelly" in command("report").prose


def test_the_page_of_some_trials_takes_the_direction_that_their_report_does(command, record):
    record([0.1], {"old": True}, metric="loss_margin")
    with skelly.trial("proj", params={"old": False}) as trial:
        skelly.metric(loss_margin=0.5, iteration=0)
        (weights := trial.dir / "weights").write_text("w")
        skelly.save_checkpoint(weights, iteration=0, monitor="loss_margin", mode="max")
    assert command("report", "--where", "old", "--format", "json").json()["mode"] == "max"
    assert command("report", "--where", "old", "--html", "page.html").code == 0
    assert '"metric":"loss_margin","mode":"max"' in Path("page.html").read_text()
