import math
import resource
from pathlib import Path

import pytest

START = 1_700_000_000_000
RUN = "1234567890123456789012345678e123"
EXPERIMENT = Path("mlruns/7")


def meta(run=RUN, name="first", status=3, stage="active"):
    return (
        f"artifact_uri: file:///C:/elsewhere/{run}/artifacts\nend_time: {START + 9000}\n"
        f"experiment_id: 7\nlifecycle_stage: {stage}\nrun_id: {run}\nrun_name: {name}\n"
        f"start_time: {START}\nstatus: {status}\ntags: []\n"
    )


def lines(*points):
    return "".join(f"{START + after_ms} {value} {step}\n" for after_ms, value, step in points)


@pytest.fixture
def run(write):
    about = "artifact_location: /elsewhere\nexperiment_id: '7'\nname: 2024\n"
    write(EXPERIMENT, {"meta.yaml": about, "tags/note": "x", "datasets/d/meta.yaml": "name: d\n"})
    return write(EXPERIMENT / RUN, {"meta.yaml": meta(), "metrics/loss": lines((0, 0.5, 0))})


@pytest.mark.parametrize("source", [".", "mlruns", EXPERIMENT, EXPERIMENT / RUN])
def test_any_level_can_be_the_source(source, run, write, imported, trials_of, rows_of, contents):
    files = {
        "params/optimizer/lr": "0.001",
        "params/data": "007",
        "tags/team": "blue",
        "metrics/val/top 1": lines((2, "nan", 0), (5, "-inf", 1)),
        "metrics/.DS_Store": "\0\0",
        "artifacts/log.csv": "epoch,loss\n0,1.5\n",
    }
    write(run, files)
    before = contents("mlruns")
    [(name, trial)] = trials_of(imported(source)).items()
    assert (name, trial.status, trial.tags) == ("first", "completed", ["2024", "team=blue"])
    assert trial.params == {"optimizer/lr": 0.001, "data": "007"}
    assert trial.provenance["imported"]["id"] == RUN
    first, second = rows_of(trial)
    assert first[2]["loss"] == 0.5 and math.isnan(first[2]["val/top 1"])
    assert second == (1, (START + 5) / 1000, {"val/top 1": -math.inf})
    assert contents("mlruns") == before


def test_values_logged_together_at_one_step_stay_together(run, write, imported, trials_of, rows_of):
    folds = {"loss": (3, 1, 2), "acc": (7, 9, 8)}
    write(run, {f"metrics/{key}": lines(*((0, v, 0) for v in vs)) for key, vs in folds.items()})
    assert [row[2] for row in rows_of(trials_of(imported("mlruns"))["first"])] == [
        {"loss": 3, "acc": 7},
        {"loss": 1, "acc": 9},
        {"loss": 2, "acc": 8},
    ]


def test_lines_of_every_release_and_system(run, write, imported, trials_of, rows_of):
    text = f"\ufeff{START // 1000} 1\r\n\r\n{START} 2 5 my data abc123\r{START} 3 6"
    write(run, {"metrics/loss": text})
    rows = rows_of(trials_of(imported("mlruns"))["first"])
    assert [(step, values["loss"]) for step, _, values in rows] == [(0, 1), (5, 2), (6, 3)]
    assert {time for _, time, _ in rows} == {START / 1000}


def test_statuses_parents_and_what_was_deleted(run, write, imported, trials_of):
    for name, status in {"a": 1, "b": 4, "c": 5}.items():
        files = {"meta.yaml": meta(name * 32, name, status), "params/seed": "1"}
        write(EXPERIMENT / (name * 32), {**files, "tags/mlflow.parentRunId": RUN})
    write(EXPERIMENT / ("d" * 32), {"meta.yaml": meta("d" * 32, "regretted", stage="deleted")})
    write("mlruns/.trash/8", {"meta.yaml": "name: scrapped\n"})
    done = imported("mlruns")
    trials = trials_of(done)
    statuses = {name: trial.status for name, trial in trials.items()}
    assert statuses == {"first": "completed", "a": "dead", "b": "failed", "c": "interrupted"}
    assert "parent=first" in trials["a"].tags
    assert "regretted" in done.out and "scrapped" in done.out


@pytest.mark.parametrize("cut", [5, 14, 17, 20])
def test_a_torn_line_is_left_until_it_is_whole(cut, run, write, imported, trials_of, rows_of):
    first, second = lines((0, 0.5, 14)), lines((1, 0.25, 15))
    write(run, {"metrics/loss": first + second[:cut]})
    done = imported("mlruns")
    assert len(rows_of(trials_of(done)["first"])) == 1
    assert "unfinished lines" in done.out
    write(run, {"metrics/loss": first + second})
    rows = rows_of(trials_of(imported("mlruns"))["first"])
    assert [(step, values["loss"]) for step, _, values in rows] == [(14, 0.5), (15, 0.25)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("meta.yaml", ""),
        ("meta.yaml", "a: [b"),
        ("meta.yaml", meta()[:150]),
        ("metrics/loss", lines((0, 1, 0)) + "<<<<<<< HEAD\n"),
        ("metrics/loss", "\0" * 2_000_000),
    ],
    ids=["empty", "not YAML", "cut short", "conflict", "zeros"],
)
def test_a_damaged_run_is_named_and_the_others_come_in(name, text, run, write, imported):
    write(EXPERIMENT / ("0" * 32), {"meta.yaml": meta("0" * 32, "bad"), name: text})
    done = imported("mlruns")
    assert done.code == 1
    assert f"{'0' * 32}/{name}" in done.out + done.err
    assert done.project.trials()["name"].tolist() == ["first"]


def test_more_metrics_than_files_may_be_open(run, write, imported, trials_of, rows_of):
    history = lines(*((step, step / 2, step) for step in range(150)))
    write(run, {f"metrics/layer{number}": history for number in range(500)})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        done = imported("mlruns")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    rows = rows_of(trials_of(done)["first"])
    assert [len(values) for _, _, values in rows] == [501] + [500] * 149
    assert all(values["layer7"] == step / 2 for step, _, values in rows)
