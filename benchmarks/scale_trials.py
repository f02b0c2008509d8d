"""A project of 1,000 trials against one of 10,000: time and peak memory, in fresh processes.

The study has 20 parameters, five seeds a configuration, five metrics and a monitored checkpoint a
trial; 3% of the trials failed, 1% died and a few still run. They ran 50 versions of the code, which
differ in one of its ten files. Its files are written directly, in the
format of docs/reference/format.md, because running 11,000 trials would take longer than
measuring them.
"""

import argparse
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from skelly.folder import liveness
from skelly.folder.record import Attempt, Record, timestamp

SEEDS = 5
EPOCHS = 20
RUNNING = 4
VERSIONS = 50
MODULES = 9
WEIGHTS = b"weights"
KEPT_CHARACTERS = 2**16
LIMIT_S = 2.0
SAME_START = 1.2  # As fast, within this measurement's noise.

SKELLY = ["-m", "skelly"]
# These print their own time, which leaves out the imports.
TIMED = """import sys, time, skelly
{imports}
start = time.perf_counter()
{work}
print(found, time.perf_counter() - start)"""
BEST = TIMED.format(
    imports="skelly.Project", work="found = skelly.Project(sys.argv[1]).best('val_acc').trial_id"
)
FRAME = TIMED.format(
    imports="import skelly.postprocess.tables.frames; skelly.Project",
    work="found = len(skelly.Project(sys.argv[1]).trials())",
)
START = """import sys, skelly
with skelly.trial(sys.argv[1], {"lr": 0.1}):
    skelly.metric(train_loss=1.0)"""


class Study(NamedTuple):
    """A project, and what reading it must find."""

    path: Path
    trials: int
    best_id: str


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    megabytes: float


def sample_params(rng: random.Random) -> dict:
    swept = {
        "lr": 10 ** rng.uniform(-4, 0),
        "weight_decay": 10 ** rng.uniform(-6, -2),
        "dropout": rng.choice([0.0, 0.1, 0.3]),
        "batch_size": rng.choice([64, 128, 256, 512]),
        "arch": rng.choice(["ResNet18", "ResNet50", "VGG16"]),
        "optimizer": rng.choice(["sgd", "adamw", "lars"]),
        "augment": rng.random() < 0.5,
        "milestones": rng.choice([[10, 15], [5, 10, 15]]),
    }
    fixed = {"dataset": "cifar10", "dataroot": "./data", "epochs": EPOCHS, "momentum": 0.9}
    fixed |= {"schedule": "cosine", "warmup": 5, "amp": True, "clip": None, "workers": 4}
    return swept | fixed | {"label_smoothing": 0.1, "eval_batch_size": 1000}


def curves(rng: random.Random, params: dict, epochs: int) -> list[dict]:
    rows = []
    for epoch in range(epochs):
        error = 0.1 + params["lr"] / 5 + 0.5 / (epoch + 1)
        train, val, test = (error + rng.gauss(0, 0.01) for _ in range(3))
        losses = {"train_loss": 2 * train, "val_loss": 2 * val}
        rows.append(losses | {"train_acc": 1 - train, "val_acc": 1 - val, "test_acc": 1 - test})
    return rows


def write_trial(project: Path, record: dict, rows: list[dict], started: float) -> None:
    """Write a trial whose script kept only the checkpoint with the best val_acc."""
    folder = project / "trials" / record.id
    (folder / "records").mkdir(parents=True)
    lines = [
        {"iteration": epoch, "logged_at": started + epoch, "values": values}
        for epoch, row in enumerate(rows)
        # The test score has a call of its own, which is the harder case for --at.
        for values in ({k: row[k] for k in row if k != "test_acc"}, {"test_acc": row["test_acc"]})
    ]
    best = max(lines, key=lambda line: line["values"].get("val_acc", 0))
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "trial.json").write_text(record.encode().decode())
    (folder / "log.txt").touch()
    (folder / "model.pt").write_bytes(WEIGHTS)
    os.link(folder / "model.pt", folder / "best.ckpt")
    saved = {"attempt": 1, "number": 1, "iteration": best["iteration"], "path": "model.pt"}
    saved |= {"registered": True, "size": len(WEIGHTS), "modified_ns": 0}
    saved |= {"sha256": hashlib.sha256(WEIGHTS).hexdigest(), "logged_at": best["logged_at"]}
    saved |= {"lines": {"metrics.jsonl": lines.index(best) + 1}}
    saved |= {"monitor": "val_acc", "value": best["values"]["val_acc"]}
    (folder / "records" / "checkpoint-1-1.json").write_text(json.dumps(saved))


def source_of(version: int) -> dict[str, bytes]:
    body = "".join(f"def layer{n}(x):\n    return x * {n} + 1\n" for n in range(100))
    files = {f"part{n}.py": f"{body}WIDTH = {n or version}\n" for n in range(MODULES)}
    files["train.py"] = "".join(f"import {name.removesuffix('.py')}\n" for name in files)
    return {name: text.encode() for name, text in files.items()}


def write_study(project: Path, trials: int, provenance: dict) -> Study:
    rng = random.Random(trials)
    alive = liveness.this_process()
    gone = alive | {"start": "0"}
    best, sources = (0.0, ""), [source_of(version) for version in range(VERSIONS)]
    for number in range(trials):
        if number % SEEDS == 0:
            params = sample_params(rng)
        started = 1.7e9 + 60 * number
        status = rng.choices(["completed", "failed", "running"], [96, 3, 1])[0]
        is_alive = number >= trials - RUNNING
        status = "running" if is_alive else status
        attempt = Attempt.new(1, alive if is_alive else gone)
        attempt.started_at, attempt.status = timestamp(started), status
        attempt.ended_at = None if status == "running" else timestamp(started + EPOCHS)
        record = Record.new(attempt)
        record.params = params | {"seed": number % SEEDS + 1}
        files = sources[number * VERSIONS // trials]
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        record.provenance = provenance | {"source": {"script": "train.py", "files": hashes}}
        record.monitors = {"val_acc": "max"}
        rows = curves(rng, params, EPOCHS if status == "completed" else rng.randrange(1, EPOCHS))
        write_trial(project, record, rows, started)
        if number % (trials // VERSIONS) == 0:  # Readers open one copy of each version.
            (copy := project / "trials" / record.id / "source").mkdir()
            for name, content in files.items():
                (copy / name).write_bytes(content)
        best = max(best, (max(row["val_acc"] for row in rows), record.id))
    return Study(project, trials, best[1])


def run(*arguments: object) -> tuple[str, Cost]:
    """Run Python in a fresh process; return its first output and what the whole process cost."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        # A child's peak memory starts from this process's, so little of its output is kept.
        output = process.stdout.read(KEPT_CHARACTERS)
        while process.stdout.read(KEPT_CHARACTERS):
            pass
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return output, Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)


def command(study: Study, words: str, expected: str) -> Cost:
    name, *flags = words.split()
    output, cost = run(*SKELLY, name, study.path, *flags)
    if expected not in output:
        raise SystemExit(f"`skelly {words}` did not print {expected!r}.")
    return cost


def call(study: Study, code: str, expected: object) -> Cost:
    output, cost = run("-c", code, study.path)
    found, seconds = output.split()
    if found != str(expected):
        raise SystemExit(f"Read {found}, not {expected}.")
    return cost._replace(seconds=float(seconds))


def commands(study: Study) -> dict[str, str]:
    """Return each command line that has a time limit, with something that it must print."""
    return {
        "report": study.best_id,
        "report --format json": f'"best": {{"trial_id": "{study.best_id}"',
        "report --by arch,optimizer": study.best_id,
        "report --at val_acc": study.best_id,
        "report --where val_acc.max>0.8": study.best_id,
        "ls": f"{study.trials:,} trials",
    }


def measure_reads(study: Study) -> dict[str, Cost]:
    costs = {f"`skelly {w}`": command(study, w, text) for w, text in commands(study).items()}
    costs["`best()`, imports aside"] = call(study, BEST, study.best_id)
    costs["`trials()`, imports aside"] = call(study, FRAME, study.trials)
    return costs


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def print_row(work: str, small: Cost, large: Cost, target: str, is_met: bool) -> None:
    times = f"{small.seconds:.3f} | {large.seconds:.3f} | {large.seconds / small.seconds:.1f}"
    memory = f"{small.megabytes:.0f} | {large.megabytes:.0f}"
    memory += f" | {large.megabytes / small.megabytes:.1f}"
    verdict = "met" if is_met else "MISSED"
    print(f"| {work} | {times} | {large.cpu_s:.2f} | {memory} | {target} | {verdict} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="of the larger project")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKELLY_CACHE_DIR"] = f"{scratch}/cache"
        run("-c", START, f"{scratch}/real")
        (real,) = Path(scratch).glob("real/trials/*/trial.json")
        provenance = json.loads(real.read_bytes())["provenance"]
        sizes = args.trials // 10, args.trials
        studies = [write_study(Path(scratch, str(n)), n, provenance) for n in sizes]
        first = [command(study, "index", f"{study.trials:,} trials") for study in studies]
        rounds = [list(map(measure_reads, studies)) for _ in range(args.repeats)]
        starts = [
            [run("-c", START, path)[1] for path in (f"{scratch}/empty{n}", studies[1].path)]
            for n in range(5 * args.repeats)
        ]

    small, large = (f"{size:,}" for size in sizes)
    print(f"Medians of {args.repeats}. CPU and memory are the whole process's.", end=" ")
    print(f"No memory figure can be below this script's own {run('-c', '')[1].megabytes:.0f} MB.\n")
    print(
        f"| Work | {small} trials (s) | {large} (s) | Ratio | CPU, {large} (s) | {small} (MB) "
        f"| {large} (MB) | Ratio | Target | |\n|---|{'--:|' * 7}---|---|"
    )
    costs = {w: [median([each[n][w] for each in rounds]) for n in (0, 1)] for w in rounds[0][0]}
    for work, (few, many) in (costs | {"First index, once": first}).items():
        is_met = many.seconds <= 10 * few.seconds and many.megabytes <= 10 * few.megabytes
        if work.startswith("`skelly"):
            target = f"under {LIMIT_S:.0f} s; ratios up to 10"
            print_row(work, few, many, target, is_met and many.seconds < LIMIT_S)
        else:
            print_row(work, few, many, "ratios up to 10", is_met)
    empty, full = (median(list(each)) for each in zip(*starts, strict=True))
    work = f"Start, log a row, exit: an empty project against {large}"
    is_met = full.seconds <= SAME_START * empty.seconds
    print_row(work, empty, full, f"time ratio up to {SAME_START}", is_met)


if __name__ == "__main__":
    main()
