"""The measurements.

Each is a generator that pauses between rounds, so that the trackers can take turns and the
machine's drift hits all alike. It adds its samples to a `Result`.
"""

import math
import signal
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jobs.workload import NAMES, rows_of
from sandbox import JobError, Sandbox
from trackers import KILLED_ROWS, PARQUET, ROWS, ROWS_PER_TRIAL, SKELLY, STEPS, TRIALS, Tracker

AWKWARD = {
    "NaN": [(0, math.nan)],
    "infinity": [(0, math.inf)],
    "2^62+1": [(0, 2**62 + 1)],
    "a repeated step": [(0, 0.25), (0, 0.5)],
    "a step that goes back": [(1, 0.25), (0, 0.5)],
}


@dataclass
class Result:
    """One tracker's samples by column, with what a reader should know about them."""

    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    reduced: dict[str, str] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def note_change(self, text: str) -> None:
        if text not in self.changes:
            self.changes.append(text)


@dataclass
class Bench:
    """One run of the benchmark."""

    scratch: Path
    quick: bool
    results: dict[Tracker, Result] = field(default_factory=lambda: defaultdict(Result))

    def rounds(self, tracker: Tracker, usual: int) -> int:
        return 1 if tracker.is_slow else usual // (3 if self.quick else 1)

    def size(self, full: int) -> int:
        return max(1, full // 5) if self.quick else full

    def read(self, tracker, sandbox, trials, rows, reader="frame", modules=()) -> dict:
        """Read a project in a fresh process, which checks every value."""
        job = {"reader": reader, "trials": trials, "rows": rows, "modules": modules}
        answer = sandbox.job("read", "timed", **job).answer
        if answer["bits"] == 32:
            self.results[tracker].note_change("rounds floats to 32 bits")
        return answer


def logging(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """A call's median time; and the CPU and wall time from the first row until all is closed."""
    result, rows = bench.results[tracker], bench.size(tracker.rows)
    if rows < ROWS:
        result.reduced["log"] = f"{rows:,} rows"
    for _ in range(bench.rounds(tracker, 3)):
        sandbox = Sandbox(tracker, bench.scratch)
        finished = sandbox.job("write", "timed", rows=rows)
        bench.read(tracker, sandbox, 1, rows)
        result.samples["call"].append(finished.answer["call_s"] * 1e6)
        result.samples["cpu"].append(
            (finished.cpu_s - finished.answer["cpu_before_s"]) / rows * 1e6
        )
        result.samples["wall"].append(finished.answer["wall_s"] / rows * 1e6)
        yield


def starting(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """A whole process that logs one row, to a project that an untimed first one has made."""
    sandbox = Sandbox(tracker, bench.scratch)
    # Rounds are limited by time, since a slow logger can be the quickest to start.
    trials, most, spent_s = 0, 1 + bench.size(25), 0.0
    while trials < most and (trials <= 3 or spent_s < 4):
        (row,) = rows_of(trials, 1)
        words = [str(word) for pair in row.items() for word in pair]
        wall_s = sandbox.script("one_row.py", str(trials), *words).wall_s
        if trials:
            bench.results[tracker].samples["start"].append(wall_s)
            spent_s += wall_s
        trials += 1
        yield
    bench.read(tracker, sandbox, trials, 1)


def _filled(bench: Bench, tracker: Tracker, trials: int, rows: int) -> tuple[Sandbox, int]:
    """Return a sandbox with a project in it, and its size before that."""
    sandbox = Sandbox(tracker, bench.scratch)
    empty = sandbox.bytes_on_disk()
    frame_file = bench.scratch / f"{trials}.parquet"
    if tracker is PARQUET:
        if not frame_file.exists():
            raise JobError("skelly gave no frame.")
        frame_file.rename(sandbox.repository / "proj.parquet")
    else:
        sandbox.job("write", "fill", trials=trials, rows=rows)
    return sandbox, empty


def reading(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """A million values: into a frame, their best trial, and their size after being read.

    A rehearsal on a project of one row shows which modules a reader loads, however late, and the
    timed processes import those first. Where fewer trials are read, only what exceeds the cost of
    that one-row project is scaled up.
    """
    result = bench.results[tracker]
    trials = bench.size(tracker.trials) if tracker.is_peer else tracker.trials
    readers = ["frame"] if tracker is PARQUET else ["frame", "best"]
    tiny, tiny_empty = _filled(bench, tracker, 1, 1)
    full, full_empty = _filled(bench, tracker, trials, ROWS_PER_TRIAL)
    modules = tiny.job("read", "rehearse", readers=readers).answer
    fixed = defaultdict(float)
    if trials < TRIALS:
        result.reduced["read"] = f"{trials * ROWS_PER_TRIAL * len(NAMES):,} values"
        fixed["bytes"] = tiny.bytes_on_disk() - tiny_empty
        for name in readers:
            fixed[name] = bench.read(tracker, tiny, 1, 1, name, modules)["seconds"]

    def scaled(name: str, measured: float) -> float:
        return measured + max(0, measured - fixed[name]) * (TRIALS / trials - 1)

    # No target rests on the other floors' reading, and it is slow.
    is_compared = tracker.is_peer or tracker in (SKELLY, PARQUET)
    for turn in range(bench.rounds(tracker, 3) if is_compared else 1):
        for name in readers:
            answer = bench.read(tracker, full, trials, ROWS_PER_TRIAL, name, modules)
            result.samples[name].append(scaled(name, answer["seconds"]))
        if tracker is SKELLY and turn == 0:
            for sandbox, count in ((tiny, 1), (full, trials)):
                sandbox.job("read", "save_frame", path=str(bench.scratch / f"{count}.parquet"))
        yield
    size = scaled("bytes", full.bytes_on_disk() - full_empty)
    result.samples["bytes"].append(size / (TRIALS * ROWS_PER_TRIAL * len(NAMES)))


def killing(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """Rows whose call had returned, and that cannot be read after `kill -9`."""
    result, rows = bench.results[tracker], bench.size(tracker.killed_rows)
    if rows < KILLED_ROWS:
        result.reduced["kill"] = f"{rows:,} rows"
    sandbox = Sandbox(tracker, bench.scratch)
    sandbox.job("write", "killed", status=-signal.SIGKILL, rows=rows)
    result.samples["lost"].append(rows - sandbox.job("read", "survivors", rows=rows).answer)
    yield


def training(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """The percentage that logging adds to a step of 1 ms; jobs/train.py has the method."""
    result, steps = bench.results[tracker], tracker.steps
    pairs = bench.rounds(tracker, 6) if tracker is SKELLY else 1
    if steps < STEPS:
        result.reduced["train"] = f"{steps:,} steps"
    sandbox = Sandbox(tracker, bench.scratch)
    borrowed = sysconfig.get_path("purelib")
    raced = sandbox.job("train", "race", pairs=pairs, steps=steps, torch_folder=borrowed)
    bench.read(tracker, sandbox, pairs, steps)
    for pair in raced.answer:
        for column, (tracked_s, bare_s) in {"step": pair["wall"], "step_cpu": pair["cpu"]}.items():
            result.samples[column].append((tracked_s / bare_s - 1) * 100)
            result.samples[f"bare_{column}_ms"].append(bare_s / steps * 1e3)
    yield


def awkward_values(bench: Bench, tracker: Tracker) -> Iterator[None]:
    """What comes back changed, of the values and steps that trackers find hard."""
    sandbox = Sandbox(tracker, bench.scratch)
    sandbox.job("write", "awkward", cases=list(AWKWARD.values()))
    answers = sandbox.job("read", "awkward", count=len(AWKWARD)).answer
    for (case, written), found in zip(AWKWARD.items(), answers, strict=True):
        # As text, so that NaN equals itself and an integer differs from the nearest float.
        if sorted(repr((int(step), value)) for step, value in found) == sorted(map(repr, written)):
            continue
        if len(found) < len(written):
            bench.results[tracker].note_change(f"drops a row with {case}")
        else:
            bench.results[tracker].note_change(f"returns {case} as `{found[-1][1]!r}`")
    yield


# Each with the table's columns that it fills.
MEASURES = {
    "log": (logging, ("call", "cpu", "wall")),
    "start": (starting, ("start",)),
    "read": (reading, ("frame", "best", "bytes")),
    "kill": (killing, ("lost",)),
    "train": (training, ("step", "step_cpu")),
    "values": (awkward_values, ()),
}
