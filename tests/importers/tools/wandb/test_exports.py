import csv
from pathlib import Path

import pandas as pd

import skelly


def export(*rows):
    with open("wandb_export.csv", "w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return "wandb_export.csv"


def chart(axis, lines, *rows):
    header = [axis, *(line + twin for line in lines for twin in ("", "__MIN", "__MAX"))]
    return export(header, *([x, *(y for y in ys for _ in range(3))] for x, *ys in rows))


def curves(project):
    names = dict(project.trials()[["trial_id", "name"]].values)
    return {
        names[trial]: rows.drop(columns=["trial_id", "logged_at"])
        .dropna(axis=1, how="all")
        .to_dict("list")
        for trial, rows in project.metrics().groupby("trial_id")
    }


def test_a_chart_gives_a_trial_for_each_run(imported):
    lines = ["big - v2 - val/loss", "big - v2 - acc", "calm-sun-1 - val/loss"]
    source = chart("Step", lines, [0, 0.5, 0.25, ""], [10, 0.4, 0.75, 1.234])
    done = imported(source)
    assert curves(done.project) == {
        "big - v2": {"iteration": [0, 10], "val/loss": [0.5, 0.4], "acc": [0.25, 0.75]},
        "calm-sun-1": {"iteration": [10], "val/loss": [1.234]},
    }
    assert "2 trials already here" in imported(source).out


def test_an_axis_that_counts_no_steps_stays_a_metric(imported):
    done = imported(chart("epoch", ["a - _step", "a - loss"], [0.5, 7, 3], [1.5, 9, 2]))
    assert curves(done.project) == {"a": {"iteration": [7, 9], "loss": [3, 2], "epoch": [0.5, 1.5]}}


def test_an_axis_of_wall_time_gives_the_times(imported):
    done = imported(chart("Wall Time", ["a - loss"], [1706702400, 3], [1706702460, 2]))
    assert [time.timestamp() for time in done.project.metrics()["logged_at"]] == [
        1706702400,
        1706702460,
    ]
    assert "numbered from 0" in done.err


def test_a_table_gives_a_trial_for_each_row(imported):
    own = ["Name", "State", "Notes", "User", "Tags", "Created", "Runtime", "Sweep"]
    source = export(
        [*own, "lr", "loss_weight", "sizes", "name", "_step", "val/acc", "grad_norm"],
        [
            "a",
            "finished",
            "-",
            "",
            "x, y",
            "2024-01-31T12:00:00.000Z",
            90,
            "s1",
            0.000123456789,
            2,
            "[8,16]",
            "net",
            40,
            0.5,
            1.2345678,
        ],
        [
            "a",
            "crashed",
            "odd",
            "",
            "",
            "2024-02-01T12:00:00.000Z",
            5,
            "",
            0.1,
            1,
            "-",
            "007",
            "",
            "",
            "",
        ],
    )
    project = imported(source).project
    trials = project.trials()
    assert list(trials["status"]) == ["completed", "dead"]
    assert list(trials["duration_s"]) == [90, 5]
    assert trials["started_at"][0] == pd.Timestamp("2024-01-31T12:00Z")
    first, second = (skelly.Project("proj").trial(trial) for trial in trials["trial_id"])
    assert (first.name, list(first.tags)) == ("a", ["x", "y"])
    assert first.params == {
        "lr": 0.000123456789,
        "loss_weight": 2,
        "sizes": [8, 16],
        "name": "net",
        "wandb.sweep": "s1",
    }
    assert second.params == {"lr": 0.1, "loss_weight": 1, "name": "007", "wandb.notes": "odd"}
    assert curves(project) == {"a": {"iteration": [40], "val/acc": [0.5], "grad_norm": [1.2345678]}}


def test_a_cut_export_leaves_no_trial(imported):
    path = Path(chart("Step", ["a - loss", "b - loss"], [0, 0.5, 0.25], [1, 0.4, 0.75]))
    path.write_bytes(path.read_bytes()[:-12])
    done = imported(path)
    assert done.code == 1 and "wandb_export.csv: line 3" in done.err
    assert not list(Path("proj").glob("trials/*"))
