"""What logging costs, beside a bare `json.dumps` and `write` of the same five-value row.

Every measurement is a fresh process. Contenders alternate, so that drift hits both alike.
"""

import argparse
import compileall
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ONE_ROW = "import skelly\nwith skelly.trial('proj', {'lr': 0.1}): skelly.metric(loss=0.5)"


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


def measure_bare(rows: int) -> dict[str, float]:
    with open("rows.jsonl", "ab", buffering=0) as file:

        def log(**row) -> None:
            file.write(json.dumps({"logged_at": time.time(), **row}).encode() + b"\n")

        start = time.process_time()
        call = timed_calls(log, rows)
    return {"call": call, "cpu": (time.process_time() - start) / rows * 1e6}


def measure_skelly(rows: int) -> dict[str, float]:
    import sqlite3

    import skelly

    with skelly.trial("proj"):
        start = time.process_time()
        call = timed_calls(skelly.metric, rows)
    cpu = (time.process_time() - start) / rows * 1e6
    (indexed,) = (
        sqlite3.connect("proj/skelly.db").execute("SELECT count(*) FROM metrics").fetchone()
    )
    if indexed != 5 * rows:
        sys.exit(f"Only {indexed} of {5 * rows} values were indexed.")
    return {"call": call, "cpu": cpu}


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


def process_ms(code: str, folder: str) -> float:
    Path(folder, "script.py").write_text(code)
    start = time.perf_counter()
    subprocess.run([sys.executable, "script.py"], cwd=folder, check=True)
    return (time.perf_counter() - start) * 1000


def show(label: str, pairs: list[tuple[float, float]], target: float) -> None:
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(first / second for first, second in pairs)
    verdict = "met" if ratio <= target else "MISSED"
    print(f"{label:<44}{ours:>8.1f}{floor:>8.1f}{ratio:>7.2f}  at most {target}: {verdict}")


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
    print(f"{'':<44}{'skelly':>8}{'floor':>8}{'ratio':>7}")
    runs = [
        (in_fresh_process(measure_skelly, args.rows), in_fresh_process(measure_bare, args.rows))
        for _ in range(args.repeats)
    ]
    show("metric() call, median (µs)", [(a["call"], b["call"]) for a, b in runs], 1)
    show("All CPU per row, indexing included (µs)", [(a["cpu"], b["cpu"]) for a, b in runs], 2.5)
    with tempfile.TemporaryDirectory() as folder:
        starts = [(process_ms(ONE_ROW, folder), process_ms("pass", folder)) for _ in range(21)]
    show("Import, log one row, exit (ms)", starts, 10)
    long, short = (in_fresh_process(measure_memory, rows)["peak_mb"] for rows in (10**6, 10**5))
    show("Peak memory, 1M rows beside 100k (MB)", [(long, short)], 1.2)


if __name__ == "__main__":
    main()
