"""Run the real Sacred into ./runs, and save what it was given in held.json."""

import contextlib
import importlib.util
import json
import os
import sys
import time
import types
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

if not importlib.util.find_spec("pkg_resources"):
    # Setuptools has dropped it. Sacred's observer of files only lists packages with it.
    listing = type("Listing", (list,), {"by_key": {}})()
    sys.modules["pkg_resources"] = types.SimpleNamespace(
        working_set=listing, resource_filename=lambda *_: os.devnull
    )

from sacred import Experiment
from sacred.observers import FileStorageObserver
from sacred.utils import TimeoutInterrupt

ENDINGS = {"fail": ValueError("diverged"), "stop": KeyboardInterrupt(), "late": TimeoutInterrupt()}
LOSS = [[step, 1 / (step + 3)] for step in (0, 10, 20)]

experiment = Experiment("fit")
experiment.observers.append(FileStorageObserver("runs"))
experiment.add_config(ending="", lr=np.float64(0.1), net={"sizes": (8, 4)}, data=Path("a/b"))


@experiment.main
def train(_run, ending):
    print("Training")
    for step, loss in LOSS:
        _run.log_scalar("loss", np.float64(loss), np.int64(step))
    _run.info.update(ret=[np.float32(1.5)], ret_T=[50])
    with SummaryWriter(f"runs/{_run._id}/tb") as writer:
        writer.add_scalar("gain", 2.0, 3)
    Path("history.csv").write_text("step,loss\n1,2\n")
    _run.add_artifact("history.csv")
    _run.add_resource("history.csv")
    if ending:
        raise ENDINGS[ending]
    return {"acc": np.float32(0.75)}


before = time.time()
seed = experiment.run(options={"--capture": "sys"}).config["seed"]
after = time.time()
for ending in ENDINGS:
    with contextlib.suppress(ValueError, KeyboardInterrupt, TimeoutInterrupt):
        experiment.run(config_updates={"ending": ending})
experiment.run(options={"--queue": True})
config = {"ending": "", "lr": 0.1, "net.sizes": [8, 4], "data": "a/b", "seed": seed}
held = {"config": config, "loss": LOSS, "before": before, "after": after}
Path("held.json").write_text(json.dumps(held))
