import io
import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

import skelly
from skelly.cli.main import main

BEFORE_TAGS = ["trial_id", "name", "status", "started_at", "duration_s", "lr"]
BEFORE_TAGS += ["loss.last", "loss.min", "loss.max", "loss.mean"]


@pytest.fixture
def project(logged):
    logged("loss", [1], params={"lr": 1}, tags=["paper", "a,b"])
    logged("loss", [2], params={"lr": 2})
    return skelly.Project("proj")


def test_tags_come_last_and_follow_an_edit(project):
    assert list(project.trials()) == [*BEFORE_TAGS, "code", "tags"]
    assert project.trials()["tags"].tolist() == [["paper", "a,b"], []]
    assert main(["tag", "last", "--add", "late"]) == 0
    assert project.trials("lr == 2")["tags"].tolist() == [["late"]]
    assert list(project.trials("lr == 3")) == [*BEFORE_TAGS, "code", "tags"]


def test_the_frame_can_still_be_counted_grouped_and_saved(project):
    frame = project.trials()
    assert frame.nunique()["tags"] == len(frame.drop_duplicates()) == 2
    assert frame.explode("tags").groupby("tags")["lr"].max().to_dict() == {"a,b": 1, "paper": 1}
    saved = pd.read_parquet(io.BytesIO(frame.to_parquet()))
    assert list(map(list, saved["tags"])) == [["paper", "a,b"], []]


READERS = {
    "csv": lambda path: map(json.loads, pd.read_csv(path)["tags"]),
    "tsv": lambda path: map(json.loads, pd.read_csv(path, sep="\t")["tags"]),
    "jsonl": lambda path: (json.loads(row)["tags"] for row in Path(path).read_text().splitlines()),
    "parquet": lambda path: map(list, pd.read_parquet(path)["tags"]),
}


@pytest.mark.parametrize("kind", READERS)
def test_every_format_has_them(project, kind):
    assert main(["export", "--trials", f"out.{kind}"]) == 0
    assert list(READERS[kind](f"out.{kind}")) == [["paper", "a,b"], []]


def test_parquet_has_one_type_for_tags_even_without_any(project):
    assert main(["export", "--trials", "--where", "lr == 2", "out.parquet"]) == 0
    kind = pyarrow.parquet.read_schema("out.parquet").field("tags").type
    assert kind == pyarrow.list_(pyarrow.string())


def test_a_parameter_named_tags_keeps_its_column(logged):
    logged("loss", [1], params={"tags": "BIO"}, tags=["paper"])
    project = skelly.Project("proj")
    frame = project.trials("tags == 'BIO' and 'paper' in trial.tags")
    assert frame[["tags", "trial.tags"]].values.tolist() == [["BIO", ["paper"]]]
    assert main(["export", "--trials", "out.parquet"]) == 0
    assert pd.read_parquet("out.parquet")["tags"].tolist() == ["BIO"]
