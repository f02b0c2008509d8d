import csv
import json
import math
import os
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

import skelly
from skelly.base.values import decode
from skelly.exporters import stretches
from skelly.exporters import tables as export_tables

WIDE = 2**70 + 1
ROWS = [
    {"loss": 0.1 + 0.2, "count": 2**60 + 1, "mixed": 1, "ok": True, "lr": 5e-324},
    {"loss": math.nan, "wide": WIDE, "mixed": "one", "note": 'a,"b"\nc 损失'},
    {"count": 3, "either": 1, "ok": False},
    {"loss": -math.inf, "either": -1.5},
]


@pytest.fixture(params=[3, 1000], ids=["split", "whole"])
def awkward(request, monkeypatch):
    monkeypatch.setattr(export_tables, "_CELLS_PER_BATCH", 0)
    monkeypatch.setattr(export_tables, "_MIN_ROWS_PER_BATCH", request.param)
    with skelly.trial("proj", params={"lr": 0.1, "layers": [64, 32], "iteration": "007"}):
        for row in ROWS:
            skelly.metric(row)
    with skelly.trial("proj", params={"lr": 0.3}):
        pass
    with skelly.trial("proj", params={"lr": 1, "layers": [], "odd": [1, "a"]}, name="late"):
        skelly.metric(loss=2.0, extra=7, iteration=9)
    return skelly.Project("proj")


def read_csv(path, **options):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_json_lines_hold_exactly_what_was_logged(command, awkward):
    assert command("export", "proj", "out.JSONL").out == "Wrote 5 rows of 3 trials to out.JSONL.\n"
    lines = Path("out.JSONL").read_bytes().splitlines()
    rows = [decode(json.loads(line, parse_constant=pytest.fail)) for line in lines]
    frame = skelly.df_from_proj(awkward)
    assert [pd.Timestamp(row.pop("logged_at")) for row in rows] == list(frame["logged_at"])
    assert [row.pop("trial_id") for row in rows] == list(frame["trial_id"])
    params = {"lr": 0.1, "layers": [64, 32], "param.iteration": "007"}
    for at, (row, logged) in enumerate(zip(rows[:4], ROWS, strict=True)):
        renamed = {"metric.lr" if name == "lr" else name: v for name, v in logged.items()}
        expected = {"iteration": at} | renamed | params
        assert repr(sorted(row.items())) == repr(sorted(expected.items()))


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("OUT.Tsv", "\t")])
def test_csv_has_the_frames_columns_and_every_digit(command, awkward, name, delimiter):
    assert command("export", name).code == 0
    rows = read_csv(name, delimiter=delimiter)
    assert list(rows[0]) == list(skelly.df_from_proj(awkward))
    assert [row["loss"] for row in rows] == ["0.30000000000000004", "nan", "", "-inf", "2.0"]
    assert [row["count"] for row in rows] == [str(2**60 + 1), "", "3", "", ""]
    assert (rows[1]["wide"], rows[1]["note"]) == (str(WIDE), ROWS[1]["note"])
    assert (rows[0]["layers"], rows[3]["either"]) == ("[64, 32]", "-1.5")


def test_parquet_is_the_saved_frame_but_keeps_nan_apart_from_a_gap(command, awkward):
    from skelly.postprocess.tables.parquet import save_project

    assert command("export", "out.parquet").code == 0
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), pd.read_parquet(save_project(awkward)), check_exact=True
    )
    table = pyarrow.parquet.read_table("out.parquet").to_pydict()
    assert repr(table["loss"]) == "[0.30000000000000004, nan, None, -inf, 2.0]"
    assert (table["count"][0], table["wide"][1]) == (2**60 + 1, str(WIDE))


def test_the_trials_table(command, record):
    record([0.5, 0.7], {"lr": 0.1}, name="a")
    record([0.9], {"lr": 0.3})
    assert command("export", "t.parquet", "--trials").out == "Wrote 2 trials to t.parquet.\n"
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), skelly.Project().trials())
    command("export", "t.csv", "--trials", "--metric", "val_acc", "--where", "lr < 0.2")
    (row,) = read_csv("t.csv")
    assert (row["name"], row["val_acc.max"], "seen.max" in row) == ("a", "0.7", False)


def test_choosing_trials_and_metrics(command, awkward):
    flags = ["--metric", "count", "--metric", "wide", "--where", "lr < 1"]
    rows = list(csv.DictReader(command("export", "-", "--format", "CSV", *flags).lines))
    assert [row["iteration"] for row in rows] == ["0", "1", "2"]
    assert "loss" not in rows[0]


@pytest.mark.parametrize("flags", [[], ["--trials"]])
@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_no_matching_trial_leaves_the_columns(command, record, name, read, flags):
    record([0.5], {"lr": 0.1})
    assert command("export", name, "--where", "lr > 1", *flags).code == 0
    assert read(name).empty
    assert "trial_id" in read(name)


def test_no_text_is_a_formula(command):
    texts = ["=1+1", " @x", "-1.5", "+a", "a;=b", "a\n=b", "\t=b", "\r=b"]
    with skelly.trial("proj", params={"=p": "=q"}):
        for text in texts:
            skelly.metric({"@text": text, "number": -1.5})
    command("export", "out.csv")
    rows = read_csv("out.csv")
    assert [row["'@text"] for row in rows] == [
        *("'=1+1", "' @x", "'-1.5", "'+a", "a;'=b", "a\n'=b", "\t'=b", "\\r=b")
    ]
    assert (rows[0]["'=p"], rows[0]["number"]) == ("'=q", "-1.5")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["proj"], "Name the FILE"),
        (["out.xlsx"], ".csv, .tsv, .jsonl or .parquet"),
        (["-"], "Add --format"),
        (["out.csv", "--metric", "valacc"], "Did you mean 'val_acc'"),
        (["out.csv", "--where", "nope > 1"], "nope"),
        (["missing/out.csv"], "there is no folder"),
        (["folder.csv"], "is a folder"),
        (["x" * 300 + ".csv"], "Cannot write"),
        (["proj/skelly.db", "--format", "csv"], "own files"),
        (["proj/project.parquet"], "own files"),
        (["proj/trials/new.csv"], "own files"),
        (["link.jsonl"], "own files"),
        (["proj", "proj", "--format", "tensorboard"], "own files"),
        (["out.csv", "--format", "tensorboard"], "is a file"),
        (["tb", "--format", "tensorboard", "--trials"], "whole trials"),
    ],
)
def test_a_refusal_changes_nothing(command, record, arguments, message):
    trial = record([0.5])
    Path("out.csv").write_text("earlier")
    Path("folder.csv").mkdir()
    Path("link.jsonl").symlink_to(trial.dir / "metrics.jsonl")
    command("index")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = files()
    result = command("export", *arguments)
    assert result.code in (1, 2)
    assert message in result.err
    assert files() == before


def test_a_trial_deleted_meanwhile_leaves_the_earlier_file(command, record, monkeypatch):
    trial = record([0.5])
    Path("out.csv").write_text("earlier")
    cut = stretches._cut

    def delete_then_cut(*arguments):
        os.rename(trial.dir, "proj/.gone")
        skelly.Project().trials()
        return cut(*arguments)

    monkeypatch.setattr(stretches, "_cut", delete_then_cut)
    assert "Export again" in command("export", "out.csv").err
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["out.csv", "proj"]


def test_tensorboard_reads_the_events(command, record):
    loader = pytest.importorskip("tensorboard.backend.event_processing.event_multiplexer")
    record([0.5, 0.75], {"lr": 0.1})
    record([0.25], {"lr": 0.3})
    result = command("export", "tb", "--format", "tensorboard", "--where", "lr < 0.2")
    assert result.out == "Wrote 1 trial to tb.\n"
    runs = loader.EventMultiplexer().AddRunsFromDirectory("tb").Reload()
    (run,) = runs.Runs()
    assert [event.value for event in runs.Scalars(run, "val_acc")] == [0.5, 0.75]
