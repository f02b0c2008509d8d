"""Log trials to ./project with track, and save what it reads back as read_back.json."""

import json
import math
from pathlib import Path

import numpy as np
import track

params = {"lr": 0.25, "arch": "007", "optimizer": {"nesterov": True}}
with track.trial("project", trial_prefix="plain", param_map=params) as plain:
    for step, loss in enumerate([0.5, 1 / 3, math.nan]):
        track.metric(iteration=step * 10, loss=loss, val={"seen": np.int64(step)}, phase="inf")
    Path(track.trial_dir(), "history.csv").write_text("epoch,loss\n0,1.5\n")
with track.trial("project", trial_prefix="diverged", param_map={"lr": 8.0}):
    for loss in (np.float64(0.5), math.inf, -math.inf, np.float64(math.inf)):
        track.metric(loss=loss)
unclosed = track.Trial("project", trial_prefix="unclosed", param_map={"lr": 1.5})
unclosed.start()

project = track.Project("project")
read_back = {
    "trials": project.ids.set_index("trial_id").to_dict("index"),
    "plain": project.results([plain.trial_id]).to_dict("list"),
}
Path("read_back.json").write_text(json.dumps(read_back, default=str))
