"""The dashboard and the report file on 2,000 trials and 10 million values, in real Chromium.

"Usable" is from asking for the page until the table has rows and the first chart has points. The
floor is the same page on a project of one trial. Needs Playwright, and chromium on PATH.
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
from pathlib import Path

from playwright.sync_api import sync_playwright

import skelly

SKELLY = [sys.executable, "-m", "skelly"]
QUIET = ["background-networking", "component-update", "sync", "quic"]
SPIKE = 50.0


def log_study(project: Path, trials: int) -> None:
    os.environ["SKELLY_SNAPSHOT"] = "0"
    for number in range(trials):
        params = {"lr": 10 ** -(1 + number // 5 / 100), "width": 64 << number // 5 % 4}
        with skelly.trial(project, params | {"seed": number % 5}):
            for step in range(1000):
                a, b, c = (random.random() / 20 + 30 / (step + 30) for _ in range(3))
                skelly.metric(val_loss=a, train_loss=b, val_acc=1 - a, train_acc=1 - b, norm=c)


def log_spike(project: Path) -> None:
    with skelly.trial(project):
        for step in range(100_000):
            skelly.metric(val_loss=SPIKE if step == 61_803 else random.random())


@contextlib.contextmanager
def served(project: Path):
    command = [*SKELLY, "ui", project, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def as_file(project: Path) -> Path:
    file = project.with_suffix(".html")
    subprocess.run([*SKELLY, "report", project, "--html", file], check=True, capture_output=True)
    return file


def load(browser, address: str) -> tuple[float, float]:
    """Return the seconds until the page is usable, and the highest value in its first chart."""
    with browser.new_page(viewport={"width": 1440, "height": 2000}) as page:
        start = time.perf_counter()
        page.goto(address)
        page.locator("#trials tr[data-trial]").first.wait_for()
        chart = page.locator(".chart[data-metric=val_loss][data-points]:not([data-points='0'])")
        chart.wait_for()
        return time.perf_counter() - start, float(chart.get_attribute("data-max"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        study, spike = (
            (args.keep or Path(scratch)).resolve() / name for name in ("study", "spike")
        )
        if not study.exists():
            log_spike(spike)
            log_study(study, args.trials)
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        file = as_file(study)
        print(f"The report file has {file.stat().st_size / 1e6:.1f} MB (under 10 wanted).")
        with served(study) as large, served(spike) as small:
            pages = {"Dashboard": (large, small), "File": (file.as_uri(), as_file(spike).as_uri())}
            for label, pair in pages.items():
                loads = zip(
                    *([load(browser, each) for each in pair] for _ in range(5)), strict=True
                )
                (times, _), (floors, tops) = (zip(*each, strict=True) for each in loads)
                ours, floor = statistics.median(times), statistics.median(floors)
                print(
                    f"{label}: usable in {ours:.2f} s (first load {times[0]:.2f} s), "
                    f"{ours / floor:.1f} times one trial's {floor:.2f} s. One spike in 100,000 "
                    f"points is {'drawn' if min(tops) == SPIKE else 'MISSING'}."
                )


if __name__ == "__main__":
    main()
