"""Logging thousands of names: its cost, how far SQL lags, and what a resume takes.

It runs as `make bench` does, in namespaces, with skelly's wheel and Trackio in environments of
their own. peers/jobs/wide.py has the jobs. Every result is read back. Ratios are medians of rounds
in which the contenders take turns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("peers")))

import environments
from jobs.workload import NAMES
from sandbox import Sandbox, is_isolated, isolated
from trackers import ROWS_PER_TRIAL, SKELLY, STEPS, TRACKIO, TRIALS

WIDE = {"rows": 500, "names": 2_000}
PACED = {"rows": 800, "names": 2_000}
SPARSE = {"steps": 20, "names": 5_000}
RESUMED = {"rows": 1_000, "names": 2_000, "abandoned": 5}
ROUNDS = 3


def show(work: str, figure: float, unit: str, limit: float | None = None, detail: str = "") -> None:
    target = "" if limit is None else f"{limit:.3g}: {'met' if figure <= limit else 'MISSED'}"
    print(f"| {work} | {figure:.3g}{unit} | {target} | {detail} |", flush=True)


def median_ratio(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))


def wide(scratch: Path) -> None:
    spent: dict[str, list[float]] = {"json.dumps": [], SKELLY.name: [], TRACKIO.name: []}
    for turn in range(ROUNDS):
        spent["json.dumps"].append(Sandbox(SKELLY, scratch).job("wide", "dumped", **WIDE).answer)
        for tracker in (SKELLY, TRACKIO):
            sandbox = Sandbox(tracker, scratch)
            finished = sandbox.job("wide", "logged", **WIDE)
            spent[tracker.name].append(finished.cpu_s - finished.answer)
            if turn == 0:
                sandbox.job("wide", "read_back", **WIDE)
    values = WIDE["rows"] * WIDE["names"]
    each = {name: statistics.median(times) / values * 1e6 for name, times in spent.items()}
    for peer, limit in (("json.dumps", 1.5), (TRACKIO.name, 1 / 3)):
        ratio = median_ratio(spent[SKELLY.name], spent[peer])
        detail = f"{each[SKELLY.name]:.2f} and {each[peer]:.2f} µs a value"
        show(f"Rows of 2,000 floats: all CPU, against {peer}", ratio, "×", limit, detail)


def paced(scratch: Path) -> None:
    for loop, holds_gil in (("waits", False), ("holds the GIL", True)):
        found = Sandbox(SKELLY, scratch).job("wide", "paced", holds_gil=holds_gil, **PACED).answer
        pause = f"at most {found['pause_s'] * 1e3:.0f} ms between rows"
        show(f"Such a row every 10 ms, in a loop that {loop}: lag", found["lag_s"], " s", 2, pause)
        show("The exit", found["exit_s"], " s", 2)


def sparse(scratch: Path) -> None:
    jobs = (Sandbox(SKELLY, scratch).job("wide", "one_per_call", **SPARSE) for _ in range(ROUNDS))
    logging, indexing = zip(*(job.answer.values() for job in jobs), strict=True)
    ours, theirs = (statistics.median(s) / SPARSE["steps"] * 1e3 for s in (indexing, logging))
    work = "5,000 names, one per call: indexing against logging"
    show(work, median_ratio(indexing, logging), "×", 1, f"{ours:.0f} and {theirs:.0f} ms a step")


def resume(scratch: Path) -> None:
    first, again = Sandbox(SKELLY, scratch).job("wide", "resumed", **RESUMED).answer.values()
    work = "Resuming the last 5 of 1,000 wide rows: CPU, against the first run"
    show(work, again / first, "×", None, f"{again:.2f} and {first:.2f} s")


def step(scratch: Path) -> None:
    torch_folder = str(environments.packages_in(Path(sys.prefix)))
    race = {"pairs": ROUNDS, "steps": STEPS, "torch_folder": torch_folder}
    sandbox = Sandbox(SKELLY, scratch)
    pairs = sandbox.job("train", "race", **race).answer
    sandbox.job("read", "timed", reader="frame", trials=ROUNDS, rows=STEPS, modules=())
    slower = [(pair["wall"][0] / pair["wall"][1] - 1) * 100 for pair in pairs]
    cpu = statistics.mean((pair["cpu"][0] / pair["cpu"][1] - 1) * 100 for pair in pairs)
    detail = f"{min(slower):.1f}% to {max(slower):.1f}%; {cpu:.1f}% more CPU"
    show("A 1 ms step, logged every step, is slower by", statistics.mean(slower), "%", 4, detail)


def disk(scratch: Path) -> None:
    sandbox, size = Sandbox(SKELLY, scratch), {"trials": TRIALS, "rows": ROWS_PER_TRIAL}
    empty = sandbox.bytes_on_disk()
    sandbox.job("write", "fill", **size)
    sandbox.job("read", "timed", reader="frame", modules=(), **size)
    values = TRIALS * ROWS_PER_TRIAL * len(NAMES)
    indexed = (sandbox.repository / "proj/skelly.db").stat().st_size / values
    whole = (sandbox.bytes_on_disk() - empty) / values
    show("Bytes per value, rows of five", whole, "", 70, f"{indexed:.1f} in the index")


MEASURES = {measure.__name__: measure for measure in (wide, paced, sparse, resume, step, disk)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.scratch is None:
        environments.FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="run-", dir=environments.FOLDER) as scratch:
            environments.install_skelly(Path(scratch))
            if "wide" in args.measure:
                environments.install_peer(TRACKIO)
            again = [sys.executable, *sys.argv, f"--scratch={scratch}"]
            return subprocess.run(isolated(again)).returncode
    if not is_isolated():
        sys.exit("--scratch is for the benchmark's own use, inside its namespaces.")
    print("| Work | Figure | At most | |\n|---|--:|---|---|")
    for name in args.measure:
        MEASURES[name](args.scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
