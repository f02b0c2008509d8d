"""Tune a toy function under FOLDER, then save what Ray reads back as FOLDER/read_back.json."""

import json
import math
import os
import sys
import tempfile
from pathlib import Path

from skelly.sweep.backends.ray.connection import local_settings


def train(config):
    import numpy as np
    from ray import tune

    if config["fate"] == "fails at once":
        raise RuntimeError("no data")
    for epoch, odd in enumerate([math.nan, math.inf, -math.inf]):
        result = {
            "loss": config["optimizer"]["lr"] / (epoch + 3),
            "odd": odd,
            "val": {"acc": np.float32(epoch / 4), "seen": np.int64(epoch)},
            "phase": "warm" if epoch == 0 else "main",
            "per_class": [0.5, 0.25],
        }
        tune.report(result | ({"late": 2**62 + 1} if epoch == 2 else {}))
    if config["fate"] == "fails":
        raise ValueError("the loss exploded")


def tune_and_read_back(folder):
    import ray
    from ray import tune

    ray.init(address="local", include_dashboard=False, num_cpus=2, resources={"TPU": 0})
    space = {
        "fate": tune.grid_search(["ends", "fails", "fails at once"]),
        "optimizer": {"lr": tune.loguniform(1e-4, 1e-1), "betas": [0.9, 0.99]},
        "version": "007",
    }
    tune.Tuner(
        train,
        param_space=space,
        tune_config=tune.TuneConfig(metric="loss", mode="min"),
        run_config=tune.RunConfig(name="search", storage_path=str(folder / "results"), verbose=0),
    ).fit()
    analysis = tune.ExperimentAnalysis(str(folder / "results" / "search"))
    trials = {
        Path(trial.path).name: {
            "status": trial.status,
            "config": trial.config,
            "columns": analysis.trial_dataframes[trial.trial_id].to_dict("list"),
        }
        for trial in analysis.trials
    }
    ray.shutdown()
    return trials


if __name__ == "__main__":
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("This network has a route out. Run the script under `unshare --net`.")
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory(dir="/tmp") as home, local_settings(Path(home)):
        os.environ["RAY_TMPDIR"] = home  # Short, because Ray's sockets go there.
        (folder / "read_back.json").write_text(json.dumps(tune_and_read_back(folder)))
