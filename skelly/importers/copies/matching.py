"""Which of the runs that an import found, or that a project holds, are copies of one run."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skelly.base import secrets
from skelly.base.params import flatten_params
from skelly.errors import SkellyError
from skelly.importers import evidence
from skelly.importers.config_files import read_config
from skelly.importers.evidence import LoggedCurve, RunSample
from skelly.importers.ledger import Earlier
from skelly.importers.runs import SourceRun
from skelly.importers.text_file import suffix_of
from skelly.importers.tools import history
from skelly.importers.tools.lightning import versions as lightning
from skelly.importers.tools.sacred import run_folders as sacred
from skelly.importers.tools.tensorboard import event_folders as tensorboard

_OPENING_ROWS, _OPENING_VALUES, _OPENING_CURVES = 2_000, 8, 30
_SAMPLES_KEPT = 4
_SAME_TIME_S = 5
_STAMPED_FILE = re.compile(r" ?(.+?):([0-9]+):([0-9]+)(?= |$)")  # As `file_stamps` writes one.


@dataclass(eq=False)
class RunCopy:
    """A run as one format has it.

    Attributes:
        configs: The files that may hold its parameters.
        trial: The trial that an import made of it, alone or with other copies.
        is_stored: Whether this is that trial itself, and no source.
    """

    tool: str
    run: SourceRun
    configs: list[Path] = field(default_factory=list)
    trial: Earlier | None = None
    is_stored: bool = False

    @functools.cached_property
    def home(self) -> Path:
        """The folder that it lies in."""
        origin = self.run.origin
        return (origin.parent if origin.is_file() else origin).resolve()

    @functools.cached_property
    def form(self) -> str:
        """Two files of one form are two runs, even if they hold the same values."""
        if self.tool == history.TOOL:
            # MMEngine writes every record to scalars.json, and again to a file named for the time.
            return suffix_of(self.run.origin) + " of scalars" * (self.run.origin.stem == "scalars")
        return self.tool + " events" * (self.tool == lightning.TOOL and bool(self.run.mark))

    @functools.cached_property
    def opening(self) -> list[LoggedCurve] | None:
        """The start of its scores, or None if it cannot be read."""
        try:
            rows = itertools.islice(self.run.rows(), _OPENING_ROWS)
            return list(RunSample(rows, _OPENING_VALUES).scores.values())[:_OPENING_CURVES]
        except (OSError, SkellyError):
            return None

    @property
    def opens_with_a_curve(self) -> bool:
        """Whether a score changes often enough that no other run would have its values."""
        return any(len(set(filter(math.isfinite, x.values))) > 2 for x in self.opening or ())

    @functools.cached_property
    def files(self) -> list[tuple[str, int, float]]:
        """The name, size and time of each of its files."""
        found = _STAMPED_FILE.findall(self.run.stamp)
        return [(name, int(size), int(time_ns) / 1e9) for name, size, time_ns in found]

    def sample(self) -> RunSample:
        """Read it through. Its faults are for the writer to report."""
        try:
            return RunSample(self.run.rows())
        except (OSError, SkellyError):
            return RunSample([])

    def settings(self) -> dict[str, object]:
        """Return its parameters, once it has been read."""
        beside = [read_config(path, {}) for path in reversed(self.configs)]
        try:
            params = flatten_params({k: x[k] for x in [*beside, self.run.params] for k in x})
            return secrets.masked_params(params)
        except SkellyError:
            return {}


_Pair = tuple[RunCopy, RunCopy]


def grouped(copies: list[RunCopy], unsure: set[RunCopy]) -> list[list[RunCopy]]:
    """Put each run's copies together, in the order given.

    Args:
        copies: Sources, and trials that they may repeat.
        unsure: Gains those that fit several of another form equally well, and so join none.
    """
    if len({copy.form for copy in copies}) < 2:
        return [[copy] for copy in copies]
    groups = {copy: [copy] for copy in copies}
    sample = functools.lru_cache(_SAMPLES_KEPT)(RunCopy.sample)
    fits = Counter[tuple[RunCopy, str]]()

    def may_join(first: RunCopy, second: RunCopy) -> bool:
        both = groups[first] + groups[second]
        # An earlier release made a trial of each copy, and they may have moved since.
        forms = [x.form for x in both if not (x.is_stored and x.trial and not x.trial.note.copies)]
        return groups[first] is not groups[second] and len(set(forms)) == len(forms)

    def rivals(first: RunCopy, second: RunCopy) -> tuple[int, int]:
        return fits[first, second.form], fits[second, first.form]

    pairs = sorted(dict.fromkeys([*_near(copies), *_alike(copies)]), key=_distance)
    for _, equally_far in itertools.groupby(pairs, _distance):
        fitting = []
        for a, b in equally_far:
            is_open = may_join(a, b) and min(rivals(a, b)) < 2
            if is_open and _are_one_run(a, b, (sample(a), sample(b))):
                fitting.append((a, b))
                fits.update([(a, b.form), (b, a.form)])
        unsure.update(copy for pair in fitting if max(rivals(*pair)) > 1 for copy in pair)
        for a, b in [pair for pair in fitting if max(rivals(*pair)) == 1]:
            if may_join(a, b):
                both = groups[a] + groups[b]
                groups |= dict.fromkeys(both, both)
            fits.subtract([(a, b.form), (b, a.form)])
    return list({id(groups[copy]): groups[copy] for copy in copies}.values())


def _distance(pair: _Pair) -> tuple[bool, int, int]:
    """Sources come before trials, and those of one run's folder before any others."""
    first, second = (copy.home.parts for copy in pair)
    alike = (a == b for a, b in zip(first, second, strict=False))
    shared = sum(itertools.takewhile(bool, alike))
    apart = len(first) + len(second) - 2 * shared
    return pair[0].is_stored or pair[1].is_stored, min(apart, 2), -shared


def _are_one_run(first: RunCopy, second: RunCopy, samples: tuple[RunSample, RunSample]) -> bool:
    if not (found := evidence.agreement(*samples)):
        return False
    if _is_inside(first, second):
        return True
    apart = _distance((first, second))[1]
    is_telling = found.has_curve or (not apart and found.digits >= evidence.FAR_DIGITS)
    if found.digits < evidence.NEAR_DIGITS or not is_telling:
        return False
    if first.tool == second.tool == history.TOOL:
        # Runs that differ only in what follows training share a loss, and each has more.
        is_within = samples[0].scores.keys() <= set(found.repeats.values())
        if apart or not (is_within or samples[1].scores.keys() <= found.repeats.keys()):
            return False
    own, other = first.settings(), second.settings()
    # Lightning's loggers save the same parameters. Other tools each save a part.
    if first.tool == second.tool == lightning.TOOL and own and other and own.keys() != other.keys():
        return False
    a, b = (sample.first_time for sample in samples)
    is_tied = apart < 2 or (a and b and abs(a - b) < _SAME_TIME_S) or (own and own == other)
    return bool(is_tied or found.digits >= evidence.FAR_DIGITS) and not _differ(own, other)


def _near(copies: list[RunCopy]) -> Iterator[_Pair]:
    """Pair the sources of a run's folder, and of the one below it. A crowded folder is no run's."""
    by_home = defaultdict(list)
    for number, copy in enumerate(copies):
        by_home[copy.home].append(number)
    few = {home: numbers for home, numbers in by_home.items() if len(numbers) <= _SAMPLES_KEPT}
    for home, numbers in few.items():
        above = itertools.product(few.get(home.parent, ()), numbers)
        for pair in (*itertools.combinations(numbers, 2), *above):
            first, second = copies[min(pair)], copies[max(pair)]
            if first.form != second.form and not (first.is_stored and second.is_stored):
                yield first, second


def _alike(copies: list[RunCopy]) -> list[_Pair]:
    """Pair those that begin with the same curve. Its third value is what few runs share."""
    thirds = [
        (value, curve.error(value), number)
        for number, copy in enumerate(copies)
        for curve in copy.opening or ()
        if len(set(curve.values)) > 1
        for value in [x for x in curve.values[2:] if x and math.isfinite(x)][:1]
    ]
    by_form = defaultdict(list)
    for value, _, number in sorted(thirds):
        by_form[copies[number].form].append((value, number))
    pairs = {
        (min(number, other), max(number, other))
        for value, error, number in thirds
        for form, known in by_form.items()
        if form != copies[number].form
        for _, other in known[
            bisect.bisect(known, (value - error, -1)) : bisect.bisect(known, (value + error, -1))
        ]
    }
    found = ((copies[a], copies[b]) for a, b in sorted(pairs))
    return [(a, b) for a, b in found if not (a.is_stored and b.is_stored) and _open_alike(a, b)]


def _open_alike(first: RunCopy, second: RunCopy) -> bool:
    pairs = itertools.product(first.opening or (), second.opening or ())
    return any(evidence.begin_alike(*pair) for pair in pairs)


def _is_inside(first: RunCopy, second: RunCopy) -> bool:
    """Sacred makes a new folder for each run, so a history in there can be no other's."""
    is_pair = first.tool == sacred.TOOL and second.tool in (tensorboard.TOOL, history.TOOL)
    return is_pair and second.home.is_relative_to(first.home)


def _differ(own: dict[str, object], other: dict[str, object]) -> bool:
    """Say whether a setting differs. One of two types may be one value in two tools' spellings."""

    def differ(a: object, b: object) -> bool:
        if isinstance(a, int | float) and isinstance(b, int | float):
            return abs(a) < 1e300 > abs(b) and not math.isclose(a, b, rel_tol=1e-6)
        return type(a) is type(b) and a != b

    return any(differ(own[name], other[name]) for name in own.keys() & other.keys())
