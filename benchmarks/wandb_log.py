"""`wandb.log` in skelly's stand-in, against W&B offline.

It runs as `make bench` does, in namespaces, with skelly's wheel and W&B in environments of their
own. peers/jobs/wandb_calls.py has the one script that both run. Every value is read back. Ratios
are medians of rounds in which the two take turns. It exits with 1 on a wrong value or a missed
target.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("peers")))

import environments
from sandbox import Sandbox, is_isolated, isolated
from trackers import SKELLY, TRACKERS

WANDB = next(tracker for tracker in TRACKERS if tracker.name == "wandb")
MODULES = {SKELLY: "skelly.interop.wandb", WANDB: "wandb"}
WAYS = {
    "plain": "`log(row)`",
    "define_metric": '`log(row)` after `define_metric("*", step_metric=)`',
    "step": "`log(row, step=)`",
    "one_key": "`log({name: value}, step=)`, five to a step",
    "wide": "`log({name: value}, step=)`, 2,000 to a step",
}
TARGET = 10


def measure(way: str, scratch: Path, rows: int, rounds: int) -> bool:
    """Print one way's row of the table, and say whether it meets the target."""
    times = {tracker: [] for tracker in MODULES}
    for _ in range(rounds):
        for tracker, module in MODULES.items():
            sandbox = Sandbox(tracker, scratch)
            job = sandbox.job("wandb_calls", "timed", module=module, way=way, rows=rows)
            sandbox.job("wandb_calls", "read_back", module=module, way=way, rows=rows)
            times[tracker].append(job.answer)
    pairs = list(zip(times[SKELLY], times[WANDB], strict=True))
    median, mean = (
        statistics.median(theirs[key] / ours[key] for ours, theirs in pairs)
        for key in ("median_s", "mean_s")
    )
    ours, theirs = (statistics.median(t["median_s"] for t in times[each]) * 1e6 for each in MODULES)
    verdict = "met" if median >= TARGET else "MISSED"
    figures = f"{ours:.1f} µs | {theirs:.0f} µs | {median:.1f}× | {mean:.1f}×"
    print(f"| {WAYS[way]} | {figures} | {verdict} |", flush=True)
    return median >= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000, help="Rows of five floats in a run.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.scratch is None:
        environments.FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="run-", dir=environments.FOLDER) as scratch:
            environments.install_skelly(Path(scratch))
            environments.install_peer(WANDB)
            again = [sys.executable, *sys.argv, f"--scratch={scratch}"]
            return subprocess.run(isolated(again)).returncode
    if not is_isolated():
        sys.exit("--scratch is for the benchmark's own use, inside its namespaces.")
    print(f"| Call | Stand-in | W&B offline | Ratio of medians | Of means | At least {TARGET}× |")
    print("|---|--:|--:|--:|--:|---|")
    are_met = [measure(way, args.scratch, args.rows, args.rounds) for way in WAYS]
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
