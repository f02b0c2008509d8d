"""The results as Markdown: every tracker's figures, then skelly's targets."""

import importlib.metadata
import os
import platform
import statistics
from collections.abc import Iterator
from pathlib import Path

import psutil
from environments import FOLDER, environment_of, packages_in
from measures import MEASURES, Bench, Result
from scipy import stats
from trackers import JSON_FLOOR, KILLED_ROWS, PARQUET, SKELLY, TRACKIO, Tracker

HEADINGS = {
    "call": "Call, median (µs)",
    "cpu": "All CPU per row (µs)",
    "wall": "Wall time per row, closing included (µs)",
    "start": "Start, log one row, exit (s)",
    "frame": "1M values to a frame (s)",
    "best": "Best trial of 1M values (s)",
    "bytes": "Bytes per value",
    "lost": f"Rows lost to `kill -9`, of {KILLED_ROWS:,}",
    "step": "A 1 ms step is slower by (%)",
}
MEASURE_OF = {column: name for name, (_, columns) in MEASURES.items() for column in columns}
# A column, who skelly is held against (None is the best peer), and the most that skelly's figure
# may be as a share of theirs.
TARGETS = (
    ("call", None, 1 / 2, "2 times as fast"),
    ("cpu", None, 1 / 2, "half"),
    ("cpu", JSON_FLOOR, 2, "at most twice"),
    ("start", None, 1 / 1.5, "1.5 times as fast"),
    ("frame", None, 1 / 10, "10 times as fast"),
    ("frame", PARQUET, 5, "within 5 times"),
    ("best", None, 1 / 20, "20 times as fast"),
    ("bytes", TRACKIO, 1, "below"),
)
MOST_SLOWDOWN_PERCENT = 3


def figure(result: Result, column: str) -> float | None:
    """Return a column's figure; there is none if any part of its measure failed."""
    samples = result.samples[column]
    if not samples or MEASURE_OF[column] in result.failures:
        return None
    return statistics.mean(samples) if column == "step" else statistics.median(samples)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(result: Result, column: str) -> str:
    if MEASURE_OF[column] in result.failures:
        return "failed"
    if (value := figure(result, column)) is None:
        return ""
    return _number(value) + (" \\*" if MEASURE_OF[column] in result.reduced else "")


def _figures(results: dict[Tracker, Result], columns: list[str]) -> Iterator[str]:
    yield _row("", *(HEADINGS[column] for column in columns))
    yield "|---|" + "--:|" * len(columns)
    for tracker, result in results.items():
        yield _row(tracker.label, *(_cell(result, column) for column in columns))


def _notes(results: dict[Tracker, Result]) -> Iterator[str]:
    if any(result.reduced for result in results.values()):
        yield "\\* Measured on less, as listed. Reads and bytes are scaled up; lost rows are not.\n"
    for tracker, result in results.items():
        notes = [f"{name} failed: `{why}`" for name, why in result.failures.items()]
        if result.reduced:
            sizes = ", ".join(f"{size} ({name})" for name, size in result.reduced.items())
            notes.append(f"\\* measured on {sizes}")
        if notes := notes + result.changes:
            yield f"- {tracker.label}: {'; '.join(notes)}."


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def _ratio_targets(results: dict[Tracker, Result]) -> Iterator[str]:
    for column, rival, share, wording in TARGETS:
        rivals = {
            tracker: value
            for tracker, result in results.items()
            if (tracker is rival if rival else tracker.is_peer)
            and (value := figure(result, column)) is not None
        }
        if rivals and (ours := figure(results[SKELLY], column)) is not None:
            best = min(rivals, key=rivals.get)
            ratio = ours / rivals[best]
            comparison = f"{ratio:.2f} times theirs" if rival else f"{1 / ratio:.2f} times better"
            against = f"{_cell(results[best], column)} ({best.label})"
            verdict = _verdict(ratio <= share)
            if not rival and any(MEASURE_OF[column] in each.failures for each in results.values()):
                verdict += ", among those that ran"
            yield _row(HEADINGS[column], _number(ours), against, comparison, wording, verdict)


def _slowdown(ours: Result, column: str, heading: str) -> str:
    pairs = ours.samples[column]
    mean, margin = statistics.mean(pairs), stats.t.ppf(0.975, len(pairs) - 1) * stats.sem(pairs)
    verdict = _verdict(mean < MOST_SLOWDOWN_PERCENT)
    if abs(mean - MOST_SLOWDOWN_PERCENT) <= margin:
        verdict += ", within the noise"
    return _row(
        heading,
        f"{mean:.1f} (95%: {mean - margin:.1f} to {mean + margin:.1f})",
        f"no tracking, {statistics.mean(ours.samples[f'bare_{column}_ms']):.2f} ms",
        f"{1 + mean / 100:.3f} times as long",
        f"under {MOST_SLOWDOWN_PERCENT}%",
        verdict,
    )


def _own_targets(ours: Result) -> Iterator[str]:
    if (lost := figure(ours, "lost")) is not None:
        yield _row(HEADINGS["lost"], _number(lost), "", "", "none", _verdict(lost == 0))
    if figure(ours, "step") is not None:
        yield _slowdown(ours, "step", HEADINGS["step"])
        yield _slowdown(ours, "step_cpu", "The same by the CPU time of all threads (%)")
    for name in ours.failures:
        yield _row(name, "failed", "", "", "", _verdict(False))


def _versions(bench: Bench) -> Iterator[str]:
    for tracker in bench.results:
        pinned = [text.partition("==")[0] for text in tracker.requirements if "==" in text]
        folder = packages_in(environment_of(tracker, bench.scratch))
        for name in ["skelly-ml"] if tracker is SKELLY else pinned:
            for found in importlib.metadata.distributions(name=name, path=[str(folder)]):
                yield f"{name} {found.version}"
    folder = packages_in(FOLDER / "skelly")
    for found in importlib.metadata.distributions(name="pandas", path=[str(folder)]):
        yield f"pandas {found.version} for skelly and the floors"


def _hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, Linux, "
        f"Python {platform.python_version()}"
    )


def markdown(bench: Bench, measures: list[str]) -> str:
    """Return the whole report."""
    results = dict(sorted(bench.results.items(), key=lambda item: item[0].is_peer))
    columns = [column for column in HEADINGS if MEASURE_OF[column] in measures]
    targets = (
        [*_ratio_targets(results), *_own_targets(results[SKELLY])] if SKELLY in results else []
    )
    heading = ["| Work | skelly | Against | Ratio | Target | |", "|---|--:|---|--:|---|---|"]
    sections = [
        ["A quick run, with less work and fewer rounds."] if bench.quick else [],
        [*_figures(results, columns)] if columns else [],
        [*_notes(results)],
        heading + targets if targets else [],
        [f"Versions: {', '.join(_versions(bench))}.", f"Hardware: {_hardware()}."],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)
