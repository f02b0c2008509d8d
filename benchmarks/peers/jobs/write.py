"""The jobs that log. Each imports the tracker itself, as one must do something first."""

import atexit
import contextlib
import os
import signal
import statistics
import time
from pathlib import Path

from workload import rows_of, serve


def cpu_so_far() -> float:
    """Return the CPU seconds of this process and its helpers, whether running or ended."""
    ticks = 0
    # This PID namespace holds the benchmark, as process 1, and the tracker's processes.
    for stat in Path("/proc").glob("[0-9]*/stat"):
        if int(stat.parent.name) not in (1, os.getpid()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                ticks += sum(map(int, stat.read_text().rpartition(")")[2].split()[11:15]))
    own = os.times()
    ended = own.children_user + own.children_system
    return time.process_time() + ended + ticks / os.sysconf("SC_CLK_TCK")


def timed(rows: int) -> dict[str, float]:
    """Time each call. The benchmark counts the CPU from here until every process has ended."""
    # This runs after the tracker's exit handlers, and leaves out only the unloading of modules.
    atexit.register(os._exit, 0)
    import adapter

    given, spent, began = rows_of(0, rows), [], {}

    def train(log) -> None:
        clock = time.perf_counter_ns
        began.update(cpu=cpu_so_far(), wall=time.perf_counter())
        for step, row in enumerate(given):
            start = clock()
            log(step, row)
            spent.append(clock() - start)

    adapter.run("proj", 0, train)
    wall_s = time.perf_counter() - began["wall"]
    call_s = statistics.median(spent) / 1e9
    return {"call_s": call_s, "wall_s": wall_s, "cpu_before_s": began["cpu"]}


def fill(trials: int, rows: int) -> None:
    """Write a project to be read."""
    import adapter

    for trial in range(trials):
        given = rows_of(trial, rows)

        def train(log, given=given) -> None:
            for step, row in enumerate(given):
                log(step, row)

        if hasattr(adapter, "run_in_bulk"):
            adapter.run_in_bulk("proj", trial, given)
        else:
            adapter.run("proj", trial, train)


def killed(rows: int) -> None:
    """Log a row a millisecond, and get SIGKILL as the last call returns. Helpers are spared."""
    import adapter

    def train(log) -> None:
        for step, row in enumerate(rows_of(0, rows)):
            time.sleep(0.001)
            log(step, row)
        os.kill(os.getpid(), signal.SIGKILL)

    adapter.run("proj", 0, train)


def awkward(cases: list[list[tuple[int, float]]]) -> None:
    """Log each case's steps and values to a project of its own."""
    import adapter

    for number, points in enumerate(cases):

        def train(log, points=points) -> None:
            for step, value in points:
                log(step, {"loss": value})

        adapter.run(f"case{number}", 0, train)


if __name__ == "__main__":
    serve(timed, fill, killed, awkward)
