"""Reading at the usual size and at ten times it: time and peak memory, in fresh processes.

Journals are written directly, in the format of docs/reference/format.md, and a project's
trials share one
journal through hard links. The first index of each project is timed as its rebuild. Memory is what
the work adds to the process, at its peak. Every result is checked. Needs Linux, and at full size
about 8 GB of disk and 4 GB of memory.
"""

import argparse
import compileall
import contextlib
import importlib
import io
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

import skelly
from skelly.cli.main import main as skelly_main
from skelly.folder.record import Attempt, Record, timestamp

STARTED = 1.7e9
EVERY = 1000  # A validation metric is logged once in this many rows.
ROWS_PER_NAME = 100
PATIENCE_S = 20  # Work is not repeated once it has taken this long.
# Growth is allowed this much for noise, beyond the job's own.
NOISE, NOISE_S, NOISE_MB = 1.25, 0.02, 16
# The peak of a smaller frame is mostly what pandas and SQLite need for themselves.
LARGE_FRAME_MB = 50


def level(row: int) -> float:
    """Return a float of full length that is lowest in row 0."""
    return (row * 0.6180339887498949) % 1 + 1 / 3


def dense_rows(size: int) -> Iterator[dict]:
    for row in range(size):
        x = level(row)
        values = {"loss": x, "acc": 2 - x, "grad_norm": 3 * x, "lr_now": x / 100, "speed": 900 + x}
        yield values if row % EVERY else values | {"val_loss": x}


def typed_rows(size: int) -> Iterator[dict]:
    for row in range(size):
        x = level(row)
        yield {
            "loss": x if row % EVERY else 1,
            "ok": x < 1,
            "note": f"batch {row}",
            "mixed": x if row % 2 else "skipped",
        }


def long_rows(size: int) -> Iterator[dict]:
    for row in range(size):
        yield {"loss": level(row)} if row % EVERY else {"loss": level(row), "val_loss": level(row)}


def names(count: int) -> list[str]:
    return ["loss", *(f"layer{number}/norm" for number in range(1, count))]


def wide_rows(size: int) -> Iterator[dict]:
    every = names(size)
    return (dict.fromkeys(every, level(row)) for row in range(ROWS_PER_NAME))


def sparse_rows(size: int) -> Iterator[dict]:
    every = names(size)
    return ({name: level(row)} for row in range(ROWS_PER_NAME) for name in every)


class Shape(NamedTuple):
    """A kind of project. `size` is the usual one, in `unit`s for each trial."""

    trials: int
    size: int
    unit: str
    rows: Callable[[int], Iterator[dict]]


SHAPES = {
    "floats": Shape(100, 20_000, "rows of five floats", dense_rows),
    "typed": Shape(20, 20_000, "rows of text, booleans and mixed types", typed_rows),
    "long": Shape(1, 1_000_000, "rows", long_rows),
    "wide": Shape(1, 1_000, "names, all in each of 100 rows", wide_rows),
    "sparse": Shape(1, 1_000, "names, one a row, 100 times each", sparse_rows),
}


def write_project(project: Path, shape: Shape, size: int) -> None:
    """Write the trials, and beside them what a reader must find in one of them."""
    project.mkdir(parents=True)
    journal = project / ".journal"
    found = {
        "trials": shape.trials,
        "rows": 0,
        "best": math.inf,
        "loss": [0, 0],
        "val_loss": [0, 0],
    }
    with journal.open("wb") as file:
        for row, values in enumerate(shape.rows(size)):
            iteration = row // size if shape.rows is sparse_rows else row
            line = {"iteration": iteration, "logged_at": STARTED + row / 1000, "values": values}
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            for name in ("loss", "val_loss"):
                if name in values:
                    found[name][0] += 1
                    found[name][1] += values[name]
            found["best"] = min(found["best"], values.get("loss", math.inf))
            found["rows"] += 1
    for number in range(shape.trials):
        params = {"lr": 0.1 / (1 + number // 5), "seed": number % 5, "arch": "ResNet18"}
        params |= {"augment": number // 5 % 2 == 0, "milestones": [10, 15]}
        attempt = Attempt.new(1, None)
        attempt.status = "completed"
        attempt.started_at, attempt.ended_at = timestamp(STARTED + number), timestamp(STARTED + 1e4)
        record = Record.new(attempt)
        record.params = params
        folder = project / "trials" / record.id
        folder.mkdir(parents=True)
        (folder / "trial.json").write_bytes(record.encode())
        os.link(journal, folder / "metrics.jsonl")
    journal.unlink()
    (project / ".expected.json").write_text(json.dumps(found))


def command(*arguments: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = skelly_main(list(map(str, arguments)))
    if status:
        sys.exit(f"skelly {arguments[0]} failed.")
    return output.getvalue()


def whole_frame(project: Path):
    try:
        return skelly.Project(project).metrics()
    except skelly.SkellyError as error:
        return error


def saved_frame(project: Path) -> Path:
    from skelly.postprocess.tables.parquet import save_project

    return save_project(skelly.Project(project))


def exported(project: Path, name: str, *flags: str) -> str:
    with tempfile.TemporaryDirectory(dir=project.parent) as folder:
        return command("export", project, Path(folder, name), *flags)


def dashboard_data(project: Path) -> dict:
    """Gather what the dashboard asks for before its first chart."""
    from skelly.dashboard import data
    from skelly.dashboard.confinement import confined
    from skelly.dashboard.parts import ANSWERS
    from skelly.dashboard.query import Query
    from skelly.postprocess.view import View

    def gather(whole: View) -> dict:
        view = confined(whole)
        for name in ("overview", "verdict"):
            data.to_json(ANSWERS[name](view, Query({"metric": "loss"})))
        lines = [{"key": "first", "trials": [view.trials[0].id]}]
        [curve] = ANSWERS["curves"](view, Query({"metrics": ["loss"], "lines": lines}))["curves"]
        return curve["stretches"]

    return View.read(skelly.Project(project).index, gather)


def holds(frame, found: dict, name: str = "loss") -> bool:
    count, total = (found["trials"] * each for each in found[name])
    return frame[name].count() == count and math.isclose(frame[name].sum(), total)


def is_whole(frame, found: dict) -> bool:
    if isinstance(frame, skelly.SkellyError):
        return "names=" in str(frame) and found["rows"] > found["loss"][0]  # Only if sparse.
    return len(frame) == found["trials"] * found["rows"] and holds(frame, found)


def is_saved(path: Path, found: dict) -> bool:
    import pandas as pd

    frame = pd.read_parquet(path, columns=["loss"])
    path.unlink()
    return is_whole(frame, found)


def is_indexed(project: Path, found: dict) -> bool:
    trials = skelly.Project(project).index.read(lambda reader: reader.trials())
    return [trial.row_count for trial in trials] == [found["rows"]] * found["trials"]


def indexed(project: Path) -> Path:
    command("index", project)
    return project


def shows_best(text: str, found: dict) -> bool:
    return f"{found['best']:.3f}" in text


class Work(NamedTuple):
    """What is measured, the check of its result, and the modules that are loaded beforehand."""

    run: Callable
    check: Callable
    imports: tuple[str, ...] = ("skelly.postprocess.project",)


FRAMES = (
    "skelly.postprocess.tables.parquet",
    "skelly.postprocess.tables.frames",
    "pyarrow.parquet",
)
WORKS = {
    "index": Work(indexed, is_indexed),
    "metrics()": Work(whole_frame, is_whole, FRAMES),
    "df_from_proj": Work(lambda p: skelly.df_from_proj(p), is_whole, FRAMES),
    "save_proj": Work(saved_frame, is_saved, FRAMES),
    "one metric": Work(lambda p: skelly.Project(p).metrics("loss"), holds, FRAMES),
    "one sparse metric": Work(
        lambda p: skelly.Project(p).metrics("val_loss"),
        lambda frame, found: holds(frame, found, "val_loss"),
        FRAMES,
    ),
    "trials()": Work(
        lambda p: skelly.Project(p).trials(),
        lambda frame, found: list(frame["loss.min"]) == [found["best"]] * found["trials"],
        FRAMES,
    ),
    "best": Work(
        lambda p: skelly.Project(p).best("loss"), lambda best, found: best.value == found["best"]
    ),
    "summary": Work(
        lambda p: skelly.Project(p).summary("loss", at="best"),
        lambda frame, found: math.isclose(frame["mean"][0], found["best"]),
        FRAMES,
    ),
    "report": Work(lambda p: command("report", p, "--metric", "loss"), shows_best),
    "show": Work(lambda p: command("show", p, "last"), shows_best),
    "plot": Work(
        lambda p: command("plot", p, "--metric", "loss"),
        lambda text, _: "loss by iteration" in text and "No values" not in text,
        ("skelly.report.terminal.plot",),
    ),
    "export": Work(
        lambda p: exported(p, "rows.jsonl"),
        lambda text, found: f"Wrote {found['rows']:,} rows" in text,
        ("skelly.exporters.formats",),
    ),
    "dashboard": Work(
        dashboard_data,
        lambda curve, found: (
            (sum(curve.get("count", [len(curve["mean"])])), min(curve.get("low", curve["mean"])))
            == (found["loss"][0], found["best"])
        ),
        ("skelly.dashboard.data",),
    ),
}

# How many times the time and the memory of each work may grow, for each shape.
GROWS, FLAT, STREAMS = (10, 10), (1, 1), (10, 1)
WHOLE = dict.fromkeys(["metrics()", "df_from_proj", "save_proj"], GROWS)
VIEWS = dict.fromkeys(["report", "show", "plot", "dashboard"], GROWS)
RANKS = ["trials()", "best", "summary"]
BY_NAME = {"one metric": FLAT} | dict.fromkeys([*RANKS, *VIEWS, "export"], GROWS)
PLAN = {
    "floats": {"index": STREAMS, **WHOLE, "one metric": GROWS, "one sparse metric": GROWS}
    | {"best": FLAT},
    "typed": {"index": STREAMS, **WHOLE},
    "long": {"index": STREAMS, "metrics()": GROWS, "one sparse metric": GROWS}
    | dict.fromkeys(RANKS, FLAT)
    | {**VIEWS, "export": STREAMS},
    "wide": {"index": GROWS, "metrics()": GROWS, **BY_NAME},
    # Its frame has a hundred times the cells, nearly all of them gaps.
    "sparse": {"index": GROWS, "metrics()": (100, 100), **BY_NAME},
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    frame_mb: float | None
    refused: bool


def resident_mb(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def measure_here(name: str, project: Path) -> Cost:
    work = WORKS[name]
    for module in work.imports:
        importlib.import_module(module)
    before, start = resident_mb("VmRSS"), time.perf_counter()
    result = work.run(project)
    seconds, peak = time.perf_counter() - start, resident_mb("VmHWM")
    if not work.check(result, json.loads((project / ".expected.json").read_text())):
        sys.exit(f"{name} read the wrong values from {project}.")
    size = frame_mb(result) if name in WHOLE and hasattr(result, "columns") else None
    return Cost(seconds, peak - before, size, isinstance(result, skelly.SkellyError))


def frame_mb(frame) -> float:
    """Count a parameter's list once, as its rows share it; pandas would count it for each."""
    sizes = (column.memory_usage(deep=name != "milestones") for name, column in frame.items())
    return sum(sizes) / 1e6


def measure(name: str, project: Path, repeats: int) -> Cost:
    """Return the quickest of some fresh processes, so that both sizes read from the file cache."""
    costs: list[Cost] = []
    while len(costs) < repeats and sum(cost.seconds for cost in costs) < PATIENCE_S:
        child = [sys.executable, __file__, "--measure", name, project]
        output = subprocess.run(child, check=True, stdout=subprocess.PIPE).stdout
        costs.append(Cost(*json.loads(output)))
    return min(costs, key=lambda cost: cost.seconds)


def prepare(folder: Path, kind: str, size: int) -> tuple[Path, Cost]:
    """Return a project and the cost of its first index, building it unless it was kept."""
    project, record = folder / f"{kind}-{size}", folder / f"{kind}-{size}.json"
    if not record.exists():
        shutil.rmtree(project, ignore_errors=True)
        write_project(project, SHAPES[kind], size)
        record.write_text(json.dumps(measure("index", project, 1)))
    return project, Cost(*json.loads(record.read_text()))


def table_row(name: str, small: Cost, large: Cost, growth: tuple[int, int]) -> list[str]:
    slower, larger = growth
    met = large.seconds <= slower * NOISE * small.seconds + NOISE_S
    met &= large.megabytes <= larger * NOISE * small.megabytes + NOISE_MB
    target, share = f"time {slower}×, memory {larger}×", ""
    if large.refused:
        target, met = "too large: refused within 2 s", large.seconds < 2
    elif large.frame_mb:
        share = f"{large.megabytes / large.frame_mb:.2f}"
        if large.frame_mb >= LARGE_FRAME_MB:
            target += ", under 2 frames"
            met &= large.megabytes < 2 * large.frame_mb
    return [
        name,
        f"{small.seconds:.3f} → {large.seconds:.3f}",
        f"{large.seconds / small.seconds:.1f}",
        f"{small.megabytes:,.0f} → {large.megabytes:,.0f}",
        f"{large.megabytes / max(small.megabytes, 1):.1f}",
        share,
        target,
        "met" if met else "MISSED",
    ]


def report(folder: Path, kind: str, scale: float, repeats: int) -> None:
    shape = SHAPES[kind]
    size = max(2, round(shape.size * scale))
    projects, indexing = zip(*(prepare(folder, kind, n) for n in (size, 10 * size)), strict=True)
    print(f"\n{shape.trials} trial(s) of {size:,} → {10 * size:,} {shape.unit}\n")
    print("| Work | Seconds | Ratio | Peak MB | Ratio | Peak ÷ frame | Target | |")
    print("|---|--:|--:|--:|--:|--:|---|---|")
    costs = {}
    for name, growth in PLAN[kind].items():
        small, large = (
            indexing if name == "index" else (measure(name, p, repeats) for p in projects)
        )
        if name == "save_proj":
            large = large._replace(frame_mb=costs["df_from_proj"].frame_mb)
        costs[name] = large
        print(f"| {' | '.join(table_row(name, small, large, growth))} |", flush=True)
    if kind == "floats":
        # With the three built-in columns, one metric is two thirds of the whole frame's bytes.
        shares = {"one metric": 0.75, "one sparse metric": 0.1}
        for name, limit in shares.items():
            share = costs[name].seconds / costs["metrics()"].seconds
            verdict = "met" if share <= limit else "MISSED"
            print(f"| {name} ÷ metrics() | | {share:.3f} | | | | at most {limit} | {verdict} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="0.1 for a tenth of every size")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse projects")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3, help="of work that is quick enough")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure_here(args.measure[0], Path(args.measure[1]))))
        return
    compileall.compile_dir(Path(skelly.__file__).parent, quiet=1)
    print(f"Targets allow {NOISE - 1:.0%}, {NOISE_S} s and {NOISE_MB} MB for noise.")
    print(f"The peak has a target beside a frame of {LARGE_FRAME_MB} MB or more.")
    for kind in args.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            report((args.keep or Path(scratch)).resolve(), kind, args.scale, args.repeats)


if __name__ == "__main__":
    main()
