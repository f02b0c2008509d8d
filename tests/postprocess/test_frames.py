import math
import time
from pathlib import Path

import pandas as pd
import pytest

import skelly
from skelly.postprocess.parquet import save_project


def test_metrics_has_a_row_per_call_in_order(logged):
    first, second = logged("acc", [0.1, 0.9]), logged("loss", [3.0])
    frame = skelly.Project("proj").metrics()
    assert list(frame.columns) == ["trial_id", "iteration", "logged_at", "acc", "loss"]
    assert frame["trial_id"].tolist() == [first.id, first.id, second.id]
    assert frame.index.equals(pd.RangeIndex(3))
    assert frame.loc[frame["acc"].idxmax()]["iteration"] == 1
    assert abs(frame["logged_at"][0].timestamp() - time.time()) < 600
    frame.loc[0, "acc"] = 5.0


def test_names_and_trials_narrow_the_frame(logged):
    with skelly.trial("proj", name="a"):
        for step in range(600):
            skelly.metric(loss=float(step), **({"acc": step} if step % 250 == 0 else {}))
    logged("acc", [7], name="b")
    logged("other", [7])
    project = skelly.Project("proj")
    narrowed = project.metrics("acc")
    assert narrowed[["iteration", "acc"]].values.tolist() == [
        [0, 0],
        [250, 250],
        [500, 500],
        [0, 7],
    ]
    assert len(project.metrics(["acc", "loss"], trials=["a"])) == 600
    assert project.metrics("loss", trials="b").empty
    with pytest.raises(skelly.SkellyError, match="Did you mean 'loss'"):
        project.metrics("los")


def test_gaps_change_neither_integers_nor_booleans():
    with skelly.trial("proj"):
        skelly.metric(n=2**62 + 1, ok=True, wide=2**70, mixed=1)
        skelly.metric(mixed=0.5)
    frame = skelly.Project("proj").metrics()
    assert frame.dtypes[3:].astype(str).tolist() == ["Int64", "boolean", "object", "float64"]
    assert [frame[name][0] for name in ("n", "ok", "wide")] == [2**62 + 1, True, 2**70]


def test_trials_has_parameters_and_statistics(logged):
    logged("loss", [3.0, 1.0, math.nan, 2.0], params={"batch": 128, "lr": 1e-05}, name="a")
    logged("note", ["text"], params={"batch": 8, "lr": 0.001})
    logged("loss", [], params={"batch": 16})
    project = skelly.Project("proj")
    frame = project.trials()
    assert list(frame.columns) == [
        *["trial_id", "name", "status", "started_at", "duration_s", "batch", "lr"],
        *["loss.last", "loss.min", "loss.max", "loss.mean"],
    ]
    assert frame.iloc[0, 7:].tolist() == [2.0, 1.0, 3.0, 2.0]
    assert frame["batch"].sort_values().tolist() == [8, 16, 128]
    assert project.trials("batch < 100 and lr > 1e-4")["batch"].tolist() == [8]
    assert project.trials("loss.min < 2")["name"].tolist() == ["a"]
    assert list(project.trials("batch > 999").columns) == list(frame.columns)


def test_clashing_names_overwrite_nothing():
    params = {"lr": 1, "status": 2, "iteration": 3, "param.status": 4, "lr.max": 5}
    with skelly.trial("proj", params):
        skelly.metric({"lr": 6, "metric.lr": 7})
    row = skelly.df_from_proj("proj").iloc[0]
    assert row.drop(["trial_id", "logged_at"]).to_dict() == {
        "iteration": 0,
        "metric.metric.lr": 6,
        "metric.lr": 7,
        "lr": 1,
        "status": 2,
        "param.iteration": 3,
        "param.status": 4,
        "lr.max": 5,
    }
    trial = skelly.Project("proj").trials().iloc[0]
    assert trial[["status", "param.param.status", "param.status"]].tolist() == ["completed", 2, 4]
    assert trial[["lr.max", "param.lr.max"]].tolist() == [6, 5]


def test_columns_of_mixed_types_load_and_export(logged):
    logged("x", [1.5, True], params={"p": 1, "sizes": [1, 2], "odd": [1, "a"], "empty": {}})
    logged("x", ["text", 2**70], params={"p": "auto", "sizes": [3]})
    project = skelly.Project("proj")
    assert skelly.df_from_proj(project)["x"].tolist() == [1.5, True, "text", 2**70]
    saved = pd.read_parquet(save_project(project))
    assert saved["x"].tolist() == ["1.5", "True", "text", str(2**70)]
    assert saved["p"].tolist() == ["1", "1", "auto", "auto"]
    assert (list(saved["sizes"][0]), saved["odd"][0]) == ([1, 2], '[1,"a"]')


def test_an_empty_project_gives_empty_frames_and_stays_empty():
    Path("proj").mkdir()
    project = skelly.Project("proj")
    assert list(skelly.df_from_proj(project).columns) == ["trial_id", "iteration", "logged_at"]
    assert project.trials("lr > 1").empty
    with pytest.raises(skelly.SkellyError, match="no trials yet"):
        project.best("loss")
    assert list(Path("proj").iterdir()) == []
