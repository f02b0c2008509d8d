"""The jobs of benchmarks/wandb_log.py: one script for W&B and for skelly's stand-in."""

import importlib
import statistics
import time

from workload import NAMES, rows_of, serve

STEP_METRIC = "global_step"


def calls_of(way: str, rows: int) -> list[tuple[dict[str, float], dict[str, object]]]:
    """Return the arguments of each call."""
    given = list(enumerate(rows_of(0, rows)))
    if way == "define_metric":
        return [({**row, STEP_METRIC: step}, {}) for step, row in given]
    if way == "one_key":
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


def read_back(module: str, rows: int) -> None:
    """Compare every value, and its step."""
    if module == "wandb":
        import adapter

        frame = adapter.frame(".")
    else:
        import skelly

        frame = skelly.Project("proj").metrics().rename(columns={"iteration": "step"})
    assert frame["step"].tolist() == list(range(rows))
    assert frame[list(NAMES)].to_dict("records") == rows_of(0, rows)


if __name__ == "__main__":
    serve(timed, read_back)
