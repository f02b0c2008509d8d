"""Log the same runs to both of MLflow's stores, and save what it reads back from each."""

import contextlib
import json
import math
import os
from pathlib import Path

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", MLFLOW_ALLOW_FILE_STORE="true")

import mlflow


def log_runs():
    mlflow.set_experiment("vision")
    with mlflow.start_run(run_name="parent", tags={"team": "blue"}):
        mlflow.log_params({"lr": 1e-5, "layers": [64, 32], "opt/nesterov": True, "version": "007"})
        for step in range(4):
            mlflow.log_metrics({"train/loss": 1 / (step + 3), "train/acc": step / 7}, step=step)
            mlflow.log_metric("val loss", 0.1 * step, step=step)
        for step, odd in enumerate([math.nan, math.inf, -math.inf]):
            mlflow.log_metric("odd", odd, step=step + 4)
        mlflow.log_text("notes", "notes.txt")
        mlflow.log_text("epoch,loss\n0,1.5\n", "tables/history.csv")
        with mlflow.start_run(run_name="folds", nested=True):
            for score in (0.9, 0.7, 0.8):
                mlflow.log_metric("score", score)
    with contextlib.suppress(ValueError), mlflow.start_run(run_name="crashed"):
        mlflow.log_metric("loss", 2.5, step=-1)
        raise ValueError
    client = mlflow.MlflowClient()
    killed = client.create_run("0", run_name="killed").info.run_id
    client.log_param(killed, "seed", 3)
    client.set_terminated(killed, "KILLED")
    client.delete_run(client.create_run("0", run_name="regretted").info.run_id)


def read_back():
    client = mlflow.MlflowClient()
    return {
        run.info.run_name: {
            "experiment": experiment.name,
            "status": run.info.status,
            "times": [run.info.start_time, run.info.end_time],
            "params": run.data.params,
            "metrics": {
                key: [
                    (point.step, point.timestamp, point.value)
                    for point in client.get_metric_history(run.info.run_id, key)
                ]
                for key in run.data.metrics
            },
        }
        for experiment in client.search_experiments()
        for run in client.search_runs([experiment.experiment_id])
    }


root = Path.cwd()
for store, uri in {
    "database": f"sqlite:///{root}/database/mlflow.db",
    "folders": (root / "folders" / "mlruns").as_uri(),
}.items():
    (root / store).mkdir()
    os.chdir(root / store)
    mlflow.set_tracking_uri(uri)
    log_runs()
    (root / f"{store}.json").write_text(json.dumps(read_back()))
