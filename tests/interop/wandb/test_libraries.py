"""Libraries train through their own W&B integration, and the trial holds what they logged."""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

import skelly
from skelly.interop.event_files import EventFile

pytestmark = pytest.mark.system

SCRIPT = Path(__file__).with_name("libraries_run.py")
LIBRARIES = "transformers", "accelerate", "lightning", "timm", "sb3", "keras", "two_ranks"


@pytest.fixture(scope="module")
def finished():
    return {}


@pytest.fixture(params=["without W&B", "with W&B"])
def trained(request, finished, wandb_offline, tmp_path_factory):
    """One process runs them all, since importing takes most of the time."""
    if request.param not in finished:
        has_wandb = request.param == "with W&B"
        python = request.getfixturevalue("newest_wandb_python") if has_wandb else sys.executable
        home = tmp_path_factory.mktemp("libraries")
        command = [*wandb_offline, python, "-m", "skelly", "wandb", "--", python, SCRIPT]
        options = {"cwd": home, "capture_output": True, "text": True, "timeout": 900}
        finished[request.param] = home, subprocess.run([*command, *LIBRARIES], **options)
    home, result = finished[request.param]
    assert result.returncode == 0, result.stderr
    project = skelly.Project(home / "proj")
    every = [project.trial(trial_id) for trial_id in project.trials()["trial_id"]]

    def trials(name):
        found = [trial for trial in every if f"project={name}" in trial.tags]
        assert {trial.status for trial in found} == {"completed"}
        return found

    return SimpleNamespace(home=home, project=project, trials=trials, stderr=result.stderr)


def curves(rows):
    """Turn `(iteration, values)` into each name's points."""
    found = defaultdict(list)
    for iteration, values in rows:
        for name, value in values.items():
            found[name].append((iteration, value))
    assert found
    return dict(found)


def curves_of(project, trial, *, without=()):
    frame = project.metrics(trials=trial.id)
    names = [name for name in frame if name not in ("trial_id", "iteration", "logged_at", *without)]
    return {
        name: list(frame[["iteration", name]].dropna().itertuples(index=False, name=None))
        for name in names
    }


def csv_rows(path):
    with path.open() as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def event_curves(folder):
    events = [e for path in folder.rglob("*tfevents*") for e in EventFile(path).events()]
    scalars = ((e.step, v) for e in events for v in e.summary.value if v.HasField("simple_value"))
    return curves((step, {value.tag: value.simple_value}) for step, value in scalars)


def test_transformers(trained):
    def in_wandb(name):
        return name.replace("_", "/", 1) if name.startswith("eval_") else f"train/{name}"

    (trial,) = trained.trials("transformers")
    history = json.loads((trained.home / "transformers/state.json").read_text())["log_history"]
    found = curves_of(trained.project, trial, without=["train/global_step"])
    for name in history[-1].keys() - {"step", "epoch"}:  # These go to the summary.
        assert [value for _, value in found.pop(name)] == [history[-1].pop(name)]
    rows = ((row.pop("step"), {in_wandb(name): row[name] for name in row}) for row in history)
    assert found == curves(rows)
    assert [step for step, _ in found["eval/loss"]] == [2, 4, 6]
    assert (trial.name, trial.params["learning_rate"]) == ("bert", 0.05)
    assert trained.project.best(where="'project=transformers' in tags").metric == "eval/loss"


def test_accelerate(trained):
    (trial,) = trained.trials("accelerate")
    assert curves_of(trained.project, trial) == event_curves(trained.home / "accelerate")
    assert trial.params == {"lr": 0.1}
    assert list(trained.project.table("samples", trial.id)["text"]) == ["hello"]


@pytest.mark.parametrize("name", ["lightning", "two_ranks"])
def test_lightning(trained, name):
    (trial,) = trained.trials(name)
    rows = csv_rows(trained.home / name / "csv/version_0/metrics.csv")
    logged = curves((row.pop("step"), row) for row in rows)
    assert curves_of(trained.project, trial, without=["trainer/global_step"]) == logged
    assert len(logged["train_loss"]) == {"lightning": 12, "two_ranks": 6}[name]
    assert trial.params == {"lr": 0.125}


def test_timm(trained):
    (trial,) = trained.trials("timm")
    rows = csv_rows(trained.home / "timm/summary.csv")
    assert curves_of(trained.project, trial) == curves(enumerate(rows))
    assert trial.params == {"lr": 0.1}


def test_stable_baselines3(trained):
    trials = trained.trials("sb3")
    for seed, trial in zip((1, 2), trials, strict=True):
        run_id = json.loads((trained.home / f"sb3/{seed}.json").read_text())
        logged = event_curves(trained.home / "sb3/runs" / run_id)
        found = curves_of(trained.project, trial, without=["global_step"])
        assert {name: found.pop(name) for name in logged} == logged
        assert {name.partition("/")[0] for name in found} == {"gradient_norms", "weight_norms"}
        saved = trained.home / "sb3/models" / run_id / "model.zip"
        assert (trial.dir / "artifacts/model.zip").read_bytes() == saved.read_bytes()
    one, two = (trial.params for trial in trials)
    assert (one["algo"], one["n_steps"], one["env"]) == ("PPO", 64, "CartPole-v1")
    assert one | {"seed": 2} == two
    # The rewards were earned by weights that were never saved.
    assert trained.project.best("rollout/ep_rew_mean").checkpoint is None


def test_keras(trained):
    (trial,) = trained.trials("keras")
    rows = csv_rows(trained.home / "keras/log.csv")
    logged = curves(
        (row["epoch"], {f"epoch/{k}": v for k, v in (row | {"learning_rate": 0.0625}).items()})
        for row in rows
    )
    assert curves_of(trained.project, trial) == logged
    best = trained.project.best("epoch/val_loss")
    assert best.iteration == 1
    assert best.checkpoint.read_bytes() == (trained.home / "keras/best.weights.h5").read_bytes()


def test_no_call_was_unknown_and_nothing_of_the_real_wandb_ran(trained):
    assert "skelly: warning" not in trained.stderr
    assert list(trained.home.rglob("*.wandb")) == []
    assert len(trained.project.trials()) == len(LIBRARIES) + 1
    assert "wandb" not in trained.trials("timm")[0].provenance["packages"]
