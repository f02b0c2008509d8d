import json
import math
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skelly
from skelly.base.values import RESERVED_NAMES


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_non_finite_values_come_back_as_themselves(logged, sql):
    values = [1.5, float("nan"), float("inf"), float("-inf"), "NaN"]
    trial = logged("x", values)
    lines = (trial.dir / "metrics.jsonl").read_text().splitlines()
    assert len([json.loads(line, parse_constant=refuse) for line in lines]) == 5
    assert repr(skelly.Project("proj").metrics()["x"].tolist()) == repr(values)
    stored = [value for (value,) in sql("SELECT value FROM metrics ORDER BY row")]
    assert stored == [1.5, None, math.inf, -math.inf, "NaN"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.float32(0.5), 0.5),
        (np.longdouble(0.25), 0.25),
        (np.int64(2**62 + 1), 2**62 + 1),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.array(3.0), 3.0),
        (np.array([[7]]), 7),
    ],
)
def test_scalars_of_other_libraries_are_unwrapped(logged, given, expected):
    logged("x", [given, given])
    assert repr(skelly.Project("proj").metrics()["x"].tolist()) == repr([expected] * 2)


def test_a_tensor_is_logged_if_it_holds_one_value():
    import torch

    with skelly.trial():
        skelly.metric(
            iteration=torch.tensor(3),
            grad=torch.ones(1, requires_grad=True) * 2,
            half=torch.tensor(0.5, dtype=torch.bfloat16),
            flag=torch.tensor([True]),
        )
        for bad in (torch.zeros(0), torch.zeros(1, device="meta")):
            with pytest.raises(skelly.SkellyError, match="'score'"):
                skelly.metric(score=bad)
    (row,) = skelly.Project("proj").metrics().drop(columns=["trial_id", "logged_at"]).values
    assert repr(row.tolist()) == "[3, 2.0, 0.5, True]"


@pytest.mark.parametrize(
    "bad",
    [
        np.zeros(2),
        np.datetime64("2020-01-01T00:00:00.000000000"),
        [1.0],
        1j,
        b"x",
        "caf\udce9",
        pytest.param(2**2000, id="huge integer"),
        pytest.param("x" * 2**24, id="huge text"),
    ],
)
def test_other_values_raise_by_name_and_leave_the_trial_usable(bad):
    with skelly.trial("proj"):
        skelly.metric(score=1.0, fine=1)
        with pytest.raises(skelly.SkellyError, match="'score'"):
            skelly.metric(score=bad, fine=2)
        skelly.metric(score=3.0, fine=3)
    frame = skelly.Project("proj").metrics()
    assert frame[["iteration", "fine"]].values.tolist() == [[0, 1], [1, 3]]


def test_nested_dicts_flatten_and_none_is_not_logged():
    with skelly.trial("proj"):
        skelly.metric({"val": {"acc": 0.5, "by_class": {3: 0.25}}}, skipped=None, loss=1.0)
    row = skelly.Project("proj").best("loss").row
    assert row == {"val.acc": 0.5, "val.by_class.3": 0.25, "loss": 1.0}


def test_ordinary_names_are_kept_exactly(sql):
    names = ["mAP@0.5", "train/loss", "a//b", "top 1", "损失", "loss", "Loss", "null", "values"]
    names += ["'; DROP TABLE trials; --", "a\nb", "self"]
    with skelly.trial("proj") as trial:
        skelly.metric(**{name: float(i) for i, name in enumerate(names[:-1])})
        trial.metric(self=11.0)
    project = skelly.Project("proj")
    assert list(project.metrics().columns[3:]) == names
    assert dict(sql("SELECT name, value FROM metrics")) == {n: i for i, n in enumerate(names)}
    for i, name in enumerate(names[:-2]):
        assert project.best(name, "max", where=f"`{name}.max` == {i}").value == i


@pytest.mark.parametrize(
    ("values", "named", "message"),
    [
        ({"trial_id": 1}, {}, "reserved"),
        ({"iteration": 1}, {}, r"metric\(iteration="),
        (None, {"logged_at": 1}, "reserved"),
        ({"": 1}, {}, "non-empty"),
        ({3: 1}, {}, "not 3"),
        ({"x" * 1001: 1}, {}, "limit is 1,000"),
        ({"a": 1}, {"a": 2}, "given twice"),
        ({"a.b": 1, "a": {"b": 2}}, {}, "given twice"),
        ("loss", {}, "takes a dict or keywords"),
        (None, {"iteration": 1.5}, "whole number"),
        (None, {"iteration": True}, "whole number"),
        (None, {"iteration": 2**63}, "64 bits"),
    ],
)
def test_bad_calls_are_explained(values, named, message):
    with skelly.trial("proj") as trial, pytest.raises(skelly.SkellyError, match=message):
        skelly.metric(values, **named)
    assert (trial.dir / "metrics.jsonl").read_bytes() == b""


def test_a_dict_that_contains_itself_is_refused():
    values = {}
    values["again"] = values
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError, match="32 levels"):
        skelly.metric(values)


def test_iterations_count_on_from_the_last_and_may_go_back():
    with skelly.trial("proj"):
        for iteration in (None, None, np.int64(10), None, 3.0, np.array([3]), None):
            skelly.metric(iteration=iteration, x=1)
    assert skelly.Project("proj").metrics()["iteration"].tolist() == [0, 1, 10, 11, 3, 3, 4]


def test_late_scores_and_repeated_steps_are_all_kept(cli, sql):
    with skelly.trial("proj"):
        for name in ("loss", "acc"):
            for step in range(5):
                skelly.metric({name: step / 10}, iteration=step)
        for fold in range(5):
            skelly.metric(iteration=0, fold=fold)
    skelly.Project("proj").index.refresh()
    counts = sql("SELECT name, count(*) FROM metrics GROUP BY name")
    assert counts == [("acc", 5), ("fold", 5), ("loss", 5)]
    assert skelly.Project("proj").metrics("fold")["fold"].tolist() == [0, 1, 2, 3, 4]


names = st.text(min_size=1, max_size=5).filter(lambda name: name not in RESERVED_NAMES)
values = st.floats() | st.integers(-(2**70), 2**70) | st.booleans() | st.text(max_size=5)
rows = st.lists(st.dictionaries(st.sampled_from("abc") | names, values, max_size=4), max_size=12)


@settings(max_examples=60)
@given(rows)
def test_whatever_is_accepted_comes_back_equal(rows):
    with tempfile.TemporaryDirectory() as folder:
        with skelly.trial(folder) as trial:
            for row in rows:
                skelly.metric(row)
        project = skelly.Project(folder)
        frame = project.metrics()
        assert len(frame) == len(rows)
        for name in {name for row in rows for name in row}:
            stored = project.index.read(
                lambda reader, name=name: [v for s in reader.stretches(trial.id, name) for v in s]
            )
            assert repr(stored) == repr([row[name] for row in rows if name in row])
            for row, cell in zip(rows, frame[name].tolist(), strict=True):
                expected = row.get(name, math.nan)
                assert pd.isna(cell) if expected != expected else cell == expected


@pytest.mark.gpu
def test_a_gpu_tensor_is_logged_without_waiting_for_the_device():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    value = torch.zeros((), device="cuda")
    with skelly.trial("proj"):
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(100):
                skelly.metric(x=value.add_(1))
                skelly.metric(x=0.0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    expected = [value for step in range(1, 101) for value in (step, 0)]
    assert skelly.Project("proj").metrics()["x"].tolist() == expected
