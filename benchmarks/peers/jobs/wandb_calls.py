"""The jobs of benchmarks/wandb_log.py: one script for W&B and for skelly's stand-in."""

import importlib
import statistics
import sys
import time

from workload import NAMES, rows_of, serve

STEP_METRIC = "global_step"
WIDE = 2000


def rows_for(way: str, rows: int) -> list[dict[str, float]]:
    """Return the rows to log. Wide ones hold as many values in all, or at least fill one."""
    if way != "wide":
        return rows_of(0, rows)
    values = [value for row in rows_of(0, max(rows, WIDE // len(NAMES))) for value in row.values()]
    starts = range(0, len(values) - WIDE + 1, WIDE)
    return [{f"layer{n}/norm": values[start + n] for n in range(WIDE)} for start in starts]


def calls_of(way: str, rows: int) -> list[tuple[dict[str, float], dict[str, object]]]:
    """Return the arguments of each call."""
    given = list(enumerate(rows_for(way, rows)))
    if way == "define_metric":
        return [({**row, STEP_METRIC: step}, {}) for step, row in given]
    if way in ("one_key", "wide"):
        return [({name: row[name]}, {"step": step}) for step, row in given for name in row]
    return [(row, {"step": step} if way == "step" else {}) for step, row in given]


def timed(module: str, way: str, rows: int) -> dict[str, float]:
    """Return the median and the mean time of a call."""
    wandb, calls = importlib.import_module(module), calls_of(way, rows)
    clock, spent = time.perf_counter_ns, []
    with wandb.init(id="trial0", config={"number": 0}):
        if way == "define_metric":
            wandb.define_metric("*", step_metric=STEP_METRIC)
        for data, options in calls:
            start = clock()
            wandb.log(data, **options)
            spent.append(clock() - start)
    return {"median_s": statistics.median(spent) / 1e9, "mean_s": statistics.mean(spent) / 1e9}


def read_back(module: str, way: str, rows: int) -> None:
    """Compare every value, and its step."""
    if module == "wandb":
        import adapter

        frame = adapter.frame(".")
    else:
        import skelly

        frame = skelly.Project("proj").metrics().rename(columns={"iteration": "step"})
    logged = rows_for(way, rows)
    if frame["step"].tolist() != list(range(len(logged))):
        sys.exit(f"{module} holds the wrong steps for {way!r}.")
    if frame[list(logged[0])].to_dict("records") != logged:
        sys.exit(f"{module} holds wrong values for {way!r}.")


if __name__ == "__main__":
    serve(timed, read_back)
