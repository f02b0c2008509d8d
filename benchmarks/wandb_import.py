"""The time and memory of `skelly import` on a W&B run, at three sizes, with every value checked.

Every measurement is a fresh process, start-up and indexing included. The run is written as W&B 0.32
writes one: each row comes with two summary records, and here every tenth with a line of console.
"""

import argparse
import compileall
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import skelly

sys.path.append(str(Path(__file__).parents[1] / "tests" / "plugins"))
import wandb_files

NAMES = ["train/loss", "train/accuracy", "lr", "grad_norm", "val/loss"]
MAX_GROWTH = 1.2


def logged(count: int):
    generator = random.Random(0)
    for step in range(count):
        yield step, {name: generator.random() for name in NAMES}


def records(count: int):
    clock = wandb_files.summary({"_wandb": {"runtime": 1}, "_runtime": 1}, nested=True)
    yield wandb_files.run("abc", config={"lr": 0.1})
    for step, values in logged(count):
        yield clock
        yield wandb_files.summary(values | {"_step": step}, nested=True)
        yield wandb_files.row(step, values)
        if not step % 10:
            yield wandb_files.printed(f"step {step}\n")
    yield wandb_files.ended()


def measured(folder: Path) -> tuple[float, float, float]:
    """Return an import's wall time, CPU time and peak memory in MB."""
    words = ["-m", "skelly", "import", folder / "wandb", "--project", folder / "proj"]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit("The import failed.")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_mb


def check(project: Path, count: int) -> None:
    # Plain SQL does not catch up, so this also shows that the import did the indexing.
    database = sqlite3.connect(project / "skelly.db")
    for name in NAMES:
        query = "SELECT iteration, value FROM metrics WHERE name = ? ORDER BY iteration"
        written = ((step, values[name]) for step, values in logged(count))
        if any(a != b for a, b in zip(database.execute(query, [name]), written, strict=True)):
            sys.exit(f"The values of {name} differ from those written.")
    database.close()
    (log,) = project.glob("trials/*/log.txt")
    with open(log) as lines:
        printed = (f"step {step}\n" for step in range(0, count, 10))
        if any(a != b for a, b in zip(lines, printed, strict=True)):
            sys.exit("The console differs from that written.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="in the largest run")
    most = parser.parse_args().rows
    compileall.compile_dir(Path(skelly.__file__).parent, quiet=1)
    headings = ("rows", "values", "file (MB)", "wall (s)", "CPU (s)", "peak (MB)", "again (s)")
    print("".join(f"{heading:>12}" for heading in headings))
    peaks = []
    for count in (most // 25, most // 5, most):
        with tempfile.TemporaryDirectory() as folder:
            file = wandb_files.write_session(records(count), under=Path(folder, "wandb"))
            wall_s, cpu_s, peak_mb = measured(Path(folder))
            again_s, _, _ = measured(Path(folder))
            check(Path(folder, "proj"), count)
            figures = (file.stat().st_size / 1e6, wall_s, cpu_s, peak_mb, again_s)
        peaks.append(peak_mb)
        counts = f"{count:>12,}{count * len(NAMES):>12,}"
        print(counts + "".join(f"{figure:>12.1f}" for figure in figures), flush=True)
    growth = peaks[-1] / peaks[0]
    verdict = "met" if growth <= MAX_GROWTH else "MISSED"
    print(f"25 times the rows take {growth:.2f} times the memory; at most {MAX_GROWTH}: {verdict}")


if __name__ == "__main__":
    main()
