"""The jobs of benchmarks/wide_logs.py: thousands of names, in one row or in a row each."""

import atexit
import bisect
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import sqlite3
import time
from pathlib import Path

from workload import serve
from write import cpu_so_far

DATABASE = "proj/skelly.db"
PERIOD_S = 0.01
POLL_S = 0.05


def names_of(count: int) -> list[str]:
    return [f"layer{number}/norm" for number in range(count)]


def wide_rows(rows: int, names: int) -> list[dict[str, float]]:
    draw, every = random.Random(0).random, names_of(names)
    return [{name: draw() for name in every} for _ in range(rows)]


def ask(query: str, *parameters: object) -> list[tuple]:
    """Query as any SQLite client would, with no skelly to catch up first."""
    with contextlib.closing(sqlite3.connect(f"file:{DATABASE}?mode=ro", uri=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def check_sql(given: list[dict[str, float]]) -> None:
    """Count every value, and compare those of some names."""
    names = list(given[0])
    assert ask("SELECT count(*) FROM metrics") == [(len(given) * len(names),)]
    for name in names[::97]:
        found = ask("SELECT value FROM metrics WHERE name = ? ORDER BY row", name)
        assert found == [(row[name],) for row in given], name


def dumped(rows: int, names: int) -> float:
    """Return the CPU time of `json.dumps` alone."""
    given = wide_rows(rows, names)
    start = time.process_time()
    for row in given:
        json.dumps(row)
    return time.process_time() - start


def logged(rows: int, names: int) -> float:
    """Return the CPU time used before the first row. The benchmark counts all that follows."""
    atexit.register(os._exit, 0)  # Leaves out only the unloading of modules.
    import adapter

    given, began = wide_rows(rows, names), []

    def train(log) -> None:
        began.append(cpu_so_far())
        for step, row in enumerate(given):
            log(step, row)

    adapter.run("proj", 0, train)
    return began[0]


def read_back(rows: int, names: int) -> None:
    import adapter

    given = wide_rows(rows, names)
    if os.path.exists(DATABASE):
        check_sql(given)
    found = adapter.frame("proj")[names_of(names)].to_numpy().tolist()
    assert found == [list(row.values()) for row in given]


def watch(name: str, rows: int, answer) -> None:
    """Send the time of each look at the database, and how many rows it saw."""
    looks = [(time.monotonic(), 0)]
    while looks[-1][1] < rows:
        time.sleep(POLL_S)
        with contextlib.suppress(sqlite3.OperationalError):  # There is no database yet.
            ((count,),) = ask("SELECT count(*) FROM metrics WHERE name = ?", name)
            looks.append((time.monotonic(), count))
    answer.send(looks)


def paced(rows: int, names: int, holds_gil: bool) -> dict[str, float]:
    """Log a row every 10 ms. Between rows the loop sleeps, as for a GPU, or runs Python."""
    import skelly

    given, times = wide_rows(rows, names), []
    answer, sent = multiprocessing.Pipe()
    multiprocessing.Process(target=watch, args=(names_of(names)[-1], rows, sent)).start()
    with skelly.trial("proj"):
        start = time.monotonic()
        for step, row in enumerate(given):
            while (left := start + step * PERIOD_S - time.monotonic()) > 0:
                if not holds_gil:
                    time.sleep(left)
            skelly.metric(row, iteration=step)
            times.append(time.monotonic())
    exit_s = time.monotonic() - times[-1]
    seen_at, counts = zip(*answer.recv(), strict=True)
    check_sql(given)
    lags = (seen_at[bisect.bisect(counts, row)] - at for row, at in enumerate(times))
    pauses = (later - earlier for earlier, later in itertools.pairwise(times))
    return {"lag_s": max(lags), "exit_s": exit_s, "pause_s": max(pauses)}


def one_per_call(steps: int, names: int) -> dict[str, float]:
    """Return the CPU time of the calls, and of all else until the trial has closed."""
    import skelly

    given = wide_rows(steps, names)
    with skelly.trial("proj"):
        whole, own = time.process_time(), time.thread_time()
        for step, row in enumerate(given):
            for name, value in row.items():
                skelly.metric({name: value}, iteration=step)
        logging_s = time.thread_time() - own
    indexing_s = time.process_time() - whole - logging_s
    check_sql(given)
    return {"logging_s": logging_s, "indexing_s": indexing_s}


def resumed(rows: int, names: int, abandoned: int) -> dict[str, float]:
    """Return the CPU time of a trial, and of a resume that logs its last rows again."""
    import skelly

    given, start = wide_rows(rows, names), time.process_time()
    with skelly.trial("proj") as trial:
        for step, row in enumerate(given):
            if step == rows - abandoned:
                Path(trial.dir, "weights").write_text("weights")
                skelly.save_checkpoint("weights", iteration=step - 1)
            skelly.metric(row, iteration=step)
    middle = time.process_time()
    with skelly.trial("proj", resume=trial.id):
        for step in range(skelly.restore_checkpoint(lambda path: None), rows):
            skelly.metric(given[step], iteration=step)
    spent = {"first_s": middle - start, "resume_s": time.process_time() - middle}
    check_sql(given)
    return spent


if __name__ == "__main__":
    serve(dumped, logged, read_back, paced, one_per_call, resumed)
