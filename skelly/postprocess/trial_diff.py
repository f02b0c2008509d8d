"""Comparing two trials: where their metrics first part, and what else differs."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import files
from skelly.base.metric_names import is_timing
from skelly.base.text import printable
from skelly.base.values import decode, same
from skelly.folder.circumstances import Circumstances
from skelly.folder.corrections import Corrections
from skelly.folder.history import RowHistory, reopened_metrics
from skelly.folder.journal import Journal, Row, rows_after
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.stored_trial import StoredTrial

_ENVIRONMENT = ("python", "platform", "host", "cpu_count", "gpus", "skelly")
_JOB_VARIABLES = ("SLURM_", "PBS_", "LSB_")
_MAX_DIFF_CHARACTERS = 200_000
# Twice what a trial ever copies, so only files that were put there by hand are left out.
_MAX_SOURCE_BYTES = 10_000_000
# Matching lines takes quadratic time.
_MAX_SOURCE_LINES = 10_000


class _ValueAt(NamedTuple):
    """One logged value."""

    iteration: int
    value: Any


class Parting(NamedTuple):
    """The first values of a metric that differ. None stands for a trial that logged none there."""

    name: str
    iteration: int
    first: Any
    second: Any


class MetricDiff(NamedTuple):
    """How two trials' metrics compare.

    Attributes:
        equal: How many values agree, in the metrics that agree throughout.
        partings: One for each metric that differs, earliest first.
        ignored: The metrics that differ but do not count.
        reopened: The metrics that `reopen` logged in the first, whose rows are left out.
        corrected: The metrics of the first that have values replaced.
    """

    equal: int
    partings: list[Parting]
    ignored: list[str]
    reopened: list[str]
    corrected: list[str]


class Difference(NamedTuple):
    """A setting of two trials. None stands for one that a trial does not have."""

    name: str
    first: Any
    second: Any


class SetupDiff(NamedTuple):
    """What differs in how two trials were run.

    Attributes:
        source: A diff of the code that they started with, or None if one kept no copy.
        resumed: For each trial, a diff of the edits that it was resumed on. Empty without any.
    """

    packages: list[Difference]
    environment: list[Difference]
    source: str | None
    resumed: tuple[str, str]


class TrialDiff(NamedTuple):
    """All that differs between two trials."""

    first: StoredTrial
    second: StoredTrial
    metrics: MetricDiff
    setup: SetupDiff


class Surroundings(NamedTuple):
    """What surrounded a trial.

    A package is listed once it is imported, which a trial that was killed may not have noted. So
    of `packages` and `machine`, only what both trials have can differ.
    """

    machine: dict[str, Any]
    packages: dict[str, Any]
    variables: dict[str, Any]

    @classmethod
    def of(cls, provenance: Mapping[str, Any]) -> Surroundings:
        """Read them from a provenance."""
        variables = provenance.get("environment", {}).items()
        return cls(
            {name: value for name, value in provenance.items() if name in _ENVIRONMENT},
            dict(provenance.get("packages", {})),
            {f"${name}": value for name, value in variables if not name.startswith(_JOB_VARIABLES)},
        )


def diff_trials(first: StoredTrial, second: StoredTrial) -> TrialDiff:
    """Compare two trials' metrics, the settings around them, and their code."""
    return TrialDiff(first, second, diff_metrics(first, second), diff_setup(first, second))


def diff_metrics(first: StoredTrial, second: StoredTrial) -> MetricDiff:
    """Compare two trials' values as they are now, from where both have rows of their own."""
    forked_at = [trial.parent.iteration for trial in (first, second) if trial.parent]
    one, other = TrialDir(first.dir), TrialDir(second.dir)
    return compare_metrics(one, other, corrected=True, after=max(forked_at, default=None))


def diff_setup(first: StoredTrial, second: StoredTrial) -> SetupDiff:
    """Compare the settings around two trials, and their code. It reads no rows."""
    one, other = TrialDir(first.dir), TrialDir(second.dir)
    settings = environment_differences(first.provenance, second.provenance)
    settings += differences(origin_of(first), origin_of(second))
    names = first.provenance.get("packages", {})
    packages = [each for each in settings if each.name in names]
    environment = [each for each in settings if each.name not in names]
    source = source_diff(one, other) if _read_source(one) and _read_source(other) else None
    return SetupDiff(packages, environment, source, (resumed_diff(one), resumed_diff(other)))


def origin_of(trial: StoredTrial) -> dict[str, Any]:
    """Return a trial's seed, its commit, and what it is a fork of."""
    git = trial.provenance.get("git") or {}
    parent = trial.parent and "{}@{}".format(*trial.parent)
    return {"seed": trial.provenance.get("seed"), "git commit": git.get("commit"), "fork": parent}


def compare_metrics(
    first: TrialDir,
    second: TrialDir,
    *,
    ignore: Collection[str] = (),
    first_is_partial: bool = False,
    corrected: bool = False,
    after: int | None = None,
) -> MetricDiff:
    """Compare each metric's values exactly, leaving out superseded rows and those of `reopen`.

    Args:
        ignore: Names or shell patterns of metrics that may differ, as timings always may.
        first_is_partial: Whether the first was cut short, so that the second may go further.
        corrected: Whether to take replaced values as they are now, and not as the script gave them.
        after: The last iteration to leave out, since a fork has no rows up to there.
    """
    ours, theirs = _series(first, corrected), _series(second, corrected)
    equal, partings, ignored = 0, [], []
    for name in {**ours, **theirs}:
        old, new = (
            [each for each in series.get(name, []) if after is None or each.iteration > after]
            for series in (ours, theirs)
        )
        parting = _parting(name, old, new[: len(old)] if first_is_partial else new)
        if parting is None:
            equal += len(old)
        elif is_timing(name) or any(p == name or fnmatch.fnmatchcase(name, p) for p in ignore):
            ignored.append(name)
        else:
            partings.append(parting)
    partings.sort(key=lambda each: each.iteration)
    corrections = RowHistory.of(first).corrections
    replaced = corrections.names if corrections else []
    return MetricDiff(equal, partings, ignored, reopened_metrics(first), replaced)


def _rows(
    trial: TrialDir, journals: Mapping[Journal, int | None], corrections: Corrections | None
) -> Iterator[Row | None]:
    yield from corrections.leading_rows() if corrections else ()
    for journal, lines in journals.items():
        for line, row in enumerate(itertools.islice(rows_after(trial.journal(journal), 0), lines)):
            if row and corrections:
                corrected, added = corrections.applied(journal.name, line + 1, row)
                yield from (corrected, *added)
            else:
                yield row


def _series(trial: TrialDir, corrected: bool = False) -> dict[str, list[_ValueAt]]:
    series: dict[str, list[_ValueAt]] = {}
    history = RowHistory.of(trial)
    journals = {j: n for j, n in history.journals.items() if not j.is_reopened}
    for row in filter(None, _rows(trial, journals, history.corrections if corrected else None)):
        for name, value in row["values"].items():
            series.setdefault(name, []).append(_ValueAt(row["iteration"], decode(value)))
    if any(journal.writer for journal in journals):
        # Which process logs which row is a matter of chance.
        for points in series.values():
            points.sort(key=lambda point: (point.iteration, repr(point.value)))
    return series


def _parting(name: str, first: list[_ValueAt], second: list[_ValueAt]) -> Parting | None:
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
    machine, packages, variables = map(differences, Surroundings.of(first), Surroundings.of(second))
    return [each for each in (*machine, *packages) if None not in each] + variables


def source_diff(one: TrialDir, other: TrialDir) -> str:
    """Return a unified diff of the code that two trials started with; empty if it is the same.

    It is a sentence instead if a trial kept no copy. A long diff is cut, and its last line says so.
    """
    first, second = _read_source(one), _read_source(other)
    for trial, source in ((one, first), (other, second)):
        if not source:
            return f"Trial {trial.id} kept no copy of its source.\n"
    return _cut(_diff_lines(first, second))


def resumed_diff(trial: TrialDir) -> str:
    """Return a diff from each copy of a trial's source to the next, which a resume made."""
    attempts = [attempt for attempt, _ in Circumstances.of(trial.read()).sources]
    copies = filter(None, (_read_source(trial, each) for each in attempts if attempts[1:]))
    return _cut(line for pair in itertools.pairwise(copies) for line in _diff_lines(*pair))


def source_digests(trial: TrialDir) -> dict[str, str]:
    """Return a hash of each file that a trial started with, which differs where a diff would."""
    import hashlib

    return {
        printable(name): hashlib.sha256("".join(lines).encode()).hexdigest()[:16] if lines else ""
        for name, content in _read_source(trial).items()
        for lines in [_lines(content)]
    }


def _cut(diff: Iterator[str]) -> str:
    lines, room = [], _MAX_DIFF_CHARACTERS
    for line in diff:
        room -= len(line)
        if room < 0:
            lines.append(f"The diff is cut here, at {_MAX_DIFF_CHARACTERS:,} characters.\n")
            break
        lines.append(line)
    return "".join(lines)


def _read_source(trial: TrialDir, attempt: int = 1) -> dict[str, bytes]:
    """Return the regular files in `source/` by relative name. No link is followed."""
    root = trial.source(attempt)
    found, room = {}, _MAX_SOURCE_BYTES
    for folder, _, names in () if root.is_symlink() else os.walk(root):
        for path in (Path(folder, name) for name in names if not files.is_draft(name)):
            with contextlib.suppress(OSError):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) and status.st_size <= room:
                    room -= status.st_size
                    found[path.relative_to(root).as_posix()] = path.read_bytes()
    return found


def _diff_lines(first: Mapping[str, bytes], second: Mapping[str, bytes]) -> Iterator[str]:
    """Yield the lines of a unified diff, each with its newline. Line endings do not count."""
    import difflib

    for name in sorted({*first, *second}):
        if first.get(name) == second.get(name):
            continue
        old, new = _lines(first.get(name, b"")), _lines(second.get(name, b""))
        if old != new and max(len(old), len(new)) > _MAX_SOURCE_LINES:
            yield f"{printable(name)} differs, and is longer than {_MAX_SOURCE_LINES:,} lines.\n"
            continue
        labels = [
            f"{side}/{printable(name)}" if name in source else "/dev/null"
            for side, source in (("a", first), ("b", second))
        ]
        yield from difflib.unified_diff(old, new, labels[0], labels[1])


def _lines(content: bytes) -> list[str]:
    # Split as bytes, since text is also split at form feeds and Unicode separators.
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return [line.decode("utf-8", "backslashreplace") + "\n" for line in lines]
