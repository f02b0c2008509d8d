"""The folders of Sacred's FileStorageObserver."""

import base64
import json
import math
import subprocess
import sys
import zlib
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skelly.folder.trial_dir import TrialDir
from skelly.importers.tools.sacred.pickled import plain, without_objects

START = 1706702400.0


def at(seconds):
    return datetime.fromtimestamp(START + seconds, timezone.utc).replace(tzinfo=None).isoformat()


def series(steps, values):
    return {"steps": steps, "timestamps": [at(step) for step in steps], "values": values}


def sacred(folder, config=None, metrics=None, info=None, **record):
    record = {
        "experiment": {"name": "mnist"},
        "command": "main",
        "status": "COMPLETED",
        "start_time": at(0),
        "stop_time": at(60),
    } | record
    metrics = {"loss": series([1, 2], [0.5, 0.25])} if metrics is None else metrics
    files = {"run": record, "config": config or {"seed": 7}, "metrics": metrics, "info": info}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content is not None:
            Path(folder, f"{name}.json").write_text(json.dumps(content, indent=2))
    Path(folder, "cout.txt").write_text("Epoch 1\n")
    return Path(folder)


@pytest.mark.parametrize("source", ["runs", "runs/1", "runs/1/metrics.json", "runs/1/run.json"])
def test_a_run_has_its_metrics_at_their_steps_and_times(imported, trials_of, rows_of, source):
    metrics = {
        "acc": series([20], [0.75]),
        "loss": series([10, 20, 30], ["0.5000", math.inf, 0.25]),
    }
    git = {"url": "git@host:a/b", "commit": "c" * 40, "dirty": False}
    sacred(
        "runs/1",
        {"lr": 0.1, "seed": 7, "net": {"sizes": {"py/tuple": [8, 4]}}},
        metrics,
        experiment={"name": "mnist", "repositories": [git, git]},
        meta={"comment": "First try", "tags": ["base"], "named_configs": ["small"]},
        result={"py/object": "numpy.float64", "dtype": "float64", "value": 0.75},
    )
    Path("runs/_sources").mkdir()
    Path("runs/_sources/history_1f.csv").write_text("step,loss\n1,2\n")
    done = imported(source)
    ((name, trial),) = trials_of(done).items()
    assert (name, trial.status, done.err) == ("mnist/1", "completed", "")
    assert trial.params == {"lr": 0.1, "seed": 7, "net.sizes": [8, 4]}
    assert set(trial.tags) == {"mnist", "base", "config=small"}
    assert rows_of(trial) == [
        (10, START + 10, {"loss": 0.5}),
        (20, START + 20, {"acc": 0.75, "loss": math.inf}),
        (30, START + 30, {"loss": 0.25}),
        (30, START + 60, {"result": 0.75}),
    ]
    assert TrialDir(trial.dir).read().provenance["git"]["commit"] == "c" * 40
    assert TrialDir(trial.dir).log().read_text() == "Epoch 1\n"
    assert len(trial.notes) == 1 and "First try" in str(trial.notes)


def test_statuses(imported, trials_of):
    now = datetime.now(timezone.utc).replace(tzinfo=None, year=datetime.now().year + 1, day=1)
    sacred("runs/1", status="FAILED", fail_trace=["Traceback\n", "ValueError: no\n"])
    sacred("runs/2", status="INTERRUPTED")
    sacred("runs/3", status="TIMEOUT")
    sacred("runs/4", status="RUNNING", stop_time=None, heartbeat=at(10))
    sacred("runs/5", status="RUNNING", stop_time=None, heartbeat=now.isoformat())
    sacred("runs/6", status="QUEUED", start_time=None)
    done = imported("runs")
    trials = trials_of(done)
    statuses = ["failed", "interrupted", "interrupted", "dead", "running"]
    assert [trial.status for trial in trials.values()] == statuses
    errors = [TrialDir(trial.dir).read().latest.error for trial in trials.values()]
    assert "ValueError: no" in errors[0] and errors[1] is None and "TIMEOUT" in errors[2]
    assert "queued" in done.out


def test_series_in_info_come_in_unless_the_metrics_have_them(imported, trials_of, rows_of):
    number = {"py/object": "numpy.float64", "dtype": "float64", "value": 3.5}
    info = {
        "return_mean": [number, 4.5],
        "return_mean_T": [100, 200],
        "grad_norm": [{"py/reduce": [{"py/function": "os.system"}, {"py/tuple": [["x"]]}]}, 2],
        "grad_norm_T": [100, 200],
        "loss": [0.5],
        "loss_T": [1],
        "sizes": [64, 64],
        "test_acc": 0.75,
    }
    sacred("runs/1", metrics={"loss": series([1], [0.5])}, info=info)
    (trial,) = trials_of(imported("runs")).values()
    assert [(step, values) for step, _, values in rows_of(trial)] == [
        (1, {"loss": 0.5}),
        (100, {"return_mean": 3.5}),
        (200, {"return_mean": 4.5, "grad_norm": 2}),
        (200, {"test_acc": 0.75}),
    ]


def test_a_table_that_the_script_wrote_in_its_folder_joins_the_run(imported, trials_of, rows_of):
    (sacred("runs/1", metrics={}) / "log.csv").write_text("epoch,loss\n0,0.5\n")
    (trial,) = trials_of(imported("runs")).values()
    assert (trial.params, rows_of(trial)[0][2]) == ({"seed": 7}, {"loss": 0.5})


def test_another_scripts_run_file_is_not_taken_for_sacreds(imported, write):
    files = {"run.json": '{"status": "DONE"}', "config.json": '{"lr": 1}'}
    done = imported(write("mine", files | {"log.csv": "epoch,loss\n0,0.5\n"}))
    assert done.project.trials()[["status", "lr"]].values.tolist() == [["completed", 1]]


def test_runs_are_known_again_and_equal_numbers_do_not_collide(imported, rows_of):
    sacred("a/1", status="RUNNING", stop_time=None)
    sacred("b/1", start_time=at(0.5))
    first, _ = imported("a", "b").project.trials()["trial_id"]
    Path("a").rename("moved")
    sacred("moved/1", metrics={"loss": series([1, 2, 3], [0.5, 0.25, 0.125])})
    project = imported("moved", "b").project
    assert list(project.trials()["status"]) == ["completed", "completed"]
    assert [step for step, _, _ in rows_of(project.trial(first))] == [1, 2, 3]


@pytest.mark.parametrize("name", ["metrics.json", "run.json", "config.json"])
def test_a_file_that_a_kill_cut_short_is_named_and_the_rest_come_in(imported, name):
    sacred("runs/2")
    path = sacred("runs/1") / name
    path.write_text(path.read_text()[:-5])
    done = imported("runs")
    assert (done.code, list(done.project.trials()["name"])) == (1, ["mnist/2"])
    assert f"1/{name}" in done.err


PACKED = base64.b64encode(zlib.compress(np.arange(4.0).tobytes())).decode()
ARRAY = {"py/object": "numpy.ndarray", "dtype": "float64", "shape": [4], "values": PACKED}


@pytest.mark.parametrize(
    ("pickled", "value"),
    [
        ({"py/set": [2, 1]}, [1, 2]),
        ({"json://1": "a"}, {"1": "a"}),
        (ARRAY, [0, 1, 2, 3]),
        ({"py/reduce": [{"py/type": "pathlib.PosixPath"}, {"py/tuple": ["/", "a"]}]}, "/a"),
        ({"py/reduce": [{"py/type": "a.Mode"}, {"py/tuple": ["fast"]}]}, "Mode('fast')"),
        ({"py/type": "torch.optim.Adam"}, "torch.optim.Adam"),
        ({"py/object": "a.Net", "depth": 2}, {"class": "a.Net", "depth": 2}),
    ],
)
def test_pickled_values_are_read_as_plain_ones(pickled, value):
    assert plain(pickled) == value


WORDS = st.sampled_from(
    [
        "py/object",
        "py/tuple",
        "py/reduce",
        "py/type",
        "py/id",
        "py/state",
        "numpy.ndarray",
        "numpy.int64",
        "values",
        "value",
        "dtype",
        "float64",
        "shape",
        "base",
        "pathlib.Path",
        "collections.OrderedDict",
    ]
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.recursive(
        WORDS | st.integers(-2, 9) | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
        max_leaves=8,
    )
)
def test_whatever_is_pickled_gives_plain_json(value):
    kept = without_objects(plain({"x": value}), dropped := [])
    assert json.loads(json.dumps(kept)) == kept and ("x" in kept or "x" in dropped)


@pytest.mark.system
def test_what_the_real_sacred_wrote(imported, trials_of, rows_of, offline):
    script = Path("train.py")
    script.write_bytes((Path(__file__).parent / "writers/write_sacred.py").read_bytes())
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", script], ["commit", "-qm", "Train"]):
        subprocess.run([*git, *words], check=True)
    subprocess.run([*git, "remote", "add", "origin", "../origin"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    subprocess.run([*offline, "env", "TZ=Asia/Tokyo", sys.executable, script], check=True)
    held = json.loads(Path("held.json").read_text())
    done = imported("runs")
    trials = trials_of(done)
    statuses = ["completed", "failed", "interrupted", "interrupted"]
    assert [trial.status for trial in trials.values()] == statuses
    trial = trials["fit/1"]
    assert trial.params == held["config"] and "Not recognised" not in done.out
    rows = rows_of(trial)
    assert [[step, x["loss"]] for step, _, x in rows if "loss" in x] == held["loss"] != []
    assert all(held["before"] <= time <= held["after"] for _, time, _ in rows)
    assert [(step, x["ret"]) for step, _, x in rows if "ret" in x] == [(50, 1.5)]
    assert [(step, x["gain"]) for step, _, x in rows if "gain" in x] == [(3, 2.0)]
    assert rows[-1][2] == {"result.acc": 0.75}
    assert TrialDir(trial.dir).read().provenance["git"]["commit"] == commit
    assert "Training" in TrialDir(trial.dir).log().read_text()
    assert "ValueError: diverged" in TrialDir(trials["fit/2"].dir).read().latest.error
