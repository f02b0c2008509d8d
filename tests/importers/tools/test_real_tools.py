"""Each importer against what MLflow, Ray Tune and track write and read back themselves."""

import json
import math
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.system

TOOLS = Path(__file__).parent / "writers"


@pytest.fixture
def run_tool(offline, tmp_path):
    def run(script, *arguments):
        done = subprocess.run(
            [*offline, sys.executable, TOOLS / script, *arguments],
            env={**os.environ, "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr

    return run


def spelt(values):
    """Make values comparable exactly, NaN included."""
    return [repr(value) for value in values]


def test_mlflow(run_tool, imported, contents, rows_of, trials_of):
    run_tool("write_mlflow.py")
    statuses = {"FINISHED": "completed", "FAILED": "failed", "KILLED": "interrupted"}
    # MLflow's database cannot hold infinity, and gives the nearest float instead.
    restored = {sys.float_info.max: math.inf, -sys.float_info.max: -math.inf}
    for store in ("database", "folders"):
        before = contents(store)
        done = imported(store)
        assert "regretted" in done.out and "deleted in MLflow" in done.out
        assert contents(store) == before
        expected, trials = json.loads(Path(f"{store}.json").read_text()), trials_of(done)
        assert trials.keys() == expected.keys() == {"parent", "folds", "crashed", "killed"}
        for name, run in expected.items():
            trial, rows = trials[name], rows_of(trials[name])
            start_ms, end_ms = run["times"]
            assert trial.status == statuses[run["status"]]
            assert trial.started_at.timestamp() == pytest.approx(start_ms / 1000, abs=1e-4)
            assert trial.duration_s == pytest.approx((end_ms - start_ms) / 1000, abs=1e-4)
            assert {key: str(value) for key, value in trial.params.items()} == run["params"]
            assert {key for _, _, values in rows for key in values} == run["metrics"].keys()
            assert run["metrics"] or name not in ("parent", "folds")
            for key, points in run["metrics"].items():
                points.sort(key=lambda point: point[1::-1])
                ours = [(step, time, values[key]) for step, time, values in rows if key in values]
                assert spelt(sorted((step, value) for step, _, value in ours)) == spelt(
                    sorted((step, restored.get(value, value)) for step, _, value in points)
                )
                assert [time for _, time, _ in ours] == pytest.approx(
                    [time_ms / 1000 for _, time_ms, _ in points], abs=2
                )
        assert trials["parent"].params["lr"] == 1e-5
        assert trials["parent"].params["version"] == "007"
        assert trials["parent"].tags == ["vision", "team=blue"]
        assert trials["folds"].tags == ["vision", "parent=parent"]
        assert [values["score"] for _, _, values in rows_of(trials["folds"])] == [0.9, 0.7, 0.8]
        assert rows_of(trials["parent"])[0][2].keys() >= {"train/loss", "train/acc"}
        Path("proj").rename(f"proj-{store}")


def test_ray_tune(run_tool, imported, contents, rows_of, trials_of):
    run_tool("write_ray_tune.py", ".")
    expected = json.loads(Path("read_back.json").read_text())
    assert len(expected) == 3
    assert [theirs["config"]["fate"] for theirs in expected.values()].count("fails at once") == 1
    metrics = {"loss", "odd", "val/acc", "val/seen", "phase", "time_total_s"}
    for history in ("result.json", "progress.csv"):
        before = contents("results")
        done = imported("results")
        assert contents("results") == before
        trials = trials_of(done)
        assert len(trials) == 3
        for folder, theirs in expected.items():
            [trial] = [trial for name, trial in trials.items() if folder.startswith(name)]
            config, columns, rows = theirs["config"], theirs["columns"], rows_of(trial)
            assert trial.params == pd.json_normalize(config).to_dict("records")[0]
            assert trial.status == {"TERMINATED": "completed", "ERROR": "failed"}[theirs["status"]]
            assert [step for step, _, _ in rows] == columns.get("training_iteration", [])
            assert [time for _, time, _ in rows] == columns.get("timestamp", [])
            if config["fate"] == "fails at once":
                assert trial.error.endswith("RuntimeError: no data") and "\x1b" not in trial.error
                continue
            assert rows[0][2].keys() == metrics
            for name in metrics:
                assert spelt(values[name] for _, _, values in rows) == spelt(columns[name])
            assert rows[2][2].get("late") == (2**62 + 1 if history == "result.json" else None)
        Path("proj").rename(f"proj-{history}")
        for path in Path("results").rglob(history):
            if path.stat().st_size:
                path.unlink()


def test_track(run_tool, imported, contents, rows_of, trials_of):
    run_tool("write_track.py")
    expected, before = json.loads(Path("read_back.json").read_text()), contents("project")
    done = imported("project")
    assert contents("project") == before
    trials = trials_of(done)
    assert trials.keys() == expected["trials"].keys()
    for name, theirs in expected["trials"].items():
        assert trials[name].params["lr"] == theirs["lr"]
        assert (trials[name].status == "completed") == theirs["trial_completed"]
        assert trials[name].started_at == datetime.fromisoformat(theirs["start_time"]).astimezone()
    diverged, plain, _ = (trials[name] for name in sorted(trials))
    assert plain.params == {"lr": 0.25, "arch": "007", "optimizer.nesterov": True}
    columns, rows = expected["plain"], rows_of(plain)
    assert [step for step, _, _ in rows] == columns.pop("iteration")
    assert rows[0][2].keys() == columns.keys() - {"trial_id"}
    for name in ("loss", "val:seen"):
        # pandas, which reads for track, rounds the last digit.
        ours = [values[name] for _, _, values in rows]
        assert ours == pytest.approx(columns[name], rel=1e-15, nan_ok=True)
    assert [values["phase"] for _, _, values in rows] == ["inf"] * 3
    # track itself cannot read these back.
    assert [row[2]["loss"] for row in rows_of(diverged)] == [0.5, math.inf, -math.inf, math.inf]
