import math
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import skelly
from skelly.index.queries import Reader
from skelly.postprocess.tables.parquet import save_project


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
        *["loss.last", "loss.min", "loss.max", "loss.mean", "code", "tags"],
    ]
    assert frame.iloc[0, 7:11].tolist() == [2.0, 1.0, 3.0, 2.0]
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


def test_a_sparse_metric_reads_no_block_but_its_own(monkeypatch):
    with skelly.trial("proj"):
        for step in range(3000):
            skelly.metric(iteration=2 * step, loss=1.0, **({"acc": 0.5} if step % 999 == 1 else {}))
    project = skelly.Project("proj")
    whole = project.metrics().dropna().drop(columns="loss").reset_index(drop=True)
    read, blocks = set(), Reader.blocks
    monkeypatch.setattr(Reader, "blocks", lambda *given: read.add(given[1]) or blocks(*given))
    pd.testing.assert_frame_equal(project.metrics("acc"), whole)
    assert (whole["iteration"].tolist(), len(read)) == ([2, 2000, 3998, 5996], 1)


def test_names_keep_each_row_that_has_any_of_them():
    with skelly.trial("proj"):
        for values in [{"b": "x"}, {"c": 0}, {"a": 1, "b": "y"}, {"c": 0}, {"a": 2}]:
            skelly.metric(values)
    project = skelly.Project("proj")
    expected = project.metrics().drop(index=[1, 3], columns="c").reset_index(drop=True)
    pd.testing.assert_frame_equal(project.metrics(["b", "a"]), expected)


def test_a_frame_that_cannot_fit_is_refused_with_the_way_out(logged, monkeypatch):
    logged("loss", [1.0] * 10)
    monkeypatch.setattr("skelly.postprocess.tables.frames._SURELY_FITS_BYTES", 0)
    project = skelly.Project("proj")
    assert len(project.metrics()) == 10
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=99, total=99))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
    with pytest.raises(skelly.SkellyError, match=r"10 rows and 4 columns.*names=") as caught:
        project.metrics()
    assert caught.value.kind == "too_large"


def test_the_saved_frame_keeps_its_types_across_row_groups(logged, monkeypatch):
    monkeypatch.setattr("skelly.postprocess.tables.parquet._ROWS_PER_GROUP", 2)
    logged("x", [1, 2, 3])
    logged("ok", [True, False], params={"sizes": [1, 2], "arch": "a"})
    project = skelly.Project("proj")
    saved, frame = pd.read_parquet(save_project(project)), skelly.df_from_proj(project)
    assert [s if s is None else list(s) for s in saved.pop("sizes")] == frame["sizes"].tolist()
    pd.testing.assert_frame_equal(saved, frame.drop(columns="sizes"))


def test_small_blocks_read_like_large_ones(monkeypatch):
    monkeypatch.setattr("skelly.index.series._FULL_BLOCK", 1)
    monkeypatch.setattr("skelly.index.arrays._LARGE_BLOCK_BYTES", 24)
    values = [0.5, None, 1.5, 2.5, 3.5, 4, None, 5, 6.5]
    with skelly.trial("proj"):
        project = skelly.Project("proj")
        for value in values:
            skelly.metric(x=value, other=0)
            project.trials()
    expected = [[step, value] for step, value in enumerate(values) if value is not None]
    assert project.metrics("x")[["iteration", "x"]].values.tolist() == expected
