"""What logging an image costs, beside saving the same PNG with Pillow.

Both sides start from the same data and compress at Pillow's default level, and their files are
checked to be identical. Every image is new, so none is spared by having been stored before. The
two take turns image by image, and a ratio is that of their median times. Neither waits for the
disk: skelly syncs from a thread, whose work is in the last column, the CPU of the whole process.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

import skelly

LIMIT = 1.3
IMAGES_BY_SIDE = {32: 1_000, 64: 500, 224: 150, 1_024: 12}


def photograph(random: np.random.Generator, side: int) -> np.ndarray:
    """Smooth shapes under a little grain, which compress about as a photograph does."""
    coarse = PIL.Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((side, side), PIL.Image.Resampling.BICUBIC))
    return (smooth + random.normal(0, 3, smooth.shape)).clip(0, 255).astype(np.uint8)


def from_floats(floats: np.ndarray) -> PIL.Image.Image:
    """As `torchvision.utils.save_image` converts them."""
    return PIL.Image.fromarray((floats * 255 + 0.5).clip(0, 255).transpose(1, 2, 0).astype("uint8"))


# How each kind of data is made from pixels, and how a script would make a picture of it to save.
FORMS: dict[str, tuple[Callable[[np.ndarray], Any], Callable[[Any], PIL.Image.Image]]] = {
    "PIL image": (PIL.Image.fromarray, lambda picture: picture),
    "uint8 HWC": (lambda pixels: pixels, PIL.Image.fromarray),
    "float CHW": (lambda x: np.ascontiguousarray(x.transpose(2, 0, 1) / 255, "f4"), from_floats),
}


def measure(form: str, side: int, count: int, scratch: Path) -> None:
    make, to_picture = FORMS[form]
    random = np.random.default_rng(side)
    images = [make(photograph(random, side)) for _ in range(count + 1)]
    (plain := scratch / "plain").mkdir()
    with skelly.trial(scratch / "proj") as trial:
        sides = [
            lambda step: to_picture(images[step]).save(plain / f"{step}.png"),
            lambda step: skelly.metric(iteration=step, sample=skelly.Image(images[step])),
        ]
        for call in sides:  # The first call loads code.
            call(count)
        times: list[list[float]] = [[], []]
        saving_cpu_s, started_cpu_s = 0.0, time.process_time()
        for step in range(count):
            for turn in (step % 2, 1 - step % 2):
                cpu_s, start = time.thread_time(), time.perf_counter()
                sides[turn](step)
                times[turn].append(time.perf_counter() - start)
                saving_cpu_s += (time.thread_time() - cpu_s) * (turn == 0)
        logging_cpu_s = time.process_time() - started_cpu_s - saving_cpu_s
    saved, logged = ({f.read_bytes() for f in at.iterdir()} for at in (plain, trial.dir / "media"))
    assert saved == logged and len(logged) == count + 1
    saving_ms, logging_ms = (statistics.median(each) * 1e3 for each in times)
    ratio = logging_ms / saving_ms
    print(
        f"| {side} × {side}, {form} | {saving_ms:.2f} ms | {logging_ms:.2f} ms | {ratio:.2f}× | "
        f"{LIMIT}: {'met' if ratio <= LIMIT else 'MISSED'} | {logging_cpu_s / saving_cpu_s:.2f}× |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", choices=IMAGES_BY_SIDE)
    print("| Image | Saved | Logged | Ratio | Target | All CPU |\n|---|---|---|---|---|---|")
    for side in parser.parse_args().sides or IMAGES_BY_SIDE:
        for form in FORMS:
            with tempfile.TemporaryDirectory() as scratch:
                measure(form, side, IMAGES_BY_SIDE[side], Path(scratch))


if __name__ == "__main__":
    main()
