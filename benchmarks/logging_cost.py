"""What logging costs: beside a bare JSON line, by kind of value, in memory and after a resume.

Every measurement is a fresh process. Contenders alternate, so that drift hits both alike.
"""

import argparse
import compileall
import json
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ABANDONED_ROWS = 1_000


def timed_calls(log, rows: int) -> float:
    """Return the median microseconds of one call."""
    values = [[random.random() for _ in range(5)] for _ in range(1000)]
    spent = []
    for step in range(rows):
        a, b, c, d, e = values[step % 1000]
        start = time.perf_counter_ns()
        log(iteration=step, loss=a, acc=b, lr=c, grad_norm=d, val_loss=e)
        spent.append(time.perf_counter_ns() - start)
    return statistics.median(spent) / 1000


def check_indexed(count: int, total: float | None = None) -> None:
    query = "SELECT count(*), sum(value) FROM metrics"
    found = sqlite3.connect("proj/skelly.db").execute(query).fetchone()
    if found[0] != count or total not in (None, found[1]):
        sys.exit(
            f"The index has {found[0]} values that sum to {found[1]}, not {count} and {total}."
        )


def measure_bare(rows: int) -> dict[str, float]:
    with open("rows.jsonl", "ab", buffering=0) as file:

        def log(**row) -> None:
            file.write(json.dumps({"logged_at": time.time(), **row}).encode() + b"\n")

        start = time.process_time()
        call = timed_calls(log, rows)
    return {"call": call, "cpu": (time.process_time() - start) / rows * 1e6}


def measure_skelly(rows: int) -> dict[str, float]:
    import skelly

    with skelly.trial("proj"):
        start = time.process_time()
        call = timed_calls(skelly.metric, rows)
    cpu = (time.process_time() - start) / rows * 1e6
    check_indexed(5 * rows)
    return {"call": call, "cpu": cpu}


def measure_kinds(rows: int) -> dict[str, float]:
    """Return the median microseconds of a call, by what its five values are."""
    import numpy as np
    import torch

    import skelly

    kinds = {
        "floats": dict.fromkeys("abcde", 0.25),
        "NumPy scalars": dict.fromkeys("abcde", np.float32(0.25)),
        "CPU tensors": dict.fromkeys("abcde", torch.tensor(0.25)),
        "floats in nested dicts": {"x": dict.fromkeys("abc", 0.25), "y": dict.fromkeys("de", 0.25)},
    }
    spent = {kind: [] for kind in kinds}
    with skelly.trial("proj"):
        for _ in range(rows):
            for kind, row in kinds.items():
                start = time.perf_counter_ns()
                skelly.metric(row)
                spent[kind].append(time.perf_counter_ns() - start)
    check_indexed(20 * rows, 5.0 * rows)
    return {kind: statistics.median(times) / 1000 for kind, times in spent.items()}


def measure_resume(rows: int) -> dict[str, float]:
    """Return the CPU seconds of writing a trial, and of resuming it from near its end."""
    import skelly

    start = time.process_time()
    with skelly.trial("proj") as trial:
        for step in range(rows + ABANDONED_ROWS):
            skelly.metric(loss=0.25)
            if step == rows - 1:
                (trial.dir / "weights").write_text("weights")
                skelly.save_checkpoint("weights", iteration=step)
    written = time.process_time()
    with skelly.trial("proj", resume=trial.id):
        skelly.metric(iteration=skelly.restore_checkpoint(Path.read_text), loss=1.0)
    resumed = time.process_time()
    check_indexed(rows + 1, 0.25 * rows + 1)
    return {"write": written - start, "resume": resumed - written}


def measure_memory(rows: int) -> dict[str, float]:
    import skelly

    with skelly.trial("proj"):
        for step in range(rows):
            value = random.random()
            skelly.metric(iteration=step, a=value, b=value, c=value, d=value, e=value)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def in_fresh_process(measure, rows: int) -> dict[str, float]:
    command = [sys.executable, Path(__file__).resolve(), f"--rows={rows}", measure.__name__]
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.check_output(command, cwd=folder))


def show(label: str, pairs: list[tuple[float, float]], target: float) -> None:
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(first / second for first, second in pairs)
    verdict = "met" if ratio <= target else "MISSED"
    print(f"| {label} | {ours:.3g} | {floor:.3g} | {ratio:.2f} | at most {target} | {verdict} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("measure", nargs="?", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(globals()[args.measure](args.rows)))
        return

    import skelly

    # As pip leaves it. A checkout may have no bytecode, or be told not to write any.
    compileall.compile_dir(Path(skelly.__file__).parent, quiet=1)
    print("| Work | skelly | Against | Ratio | Target | |\n|---|--:|--:|--:|---|---|")
    runs = [
        (in_fresh_process(measure_skelly, args.rows), in_fresh_process(measure_bare, args.rows))
        for _ in range(args.repeats)
    ]
    show("A call, against a JSON line (µs)", [(a["call"], b["call"]) for a, b in runs], 1)
    show("All CPU per row, against a JSON line (µs)", [(a["cpu"], b["cpu"]) for a, b in runs], 2)
    kinds = in_fresh_process(measure_kinds, args.rows // 20)
    floats = kinds.pop("floats")
    for kind, call in kinds.items():
        show(f"A call with {kind}, against floats (µs)", [(call, floats)], 3)
    cpu = in_fresh_process(measure_resume, 10 * args.rows)
    label = f"Resuming {10 * args.rows:,} rows, against writing them (CPU s)"
    show(label, [(cpu["resume"], cpu["write"])], 0.1)
    long, short = (in_fresh_process(measure_memory, rows)["peak_mb"] for rows in (10**6, 10**5))
    show("Peak memory, 1M rows against 100k (MB)", [(long, short)], 1.2)


if __name__ == "__main__":
    main()
