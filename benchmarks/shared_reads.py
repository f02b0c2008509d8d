"""System calls to read 5,000 finished trials on a shared filesystem, counted by strace.

Every call of every thread counts. A command's cost for each trial is its count less that on a
project of 100 trials, over the difference in trials, since starting Python takes thousands. Each
is run twice before, as on any day but a project's first. A poll's cost is all the calls between
two moments at which the reader is idle, over the polls between them.
"""

import argparse
import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil
import scale_trials

FEW = 100
POLLS = 5
PER_TRIAL, PER_POLL = 2, 500
SKELLY = [sys.executable, "-m", "skelly"]
CALL = re.compile(r"^\d+ +(\w+)\(", re.MULTILINE)


def write_project(path: Path, trials: int, provenance: dict) -> scale_trials.Study:
    scale_trials.RUNNING = 0
    return scale_trials.write_study(path, trials, provenance)


def strace(log: Path) -> list[str]:
    return ["strace", "-f", "-qq", "-s", "0", "-o", str(log)]


def calls_of(study: scale_trials.Study, words: list[str], log: Path) -> Counter[str]:
    command = [*SKELLY, words[0], str(study.path), *words[1:]]
    for _ in range(2):
        subprocess.run(command, check=True, capture_output=True)
    done = subprocess.run([*strace(log), *command], check=True, capture_output=True, text=True)
    expected = f"{study.trials:,} trials" if words[0] == "ls" else study.best_id
    if expected not in done.stdout:
        raise SystemExit(f"`skelly {words[0]}` did not print {expected!r}.")
    return Counter(CALL.findall(log.read_text()))


@contextlib.contextmanager
def traced(log: Path, *words: object, **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([*strace(log), *SKELLY, *map(str, words)], **options) as tracer:
        try:
            yield tracer
        finally:
            for reader in psutil.Process(tracer.pid).children():
                reader.send_signal(signal.SIGKILL)


def calls_since(log: Path, offset: int) -> Counter[str]:
    return Counter(CALL.findall(log.read_bytes()[offset:].decode()))


def dashboard_polls(project: Path, log: Path) -> Counter[str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with traced(log, "ui", project, "--port", 0, text=True, **pipes) as server:
        address = server.stdout.readline().strip()
        opener.open(f"{address}api/overview").read()
        poll = f"{address}api/version"
        while not (version := json.load(opener.open(poll))["version"]):
            pass  # It is still looking at the trials.
        opener.open(f"{poll}?since={version}")  # Under strace, loading may count as a pause.
        offset = log.stat().st_size
        for _ in range(POLLS):
            time.sleep(1)  # As the page does.
            if opener.open(f"{poll}?since={version}").status != 204:
                raise SystemExit("The dashboard saw a change.")
        return calls_since(log, offset)


def watch_polls(project: Path, log: Path) -> Counter[str]:
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def wait_for_frame() -> None:
        seen = b""
        while b"q quits" not in seen:
            seen += os.read(ours, 2**16)

    with traced(log, "watch", project, env=os.environ | {"TERM": "xterm"}, **terminal):
        wait_for_frame()
        offset = log.stat().st_size
        for _ in range(POLLS):
            wait_for_frame()
        return calls_since(log, offset)


def print_row(work: str, calls: Counter[str], count: int, unit: str, target: int) -> None:
    each = calls.total() / count
    most = ", ".join(f"{name} {number / count:.2f}" for name, number in calls.most_common(3))
    verdict = "met" if each <= target else "MISSED"
    print(f"| {work} | {each:,.2f} {unit} | {most} | {target} | {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5_000)
    args = parser.parse_args()
    if not shutil.which("strace"):
        raise SystemExit("This needs strace.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"SKELLY_CACHE_DIR": f"{scratch}/cache", "SKELLY_SHARED_FS": "1"}
        scale_trials.run("-c", scale_trials.START, f"{scratch}/real")
        (real,) = Path(scratch).glob("real/trials/*/trial.json")
        provenance, log = json.loads(real.read_bytes())["provenance"], Path(scratch, "calls")
        few, many = (
            write_project(Path(scratch, str(n)), n, provenance) for n in (FEW, args.trials)
        )
        print("| Work | System calls | Mostly | Target | |\n|---|--:|---|--:|---|")
        for words in (["ls"], ["report"], ["show", "best"]):
            calls = calls_of(many, words, log)
            calls.subtract(calls_of(few, words, log))
            print_row(f"`skelly {words[0]}`", calls, many.trials - FEW, "a trial", PER_TRIAL)
        print_row("An idle dashboard", dashboard_polls(many.path, log), POLLS, "a poll", PER_POLL)
        print_row("An idle `skelly watch`", watch_polls(many.path, log), POLLS, "a poll", PER_POLL)


if __name__ == "__main__":
    main()
