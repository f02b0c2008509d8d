"""skelly beside other trackers, in one run. Needs Linux, git, `unshare` and `ip`.

The first run installs the peers under .bench/. The exit status is 1 if a tracker failed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import environments
import report
from measures import MEASURES, Bench
from sandbox import JobError, is_isolated, isolated
from trackers import PARQUET, SKELLY, TRACKERS, Tracker

NOT_INSTALLED = "not-installed.json"


def some_of(known: list[str]):
    def parse(text: str) -> list[str]:
        chosen = text.lower().split(",")
        for name in set(chosen).difference(known):
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in chosen]

    return {"type": parse, "default": known, "help": f"some of {','.join(known)}"}


def last_line(output: str) -> str:
    """Show a failure in full, and return the line that sums it up."""
    print(output, file=sys.stderr)
    return output.strip().rpartition("\n")[2]


def install(trackers: list[Tracker], scratch: Path) -> None:
    try:
        environments.install_skelly(scratch)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stderr}\nCannot install skelly from this checkout.")
    failures = {}
    for tracker in trackers:
        try:
            if tracker.is_peer:
                environments.install_peer(tracker)
        except subprocess.CalledProcessError as error:
            failures[tracker.name] = f"pip: {last_line(error.stderr)}"
    (scratch / NOT_INSTALLED).write_text(json.dumps(failures))


def measure(bench: Bench, name: str, trackers: list[Tracker]) -> None:
    """Let the trackers take turns at one measure until each has finished or failed."""
    not_installed = json.loads((bench.scratch / NOT_INSTALLED).read_text())
    running = {tracker: MEASURES[name][0](bench, tracker) for tracker in trackers}
    spent_s = dict.fromkeys(trackers, 0.0)
    while running:
        for tracker, rounds in list(running.items()):
            result, start = bench.results[tracker], time.perf_counter()
            try:
                if tracker.name in not_installed:
                    raise JobError(not_installed[tracker.name])
                next(rounds)
            except StopIteration:
                del running[tracker]
            except JobError as error:
                result.failures[name] = last_line(str(error))
                del running[tracker]
            spent_s[tracker] += time.perf_counter() - start
    times = ", ".join(f"{tracker.name} {seconds:.0f} s" for tracker, seconds in spent_s.items())
    print(f"Measured {name}: {times}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser("benchmarks/peers", description=__doc__)
    parser.add_argument("--only", metavar="A,B", **some_of([each.name for each in TRACKERS]))
    parser.add_argument("--measure", metavar="A,B", **some_of(list(MEASURES)))
    parser.add_argument("--quick", action="store_true", help="less work and fewer rounds")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    trackers = [tracker for tracker in TRACKERS if tracker.name in args.only]

    if args.scratch is None:
        if subprocess.run(["env", *isolated(["true"])]).returncode:
            sys.exit("Cannot make a network namespace, and the peers are never run without one.")
        environments.FOLDER.mkdir(exist_ok=True)
        # Not in the system's temporary folder, which may be in memory and make syncing free.
        with tempfile.TemporaryDirectory(prefix="run-", dir=environments.FOLDER) as scratch:
            install(trackers, Path(scratch))
            again = [sys.executable, *sys.argv, f"--scratch={scratch}"]
            return subprocess.run(isolated(again)).returncode

    if not is_isolated():
        sys.exit("--scratch is for the benchmark's own use, inside its namespaces.")
    bench = Bench(args.scratch, args.quick)
    for name in args.measure:
        floors = [PARQUET] if name == "read" and SKELLY in trackers else []
        # The Parquet file comes from skelly's first round, so its turn follows skelly's.
        measure(bench, name, [*trackers[:1], *floors, *trackers[1:]])
    print(report.markdown(bench, args.measure))
    return int(any(result.failures for result in bench.results.values()))


if __name__ == "__main__":
    sys.exit(main())
