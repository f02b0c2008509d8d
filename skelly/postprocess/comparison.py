"""Comparing two trials: where their metrics first part, and what else differs."""

from __future__ import annotations

import fnmatch
import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.values import decode, same
from skelly.folder.history import History
from skelly.folder.journal import rows_after
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.snapshots import diff_lines, read_snapshot
from skelly.postprocess.timings import is_timing

_ENVIRONMENT = ("python", "platform", "host", "cpu_count", "gpus", "skelly")
_JOB_VARIABLES = ("SLURM_", "PBS_", "LSB_")
_MAX_DIFF_CHARACTERS = 200_000


class Point(NamedTuple):
    """One logged value."""

    iteration: int
    value: Any


class Parting(NamedTuple):
    """The first values of a metric that differ. None stands for a trial that logged none there."""

    name: str
    iteration: int
    first: Any
    second: Any


class Comparison(NamedTuple):
    """How two trials' metrics compare.

    Attributes:
        equal: How many values agree, in the metrics that agree throughout.
        partings: One for each metric that differs, earliest first.
        ignored: The metrics that differ but do not count.
    """

    equal: int
    partings: list[Parting]
    ignored: list[str]


class Difference(NamedTuple):
    """A setting of two trials. None stands for one that a trial does not have."""

    name: str
    first: Any
    second: Any


def compare_metrics(
    first: Path, second: Path, *, ignore: Collection[str] = (), first_is_partial: bool = False
) -> Comparison:
    """Compare each metric's values exactly, leaving out superseded rows and those of `reopen`.

    Args:
        first: A trial's directory.
        second: Another's.
        ignore: Names or shell patterns of metrics that may differ, as timings always may.
        first_is_partial: Whether the first was cut short, so that the second may go further.
    """
    ours, theirs = _series(first), _series(second)
    equal, partings, ignored = 0, [], []
    for name in {**ours, **theirs}:
        old, new = ours.get(name, []), theirs.get(name, [])
        parting = _parting(name, old, new[: len(old)] if first_is_partial else new)
        if parting is None:
            equal += len(old)
        elif is_timing(name) or any(p == name or fnmatch.fnmatchcase(name, p) for p in ignore):
            ignored.append(name)
        else:
            partings.append(parting)
    return Comparison(equal, sorted(partings, key=lambda each: each.iteration), ignored)


def reopened_metrics(trial_dir: Path) -> list[str]:
    """List the metrics that `reopen` logged, whose rows are left out of a comparison."""
    journals = (each for each in History.of(TrialDir(trial_dir)).journals if each.is_reopened)
    rows = (row for journal in journals for row in rows_after(trial_dir / journal.name, 0))
    return list(dict.fromkeys(name for row in filter(None, rows) for name in row["values"]))


def _series(trial_dir: Path) -> dict[str, list[Point]]:
    series: dict[str, list[Point]] = {}
    journals = {
        j: n for j, n in History.of(TrialDir(trial_dir)).journals.items() if not j.is_reopened
    }
    for journal, lines in journals.items():
        for row in filter(None, itertools.islice(rows_after(trial_dir / journal.name, 0), lines)):
            for name, value in row["values"].items():
                series.setdefault(name, []).append(Point(row["iteration"], decode(value)))
    if any(journal.writer for journal in journals):
        # Which process logs which row is a matter of chance.
        for points in series.values():
            points.sort(key=lambda point: (point.iteration, repr(point.value)))
    return series


def _parting(name: str, first: list[Point], second: list[Point]) -> Parting | None:
    for old, new in zip(first, second, strict=False):
        if old.iteration < new.iteration:
            return Parting(name, old.iteration, old.value, None)
        if old.iteration > new.iteration:
            return Parting(name, new.iteration, None, new.value)
        if not same(old.value, new.value):
            return Parting(name, old.iteration, old.value, new.value)
    if extra := first[len(second) :]:
        return Parting(name, extra[0].iteration, extra[0].value, None)
    if extra := second[len(first) :]:
        return Parting(name, extra[0].iteration, None, extra[0].value)
    return None


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[Difference]:
    """List the names whose plain values differ."""
    both = (Difference(name, first.get(name), second.get(name)) for name in {**first, **second})
    return [each for each in both if not same(each.first, each.second)]


def environment_differences(
    first: Mapping[str, Any], second: Mapping[str, Any]
) -> list[Difference]:
    """List what differs in two provenances' machines, package versions and variables."""
    found = [each for each in differences(first, second) if each.name in _ENVIRONMENT]
    found += differences(first.get("packages", {}), second.get("packages", {}))
    # A package is listed once it is imported, which a trial that was killed may not have noted.
    found = [each for each in found if None not in each]
    variables = differences(first.get("environment", {}), second.get("environment", {}))
    return found + [
        each._replace(name=f"${each.name}")
        for each in variables
        if not each.name.startswith(_JOB_VARIABLES)
    ]


def source_diff(first_dir: Path, second_dir: Path) -> str:
    """Return a unified diff of the code that two trials started with; empty if it is the same.

    It is a sentence instead if a trial kept no copy. A long diff is cut, and its last line says so.
    """
    first, second = read_snapshot(first_dir), read_snapshot(second_dir)
    for trial_dir, files in ((first_dir, first), (second_dir, second)):
        if not files:
            return f"Trial {trial_dir.name} kept no copy of its source.\n"
    lines, room = [], _MAX_DIFF_CHARACTERS
    for line in diff_lines(first, second):
        room -= len(line)
        if room < 0:
            lines.append(f"The diff is cut here, at {_MAX_DIFF_CHARACTERS:,} characters.\n")
            break
        lines.append(line)
    return "".join(lines)
