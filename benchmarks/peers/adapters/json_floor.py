"""A floor: `json.dumps` and one write for each row, with a file for each trial."""

import json
import os
import time


def run(project, number, train):
    os.makedirs(project, exist_ok=True)
    with open(f"{project}/{number}", "ab", buffering=0) as file:

        def log(step, row):
            file.write(json.dumps({"step": step, "time": time.time(), **row}).encode() + b"\n")

        train(log)


def _trials(project):
    for name in os.listdir(project):
        with open(f"{project}/{name}") as file:
            yield int(name), [json.loads(line) for line in file]


def frame(project):
    import pandas as pd

    return pd.concat(pd.DataFrame(rows).assign(trial=number) for number, rows in _trials(project))


def best(project):
    lowest = ((number, min(row["loss"] for row in rows)) for number, rows in _trials(project))
    return min(lowest, key=lambda pair: pair[1])
