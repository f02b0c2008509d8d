"""Every test marked `gpu` and every GPU benchmark, within ten minutes and with no download.

It exits with 1 if one of them fails or runs out of time, and with 2 if there is no GPU.
"""

import argparse
import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
LIMIT_S = 570  # That leaves time to import torch first.


class Step(NamedTuple):
    """A command for Python, and the further flags with which a CPU can rehearse it."""

    name: str
    words: list[str]
    on_cpu: tuple[str, ...] = ()


BENCHMARKS = [
    Step("A ResNet18 epoch", ["benchmarks/gpu_epoch.py"], on_cpu=("--smoke",)),
    Step("Saving 500 MB", ["benchmarks/saving.py"], on_cpu=("--megabytes", "5", "--rounds", "1")),
]


def tests():
    """Naming the files spares the collection of all the others, which may need more packages."""
    found = (file for file in ROOT.glob("tests/**/test_*.py") if b"mark.gpu" in file.read_bytes())
    files = sorted(str(file.relative_to(ROOT)) for file in found)
    return Step("Tests", ["-m", "pytest", "-q", "-rsfE", "-m", "gpu", *files])


def describe_gpus():
    """Return what torch finds, if anything. A child asks, so that this process holds no GPU."""
    code = (
        "import torch; names = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))\n"
        "if torch.cuda.is_available(): print(', '.join(names), 'with torch', torch.__version__)"
    )
    asked = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    return asked.stdout.strip()


def run(words, limit_s):
    """Return how a command ended. Whatever it started ends with it."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
    environment.pop("SKELLY_ALERT_URL", None)
    process = subprocess.Popen(
        [sys.executable, *words], cwd=ROOT, env=environment, start_new_session=True
    )
    try:
        status = process.wait(limit_s)
        return f"FAILED with status {status}" if status else "ok"
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_all(steps, *, on_gpu, limit_s=LIMIT_S):
    """Run each step and print a summary; say whether all were ok."""
    deadline, results = time.monotonic() + limit_s, []
    for done, step in enumerate(steps):
        words = [*step.words, *(() if on_gpu else step.on_cpu)]
        print(f"\n== {step.name}: python {' '.join(words)}", flush=True)
        started, later = time.monotonic(), len(steps) - done - 1
        # One that hangs leaves a share of the time to those after it.
        outcome = run(words, (deadline - started) / (1 + later / 2))
        results.append((step.name, outcome, time.monotonic() - started))
    print()
    for name, outcome, seconds in results:
        print(f"{name:<40}{seconds:>6.0f} s  {outcome}")
    return all(outcome == "ok" for _, outcome, _ in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run what can run on a CPU")
    args = parser.parse_args()
    if missing := [name for name in ("torch", "pytest") if not importlib.util.find_spec(name)]:
        print(f"{sys.executable} has no {missing[0]}. Run `make install` first.", file=sys.stderr)
        return 2
    if args.rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        print("A rehearsal on the CPU. Its figures say nothing of a GPU.")
    elif gpus := describe_gpus():
        print(gpus)
    else:
        print(
            "No GPU: torch finds no CUDA or ROCm device, so nothing was run. "
            "`make test-gpu FLAGS=--rehearse` runs what it can on the CPU.",
            file=sys.stderr,
        )
        return 2
    return 0 if run_all([tests(), *BENCHMARKS], on_gpu=not args.rehearse) else 1


if __name__ == "__main__":
    sys.exit(main())
