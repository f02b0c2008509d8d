"""What every tracker is given to log, and how a job hears from the benchmark and answers it."""

import json
import os
import random
import sys
from pathlib import Path

NAMES = ("loss", "acc", "lr", "grad_norm", "val_loss")


def rows_of(trial: int, count: int) -> list[dict[str, float]]:
    """Return a trial's first rows: five floats each, the same in every process."""
    draw = random.Random(trial).random
    return [{name: draw() for name in NAMES} for _ in range(count)]


def serve(*jobs) -> None:
    """Call the job that the command line names. Its answer goes to a file, as trackers print."""
    name, arguments = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    answer = {job.__name__: job for job in jobs}[name](**arguments)
    Path(os.environ["ANSWER_FILE"]).write_text(json.dumps(answer))
