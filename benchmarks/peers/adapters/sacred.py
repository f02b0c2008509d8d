"""Sacred with its file observer. It has no reader, so its JSON files are read directly."""

import json
from pathlib import Path

from sacred import Experiment
from sacred.observers import FileStorageObserver


def run(project, number, train):
    experiment = Experiment("bench")
    experiment.observers.append(FileStorageObserver(project))
    experiment.add_config(number=number)

    @experiment.main
    def main(_run):
        def log(step, row):
            for name, value in row.items():
                _run.log_scalar(name, value, step)

        train(log)

    experiment.run()


def _trials(project):
    for path in Path(project).glob("*/metrics.json"):
        yield path.parent, json.loads(path.read_bytes())


def frame(project):
    import pandas as pd

    frames = []
    for folder, metrics in _trials(project):
        if metrics:
            columns = {name: series["values"] for name, series in metrics.items()}
            steps = metrics["loss"]["steps"]
            frames.append(pd.DataFrame({"trial": folder.name, "step": steps, **columns}))
    return pd.concat(frames) if frames else pd.DataFrame()


def best(project):
    value, folder = min(
        (min(found["loss"]["values"]), folder) for folder, found in _trials(project)
    )
    return json.loads((folder / "config.json").read_bytes())["number"], value
