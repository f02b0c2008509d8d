"""Files that Lightning, the Trainer, Keras and Stable-Baselines3 write during the test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.system


@pytest.fixture
def written(tmp_path_factory, offline):
    """The folder of one training process, which all these tests share, and what its tools hold."""
    folder = tmp_path_factory.getbasetemp() / "trainers"
    if not folder.exists():
        folder.mkdir()
        command = [*offline, sys.executable, Path(__file__).parent / "writers/write_trainers.py"]
        env = {"HF_HUB_OFFLINE": "1", "KERAS_BACKEND": "torch", "KERAS_HOME": str(folder)}
        subprocess.run(command, cwd=folder, env=os.environ | env, check=True, timeout=300)
    return folder, json.loads((folder / "held.json").read_text())


def records(frame):
    frame = frame.drop(columns=["trial_id", "logged_at"]).rename(columns={"iteration": "step"})
    return [{k: v for k, v in row.items() if pd.notna(v)} for row in frame.to_dict("records")]


def test_lightning(imported, written):
    folder, held = written[0], written[1]["lightning"]
    done = imported(folder / "lightning")
    assert (done.code, done.err) == (0, "")
    csv, events = done.project.trials()["trial_id"]
    assert records(done.project.metrics(trials=[csv])) == held["csv"]
    more = {"betas": [0.9, 0.99], "data": "a/b", "args.depth": 2}
    assert done.project.trial(csv).params == held["hparams"] | more
    assert done.project.trial(events).params == held["hparams"]
    assert held["events"].pop("hp_metric") == [[0, -1]]
    rows = records(done.project.metrics(trials=[events]))
    tags = {tag for row in rows for tag in row} - {"step"}
    assert tags and held["csv"] and held["hparams"]
    assert {x: [[row["step"], row[x]] for row in rows if x in row] for x in tags} == held["events"]


def test_the_trainer(imported, written):
    folder, held = written
    assert list(folder.glob("trainer/runs/*/*tfevents*"))
    done = imported(folder / "trainer")
    assert done.project.trials()[["status", "max_steps"]].values.tolist() == [["completed", 8]]
    assert records(done.project.metrics()) == held["trainer"] != []


@pytest.mark.parametrize("name", ["training.log", "semicolons.csv", "history.json"])
def test_keras(imported, written, name):
    folder, held = written
    rows = imported(folder / name).project.metrics().drop(columns=["trial_id", "logged_at"])
    assert rows.to_dict("list") == {"iteration": [0, 1, 2], **held["keras"]}


@pytest.mark.parametrize(
    ("tool", "name"), [("lightning", "val_loss"), ("baselines", "train/value_loss")]
)
def test_two_runs_with_several_loggers_each_are_two_trials(imported, written, tool, name):
    folder = written[0] / "twice" / tool
    done = imported(folder)
    assert (done.code, done.err) == (0, "")
    tables = [pd.read_csv(x) for x in sorted(folder.rglob("*.csv"))]
    ours = done.project.metrics().groupby("trial_id")[name]
    assert [list(x.dropna()) for _, x in ours] == [
        pytest.approx(list(x[name].dropna())) for x in tables
    ]
    assert len(tables) == 2 and tables[0][name].count() > 1
