"""MLflow with a SQLite store, read through its client."""

import time

import mlflow
from mlflow.entities import Metric

STORE = "sqlite:///mlflow.db"


def _start(project, number):
    mlflow.set_tracking_uri(STORE)
    mlflow.set_experiment(project)
    active = mlflow.start_run()
    mlflow.log_param("number", number)
    return active


def run(project, number, train):
    with _start(project, number):
        train(lambda step, row: mlflow.log_metrics(row, step=step))


def run_in_bulk(project, number, rows):
    with _start(project, number) as active:
        metrics = [
            Metric(name, value, int(time.time() * 1000), step)
            for step, row in enumerate(rows)
            for name, value in row.items()
        ]
        mlflow.MlflowClient().log_batch(active.info.run_id, metrics)


def _runs(project):
    client = mlflow.MlflowClient(STORE)
    return client, client.search_runs([client.get_experiment_by_name(project).experiment_id])


def frame(project):
    import pandas as pd

    client, runs = _runs(project)
    points = [
        (found.info.run_id, name, point.step, point.value)
        for found in runs
        for name in found.data.metrics
        for point in client.get_metric_history(found.info.run_id, name)
    ]
    return pd.DataFrame(points, columns=["trial", "name", "step", "value"])


def best(project):
    # A search can sort only by each run's last value.
    client, runs = _runs(project)
    value, number = min(
        (point.value, found.data.params["number"])
        for found in runs
        for point in client.get_metric_history(found.info.run_id, "loss")
    )
    return int(number), value
