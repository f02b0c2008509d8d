"""How long a local sweep of trivial trials takes, beside Ray Tune with its defaults.

Each is timed as a whole command, start-up included, with the same number of trials at once, and
each trial logs one row. Ray calls outside addresses as it starts, so both run in a network
namespace that has only loopback. That needs Linux, `unshare` and `ip`.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import skelly

SKELLY = """
import skelly

@skelly.experiment
def train(x: int = 0):
    skelly.metric(loss=x)

skelly.execute(train)
"""
TUNE = """
import sys
import ray
from ray import tune

def train(config):
    tune.report({"loss": config["x"]})

trials, jobs = map(int, sys.argv[1:])
ray.init(address="local", include_dashboard=False, num_cpus=jobs, num_gpus=0, resources={"TPU": 0})
results = tune.Tuner(train, param_space={"x": tune.grid_search(list(range(trials)))}).fit()
if sorted(result.metrics["loss"] for result in results) != list(range(trials)):
    sys.exit("Ray Tune did not run every trial.")
"""
RAY_OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def seconds_offline(folder: str, *arguments: str, **variables: str) -> float:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    offline = ["unshare", *as_root, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = {name: value for name, value in os.environ.items() if name != "SKELLY_PROJECT"}
    start = time.perf_counter()
    done = subprocess.run(
        [*offline, sys.executable, *arguments],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start


def measure_skelly(trials: int, jobs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(SKELLY)
        flags = ["--grid", "x=" + ",".join(map(str, range(trials))), "--jobs", str(jobs)]
        spent = seconds_offline(folder, "-m", "skelly", "sweep", "train.py", *flags)
        if sorted(skelly.Project(Path(folder, "proj")).metrics()["loss"]) != list(range(trials)):
            sys.exit("skelly did not run every trial.")
    return spent


def measure_tune(trials: int, jobs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(TUNE)
        # Without this file in its home, Ray asks cloud metadata services where it is running.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        variables = RAY_OFFLINE | {"HOME": folder, "RAY_TMPDIR": folder}
        return seconds_offline(folder, "train.py", str(trials), str(jobs), **variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()

    # As pip leaves it. A checkout may have no bytecode, or be told not to write any.
    compileall.compile_dir(Path(skelly.__file__).parent, quiet=1)
    pairs = [
        (measure_skelly(args.trials, args.jobs), measure_tune(args.trials, args.jobs))
        for _ in range(args.repeats)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(second / first for first, second in pairs)
    label = f"{args.trials} trials, {args.jobs} at once (s)"
    verdict = "met" if ratio >= 3 else "MISSED"
    print(f"{'':<30}{'skelly':>8}{'Ray Tune':>10}{'speed-up':>10}")
    print(f"{label:<30}{ours:>8.1f}{theirs:>10.1f}{ratio:>10.1f}  at least 3: {verdict}")


if __name__ == "__main__":
    main()
