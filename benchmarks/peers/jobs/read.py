"""The jobs that read, and the check of what they read against what was written."""

import contextlib
import gc
import importlib
import sys
import time

import adapter
import numpy as np
from workload import NAMES, rows_of, serve


def as_long(frame):
    """Reshape a tracker's own frame, wide or long, to: trial, step, name, value."""
    frame = frame.rename(columns=getattr(adapter, "COLUMNS", {}))
    if "value" in frame:
        return frame
    return frame.melt(["trial", "step"], [name for name in NAMES if name in frame], "name")


def precision(found, written) -> int:
    """Return how many bits of each float came back, or fail."""
    if np.array_equal(found, written):
        return 64
    if np.array_equal(np.float32(found), np.float32(written)):
        return 32
    sys.exit("It read back other values than were written.")


def table_of(rows: list[dict[str, float]]):
    return np.array([[row[name] for name in NAMES] for row in rows])


def check(frame, trials: int, rows: int) -> int:
    """Compare every value, with its trial, step and name. Return the floats' precision."""
    long = as_long(frame)
    if len(long) != trials * rows * len(NAMES):
        sys.exit(f"It read back {len(long):,} of {trials * rows * len(NAMES):,} values.")
    wide = long.pivot(index=["trial", "step"], columns="name", values="value").sort_index()
    if list(wide.index.get_level_values("step")) != [*range(rows)] * trials:
        sys.exit("It read back other steps than were written.")
    found = wide[list(NAMES)].to_numpy(float).reshape(trials, rows, -1)
    written = np.array([table_of(rows_of(trial, rows)) for trial in range(trials)])
    # Trackers make up their own ids, so a trial is known by its first value.
    return precision(*(both[both[:, 0, 0].argsort()] for both in (found, written)))


def check_best(best: tuple[int, float], trials: int, rows: int) -> int:
    lowest = [min(row["loss"] for row in rows_of(trial, rows)) for trial in range(trials)]
    if best[0] != np.argmin(lowest):
        sys.exit(f"It named trial {best[0]} as the best, not {np.argmin(lowest)}.")
    return precision(best[1], min(lowest))


def rehearse(readers: list[str]) -> list[str]:
    """Return every module that reading loads."""
    for reader in readers:
        getattr(adapter, reader)("proj")
    return list(sys.modules)


def timed(reader: str, trials: int, rows: int, modules: list[str]) -> dict:
    """Time the adapter's `frame` or `best`, having imported `modules` and run nothing."""
    for name in modules:
        # Some entries of sys.modules are aliases that only their own package can make.
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    gc.collect()
    start = time.perf_counter()
    answer = getattr(adapter, reader)("proj")
    seconds = time.perf_counter() - start
    bits = (check if reader == "frame" else check_best)(answer, trials, rows)
    return {"seconds": seconds, "bits": bits}


def survivors(rows: int) -> int:
    """Count the rows that came back whole."""
    if hasattr(adapter, "recover"):
        adapter.recover("proj")
    frame = adapter.frame("proj")
    if frame.empty:
        return 0
    wide = as_long(frame).pivot(index="step", columns="name", values="value")
    whole = wide.reindex(columns=NAMES).dropna()
    precision(whole.to_numpy(float), table_of(rows_of(0, rows))[whole.index.astype(int)])
    return len(whole)


def awkward(count: int) -> list[list]:
    """Return the steps and values that came back from each case."""
    frames = (adapter.frame(f"case{number}") for number in range(count))
    longs = (None if frame.empty else as_long(frame) for frame in frames)
    return [
        [] if long is None else [*zip(long["step"].tolist(), long["value"].tolist(), strict=True)]
        for long in longs
    ]


def save_frame(path: str) -> None:
    adapter.frame("proj").to_parquet(path)


if __name__ == "__main__":
    serve(rehearse, timed, survivors, awkward, save_frame)
