"""The dashboard and the report file at scale, in real Chromium, each beside a one-trial project.

"Usable" is from asking for the page until the list has trials and the first chart has drawn points,
in a fresh browser context of 1440 by 900. Bytes are those of every response until then, headers
included, as sent. "The chart" is the part of that time after the list has appeared. The index is
built, but each load has a new server, so that no cache of answers helps. Times are medians of five
loads, alternating with the floor's. Journals are written directly. Needs Playwright, chromium on
PATH, and about 3 GB of disk.
"""

import argparse
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import orjson
from playwright.sync_api import sync_playwright

import skelly
from skelly.folder.record import Attempt, Record, timestamp

SKELLY = [sys.executable, "-m", "skelly"]
QUIET = ["background-networking", "component-update", "sync", "quic"]
STARTED = 1.7e9
LOADS, WATCH_S = 5, 5
STEPS, WIDE_EVERY = 200, 20
MAIN = ("train/loss", "val/loss", "val/acc", "lr")
DRAWN = ".chart[data-points]:not([data-points='0'])"


def line(step: int, values: dict[str, float]) -> bytes:
    row = {"iteration": step, "logged_at": STARTED + step, "values": values}
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def write_trial(project: Path, number: int, lines: Iterable[bytes]) -> None:
    attempt = Attempt.new(1, None)
    attempt.status = "completed"
    attempt.started_at, attempt.ended_at = timestamp(STARTED + number), timestamp(STARTED + 2e6)
    record = Record.new(attempt)
    record.params = {"lr": 0.1 / (1 + number // 20), "width": 64 << number // 5 % 4}
    record.params |= {"seed": number % 5}
    folder = project / "trials" / record.id
    folder.mkdir(parents=True)
    (folder / "trial.json").write_bytes(record.encode())
    with (folder / "metrics.jsonl").open("wb") as journal:
        journal.writelines(lines)


def wide_lines(number: int, metrics: int) -> Iterator[bytes]:
    """Four metrics at every step, and all the rest at every twentieth."""
    rng = random.Random(number)
    parts = ("attn.q", "attn.k", "attn.v", "mlp.up", "mlp.down")
    names = [
        f"{('grad', 'weight')[n % 2]}/layer.{n // 10}/{parts[n // 2 % 5]}"
        for n in range(metrics - len(MAIN))
    ]
    floor = rng.random() / 5
    for step in range(STEPS):
        loss = floor + 20 / (step + 20) + rng.random() / 30
        values = dict(zip(MAIN, (loss, loss * 1.1, 1 - loss / 1.3, 1 / (step + 1)), strict=True))
        if step % WIDE_EVERY == 0:
            values |= {name: round(rng.random(), 4) for name in names}
        yield line(step, values)


def long_lines(number: int, points: int) -> Iterator[bytes]:
    rng = random.Random(number)
    return (line(step, {"loss": 1e4 / (step + 1e4) + rng.random() / 5}) for step in range(points))


def write_projects(folder: Path, args: argparse.Namespace) -> None:
    shapes = {
        "one": (1, wide_lines, len(MAIN)),
        "wide": (args.trials, wide_lines, args.metrics),
        "long": (10, long_lines, args.points),
    }
    for name, (trials, lines, size) in shapes.items():
        if not (folder / name).exists():
            for number in range(trials):
                write_trial(folder / name, number, lines(number, size))
        subprocess.run([*SKELLY, "index", folder / name], check=True, capture_output=True)


@contextlib.contextmanager
def served(project: Path):
    command = [*SKELLY, "ui", project, "--port", "0", "--no-open"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            urllib.request.urlopen(address).close()  # The address is printed before it answers.
            yield address
        finally:
            server.terminate()


def as_file(project: Path) -> Path:
    file = project.with_suffix(".html")
    subprocess.run([*SKELLY, "report", project, "--html", file], check=True, capture_output=True)
    return file


class Load(NamedTuple):
    seconds: float
    chart_s: float
    size: int


@contextlib.contextmanager
def opened(browser, address: str):
    """Yield a usable page, what that took, and the list of its finished requests."""
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        page.set_default_timeout(120_000)
        finished = []
        page.on("requestfinished", lambda each: finished.append(each))
        start = time.perf_counter()
        page.goto(address)
        page.locator("[data-trial]").first.wait_for()
        listed = time.perf_counter()
        page.locator(DRAWN).first.wait_for()
        end = time.perf_counter()
        yield page, Load(end - start, end - listed, sum(sizes(finished))), finished


def sizes(requests: list) -> list[int]:
    found = [each.sizes() for each in list(requests) if each.url.startswith("http")]
    return [each["responseHeadersSize"] + each["responseBodySize"] for each in found]


def load(browser, source: Path, view: str) -> Load:
    """Open a project or a report file."""
    home = served(source) if source.is_dir() else contextlib.nullcontext(source.as_uri())
    with home as address, opened(browser, f"{address}#{view}") as (_, taken, _):
        return taken


def compare(browser, title: str, source: Path, floor: Path, view: str = "") -> None:
    rounds = [[load(browser, each, view) for each in (source, floor)] for _ in range(LOADS)]
    ours, least = (
        Load(*map(statistics.median, zip(*loads, strict=True)))
        for loads in zip(*rounds, strict=True)
    )
    print(
        f"{title}: usable in {ours.seconds:.2f} s, {ours.seconds / least.seconds:.1f} times one "
        f"trial's {least.seconds:.2f} s. The chart took {ours.chart_s:.2f} s"
        + (f", and {ours.size / 1e6:.2f} MB came before it." if ours.size else ".")
    )


def watch(browser, address: str, project: Path) -> None:
    """Count what the page is sent while nothing happens, and then while one trial logs."""
    with opened(browser, address) as (page, _, finished):
        page.wait_for_timeout(WATCH_S * 1000)
        finished.clear()
        page.wait_for_timeout(WATCH_S * 1000)
        print(f"Idle: the largest reply has {max(sizes(finished))} bytes (under 1,000 wanted).")
        before = set((project / "trials").iterdir())
        with skelly.trial(project, {"lr": 1.0, "width": 64, "seed": 0}):
            for step in range(2 * WATCH_S):
                if step == WATCH_S:
                    finished.clear()
                skelly.metric(**dict.fromkeys(MAIN, 1 / (step + 2)))
                page.wait_for_timeout(1000)
            print(f"With a trial running: {sum(sizes(finished)) / WATCH_S / 1e3:.1f} kB a second.")
    (added,) = set((project / "trials").iterdir()) - before
    shutil.rmtree(added)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--metrics", type=int, default=3000)
    parser.add_argument("--points", type=int, default=1_000_000, help="in each of ten curves")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    args = parser.parse_args()
    os.environ["SKELLY_SNAPSHOT"] = "0"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = (args.keep or Path(scratch)).resolve()
        write_projects(folder, args)
        one, wide, long = (folder / name for name in ("one", "wide", "long"))
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        title = f"{args.trials:,} trials of {args.metrics:,} metrics"
        print("Wanted: usable in 2 s on under 1 MB, and the chart of long curves in 1 s.")
        compare(browser, title, wide, one)
        with served(wide) as address:
            watch(browser, address, wide)
        compare(browser, f"Ten curves of {args.points:,} points", long, one, "selected=*")
        start = time.perf_counter()
        file = as_file(wide)
        seconds, size = time.perf_counter() - start, file.stat().st_size / 1e6
        print(f"The report file took {seconds:.1f} s, and has {size:.1f} MB (under 10 wanted).")
        compare(browser, f"{title}, as a file", file, as_file(one))


if __name__ == "__main__":
    main()
