"""`skelly export --long` holds every value exactly, and costs nothing for gaps."""

import csv
import json
import math
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

import skelly
from skelly.base.values import decode
from skelly.cli.main import main
from skelly.exporters import long_table, stretches
from skelly.postprocess.tables import long_form

VALUES = [
    *(0.1, 1.0, -0.0, 5e-324, 1.234, math.nan, -math.inf, 1, 2**53 + 1, -(2**70), True, False),
    *("", "1", "nan", "True", "n/a", " a ", "a\nb", "a\r\x1b", "=1+1", "'=1", "a;'=b", 'é,"\t'),
]
PARAMS = {"lr": 0.1, "value": 3, "text": "a", "layers": [1, 2]}


@pytest.fixture
def logged_values(monkeypatch):
    monkeypatch.setattr(long_table, "_VALUES_PER_BATCH", 7)
    monkeypatch.setattr(long_table, "_MIN_VALUES_PER_NAME", 1)
    with skelly.trial("proj", PARAMS):
        for at, value in enumerate(VALUES):
            skelly.metric(
                {"value": value, "lr": 0.5} if at % 2 else {"value": value}, iteration=at // 2
            )


def rows_of(project):
    """Return each trial's parameters and calls, spelt so that 1, 1.0 and True differ."""
    assert main(["export", project, "wide.jsonl"]) == 0
    rows = [json.loads(line) for line in Path("wide.jsonl").read_text().splitlines()]
    return [repr(sorted((row | {"trial_id": ""}).items())) for row in rows]


@pytest.mark.parametrize("name", ["long.csv", "long.tsv", "long.jsonl"])
def test_import_reads_every_value_back(logged_values, name):
    assert main(["export", "proj", name, "--long"]) == 0
    assert main(["import", name, "--project", "back"]) == 0
    assert len(rows_of("proj")) == len(VALUES)
    assert rows_of("back") == rows_of("proj")


@pytest.mark.parametrize("respell", [str.upper, lambda name: name.replace("_", " ").title()])
def test_import_knows_it_with_its_columns_moved_and_respelt(logged_values, respell):
    assert main(["export", "proj", "long.csv", "--long"]) == 0
    with open("long.csv", newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    header[: len(long_form.COLUMNS)] = map(respell, long_form.COLUMNS)
    with open("long.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row[::-1] for row in (header, *rows))
    assert main(["import", "long.csv", "--project", "back"]) == 0
    assert rows_of("back") == rows_of("proj")


def test_json_lines_holds_each_value_as_it_is(logged_values):
    assert main(["export", "proj", "long.jsonl", "--long", "--metric", "value"]) == 0
    rows = [decode(json.loads(line)) for line in Path("long.jsonl").read_text().splitlines()]
    assert [repr(row["value"]) for row in rows] == list(map(repr, VALUES))
    assert [(row["row"], row["iteration"]) for row in rows] == [(n, n // 2) for n in range(24)]
    assert list(rows[0]) == [*long_form.COLUMNS, "lr", "param.value", "param.text", "layers"]


def test_parquet_has_a_column_of_floats_and_loses_nothing(logged_values):
    assert main(["export", "proj", "long.parquet", "--long"]) == 0
    rows = pyarrow.parquet.read_table("long.parquet").to_pylist()
    kinds = {"float": float, "int": int, "bool": bool, "text": str}
    found = [
        kinds[row["type"]](row["value"] if row["text"] is None else row["text"])
        for row in rows
        if row["metric"] == "value"
    ]
    assert list(map(repr, found)) == list(map(repr, VALUES))
    frame = pd.read_parquet("long.parquet")
    assert frame["value"].dtype == "float64" and frame["logged_at"].dt.tz is not None
    assert frame["layers"][0].tolist() == [1, 2]


def test_no_cell_of_a_csv_is_a_formula(logged_values):
    assert main(["export", "proj", "long.csv", "--long"]) == 0
    with open("long.csv", newline="", encoding="utf-8") as file:
        texts = [row["value"] for row in csv.DictReader(file) if row["type"] in ("text", "json")]
    assert len(texts) == 12 and not any(text.startswith("=") for text in texts)


def test_an_edited_value_is_refused(logged_values, capsys):
    assert main(["export", "proj", "long.csv", "--long"]) == 0
    Path("long.csv").write_text(Path("long.csv").read_text().replace(",0.1,float", ",oops,float"))
    assert main(["import", "long.csv", "--project", "back"]) == 1
    assert "oops" in "".join(capsys.readouterr())


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_trials_without_rows_give_an_empty_table(name):
    with skelly.trial("proj", PARAMS):
        pass
    assert main(["export", "proj", name, "--long"]) == 0


@pytest.mark.parametrize("flags", [["--trials"], ["--format", "tensorboard"]])
def test_flags_that_ask_for_another_table_are_refused(logged_values, flags):
    assert main(["export", "proj", "out.csv", "--long", *flags]) == 2
    assert not Path("out.csv").exists()


def log_sparsely(names, rounds):
    with skelly.trial("proj"):
        for at in range(names * rounds):
            skelly.metric({f"m{at % names}": 0.5}, iteration=at)


@pytest.mark.parametrize("words", [["a.csv", "--long"], ["a.jsonl"]])
def test_a_dense_trial_does_not_make_a_sparse_one_cost_names_times_rows(words, monkeypatch):
    log_sparsely(200, 10)
    with skelly.trial("proj"):
        skelly.metric({f"d{n}": 0.5 for n in range(2000)})
    asked, between = [], stretches.values_between
    monkeypatch.setattr(stretches, "values_between", lambda *a: asked.append(a) or between(*a))
    assert main(["export", "proj", *words]) == 0
    assert len(asked) == 202 + 2002


@pytest.mark.parametrize(
    ("words", "warns"),
    [
        (["a.csv"], True),
        (["a.parquet"], True),
        (["a.jsonl"], False),
        (["a.csv", "--long"], False),
        (["a.csv", "--metric", "m1", "--metric", "m2"], False),
    ],
)
def test_a_huge_table_of_gaps_says_so_first(words, warns, monkeypatch, capsys, fresh_warnings):
    monkeypatch.setattr(long_form, "_HUGE_CELLS", 200)
    log_sparsely(20, 5)
    said, between = [], stretches.values_between

    def reading(*arguments):
        said.append(capsys.readouterr().err)
        return between(*arguments)

    monkeypatch.setattr(stretches, "values_between", reading)
    assert main(["export", "proj", *words]) == 0
    assert ("--long" in said[0]) == warns


def test_so_does_a_frame(monkeypatch, capsys, fresh_warnings):
    monkeypatch.setattr(long_form, "_HUGE_CELLS", 200)
    log_sparsely(20, 5)
    skelly.Project("proj").metrics(["m1", "m2"])
    assert "--long" not in capsys.readouterr().err
    assert skelly.Project("proj").metrics().shape == (100, 23)
    assert "--long" in capsys.readouterr().err
