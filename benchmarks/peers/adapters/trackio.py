"""Trackio, read through the storage class behind its `get` and `query` commands."""

import trackio
from trackio.sqlite_storage import SQLiteStorage


def run(project, number, train):
    trackio.init(project, name=str(number), config={"number": number})
    train(lambda step, row: trackio.log(row, step=step))
    trackio.finish()


def frame(project):
    import pandas as pd

    frames = []
    for found in SQLiteStorage.get_run_records(project):
        rows = SQLiteStorage.get_logs(project, run_id=found["id"])
        frames.append(pd.DataFrame(rows).assign(trial=found["id"]))
    return pd.concat(frames) if frames else pd.DataFrame()


def best(project):
    query = "SELECT run_name, min(json_extract(CAST(metrics AS TEXT), '$.loss')) loss FROM metrics"
    (row,) = SQLiteStorage.query_project(project, query)["rows"]
    return int(row["run_name"]), row["loss"]
