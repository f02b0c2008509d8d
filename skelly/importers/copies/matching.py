"""Which of the runs that an import found, or that a project holds, are copies of one run."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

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
            return flatten_params({k: x[k] for x in [*beside, self.run.params] for k in x})
        except SkellyError:
            return {}


def grouped(copies: list[RunCopy]) -> list[list[RunCopy]]:
    """Put each run's copies together, in the order given."""
    if len({copy.form for copy in copies}) < 2:
        return [[copy] for copy in copies]
    groups = {copy: [copy] for copy in copies}
    sample = functools.lru_cache(_SAMPLES_KEPT)(RunCopy.sample)
    for pairs in (_near, _alike):
        for first, second in pairs(copies):
            both = groups[first] + groups[second]
            # An earlier release made a trial of each copy, and they may have moved since.
            forms = [
                x.form for x in both if not (x.is_stored and x.trial and not x.trial.note.copies)
            ]
            if groups[first] is groups[second] or len(set(forms)) < len(forms):
                continue
            if _are_one_run(first, second, (sample(first), sample(second)), pairs is _near):
                groups |= dict.fromkeys(both, both)
    return list({id(groups[copy]): groups[copy] for copy in copies}.values())


def _are_one_run(
    first: RunCopy, second: RunCopy, samples: tuple[RunSample, RunSample], are_near: bool
) -> bool:
    if not (found := evidence.agreement(*samples)):
        return False
    if _is_inside(first, second):
        return True
    if found.digits < evidence.NEAR_DIGITS:
        return False
    own, other = first.settings(), second.settings()
    # Lightning's loggers save the same parameters. Other tools each save a part.
    if first.tool == second.tool == lightning.TOOL and own and other and own.keys() != other.keys():
        return False
    a, b = (sample.first_time for sample in samples)
    is_tied = are_near or (a and b and abs(a - b) < _SAME_TIME_S) or (own and own == other)
    return bool(is_tied or found.digits >= evidence.FAR_DIGITS) and not _differ(own, other)


def _near(copies: list[RunCopy]) -> Iterator[tuple[RunCopy, RunCopy]]:
    """Pair the sources of one folder, and then those of a folder and the one below it."""
    by_home = defaultdict(list)
    for copy in copies:
        if not copy.is_stored:
            by_home[copy.home].append(copy)
    pairs = [itertools.combinations(together, 2) for together in by_home.values()]
    below = (itertools.product(by_home.get(x.parent, ()), by_home[x]) for x in list(by_home))
    for first, second in itertools.chain(*pairs, *below):
        is_crowded = len(by_home[first.home]) + len(by_home[second.home]) > 2 * _SAMPLES_KEPT
        if first.form != second.form and (not is_crowded or _open_alike(first, second)):
            yield first, second


def _alike(copies: list[RunCopy]) -> list[tuple[RunCopy, RunCopy]]:
    """Pair those that begin with the same scores, wherever they lie, the nearest first."""
    firsts = [
        (value, curve.error(value), number)
        for number, copy in enumerate(copies)
        for curve in copy.opening or ()
        for value in [x for x in curve.values if x and math.isfinite(x)][:1]
    ]
    by_form = defaultdict(list)
    for value, _, number in sorted(firsts):
        by_form[copies[number].form].append((value, number))
    pairs = {
        (min(number, other), max(number, other))
        for value, error, number in firsts
        for form, known in by_form.items()
        if form != copies[number].form
        for _, other in known[
            bisect.bisect(known, (value - error, -1)) : bisect.bisect(known, (value + error, -1))
        ]
    }

    def distance(pair: tuple[int, int]) -> tuple[object, ...]:
        first, second = (copies[number] for number in pair)
        shared = len({first.home, *first.home.parents} & {second.home, *second.home.parents})
        return first.is_stored or second.is_stored, -shared, pair[1] - pair[0], pair

    found = ((copies[a], copies[b]) for a, b in sorted(pairs, key=distance))
    return [(a, b) for a, b in found if not (a.is_stored and b.is_stored) and _open_alike(a, b)]


def _open_alike(first: RunCopy, second: RunCopy) -> bool:
    pairs = itertools.product(first.opening or (), second.opening or ())
    return any(evidence.begin_alike(*pair) for pair in pairs)


def _is_inside(first: RunCopy, second: RunCopy) -> bool:
    """Sacred makes a new folder for each run, so a history in there can be no other's."""
    is_pair = first.tool == sacred.TOOL and second.tool in (tensorboard.TOOL, history.TOOL)
    return is_pair and second.home.is_relative_to(first.home)


def _differ(own: dict[str, object], other: dict[str, object]) -> bool:
    """Tools spell all settings but numbers in their own ways."""
    pairs = ((own[name], other[name]) for name in own.keys() & other.keys())
    return any(
        isinstance(a, int | float)
        and isinstance(b, int | float)
        and abs(a) < 1e300 > abs(b)
        and not math.isclose(a, b, rel_tol=1e-6)
        for a, b in pairs
    )
