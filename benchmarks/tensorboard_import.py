"""The whole of `skelly import`, beside TensorBoard's Python loader merely reading the same file.

Every measurement is a fresh process, start-up included. The peer is `EventFileLoader`. Two more
give the scale: its bare parsing step, with checksums in C, and TensorBoard's Rust data server.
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
from typing import NamedTuple

import tensorboard_data_server
from tensorboard.compat.proto.event_pb2 import Event

import skelly
from skelly.interop.event_files import frame

TAGS = ["train/loss", "train/accuracy", "lr", "grad_norm", "val/loss"]
LOADER = """
import sys
from tensorboard.backend.event_processing import event_file_loader
if sys.argv[3] == "LegacyEventFileLoader":
    import google_crc32c
    from tensorboard.compat.tensorflow_stub import pywrap_tensorflow
    pywrap_tensorflow.crc32c = google_crc32c.value
loader = getattr(event_file_loader, sys.argv[3])(sys.argv[1])
count = sum(len(event.summary.value) for event in loader.Load())
assert count == int(sys.argv[2]), count
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def scalars(count: int, tags: int):
    """Yield steps, tags and values that a 32-bit float holds exactly."""
    generator = random.Random(0)
    for index in range(count):
        yield index // tags, TAGS[index % tags], generator.getrandbits(24) / 2**24


def write_run(folder: Path, count: int, tags: int) -> Path:
    """Write an event for each scalar, as `SummaryWriter.add_scalar` does."""
    folder.mkdir()
    path = folder / "events.out.tfevents.1.host"
    with open(path, "wb") as file:
        version = Event(wall_time=time.time(), file_version="brain.Event:2")
        file.write(frame(version.SerializeToString()))
        for step, tag, value in scalars(count, tags):
            event = Event(wall_time=time.time(), step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            file.write(frame(event.SerializeToString()))
    return path


def cost_of(*arguments) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{arguments} failed.")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_mb)


def data_server_s(run: Path) -> float:
    """Return the seconds until the Rust server has loaded every scalar into memory."""
    flags = ["--host=127.0.0.1", "--port=0", "--reload=once", "--checksum", "--die-after-stdin"]
    flags += ["--verbose", "--samples-per-plugin=scalars=all", f"--logdir={run}"]
    command = [tensorboard_data_server.server_binary(), *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        if not any(b"Finished load cycle" in line for line in server.stderr):
            sys.exit("The data server ended before it had loaded the run.")
        seconds = time.perf_counter() - start
        server.kill()
    return seconds


def checked_import(run: Path, count: int, tags: int) -> Cost:
    project = run.with_name(f"{run.name}-proj")
    cost = cost_of("-m", "skelly", "import", run, "--project", project)
    # Plain SQL does not catch up, so this also shows that the import did the indexing.
    database = sqlite3.connect(project / "skelly.db")
    for tag in TAGS[:tags]:
        query = "SELECT iteration, name, value FROM metrics WHERE name = ? ORDER BY iteration"
        written = (point for point in scalars(count, tags) if point[1] == tag)
        if any(a != b for a, b in zip(database.execute(query, [tag]), written, strict=True)):
            sys.exit(f"The values of {tag} differ from those written.")
    database.close()
    return cost


def show(label: str, ours: float, peer: float, target: float | None = None) -> None:
    line = f"{label:<52}{ours:>8.1f}{peer:>8.1f}{ours / peer:>7.2f}"
    if target:
        line += f"  at most {target}: {'met' if ours / peer <= target else 'MISSED'}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scalars", type=int, default=1_000_000)
    count = parser.parse_args().scalars
    compileall.compile_dir(Path(skelly.__file__).parent, quiet=1)
    print(f"{f'{count:,} scalars':<52}{'skelly':>8}{'peer':>8}{'ratio':>7}")
    for tags in (1, 5):
        with tempfile.TemporaryDirectory() as folder:
            long, short = Path(folder, "long"), Path(folder, "short")
            path = write_run(long, count, tags)
            ours = checked_import(long, count, tags)
            for loader, target in (("EventFileLoader", 1), ("LegacyEventFileLoader", None)):
                peer = cost_of("-c", LOADER, path, count, loader)
                show(f"{tags} a step, {loader}, wall (s)", ours.wall_s, peer.wall_s, target)
                show(f"{tags} a step, {loader}, CPU (s)", ours.cpu_s, peer.cpu_s, target)
            show(f"{tags} a step, the Rust data server, wall (s)", ours.wall_s, data_server_s(long))
            write_run(short, count // 10, tags)
            small = checked_import(short, count // 10, tags)
            show(
                f"{tags} a step, peak beside a tenth as many (MB)", ours.peak_mb, small.peak_mb, 1.2
            )


if __name__ == "__main__":
    main()
