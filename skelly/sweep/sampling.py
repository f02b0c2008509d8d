"""Drawing values from ranges, at random or by TPE, and never the same ones twice."""

from __future__ import annotations

import itertools
import math
import statistics
import zlib
from collections import defaultdict
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import orjson

from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.objective import WORST, new_study
from skelly.sweep.space import Range

if TYPE_CHECKING:
    import optuna

TPE_STARTUP_SAMPLES = 10
_TRIES_PER_DRAW = 50

# A number for each range, in order of name. A choice is its position, since it may be any JSON.
Draw = tuple[float, ...]


class Ranges:
    """The sampled part of a space.

    Attributes:
        size: How many different draws there are; infinite with a continuous range.
    """

    def __init__(self, ranges: dict[str, Range]) -> None:
        self._ranges = dict(sorted(ranges.items()))
        self.size = math.prod(map(_size, ranges.values()))
        self._distributions = {name: _distribution(span) for name, span in self._ranges.items()}
        # One fixed seed would leave the same gaps in everybody's first samples.
        self._random_study = new_study(seed=zlib.crc32(orjson.dumps(self._ranges)))
        self._random: list[Draw] = []
        self._seen: set[Draw] = set()

    def random(self, number: int) -> Draw:
        """Return the random draw with this number, which is the same in every run."""
        while len(self._random) <= number:
            self._random.append(self._unseen())
        return self._random[number]

    def _unseen(self) -> Draw:
        for _ in range(_TRIES_PER_DRAW * (len(self._seen) + 1)):
            _, draw = self.ask(self._random_study)
            if draw not in self._seen:
                self._seen.add(draw)
                return draw
        raise UsageError(
            f"The ranges of {', '.join(self._ranges)} are too narrow to give more than "
            f"{len(self._seen)} different samples. Widen them, or lower --samples."
        )

    def ask(self, study: optuna.Study, draw: Draw | None = None) -> tuple[int, Draw]:
        """Start a trial of the study, at `draw` or where it likes. Return its number and draw."""
        if draw is not None:
            study.enqueue_trial(dict(zip(self._ranges, draw, strict=True)))
        trial = study.ask(self._distributions)
        return trial.number, tuple(trial.params[name] for name in self._ranges)

    def values(self, draw: Draw) -> dict[str, Any]:
        """Return the parameters that a draw stands for."""
        return {
            name: span.values[int(number)] if span.kind == "choice" else number
            for (name, span), number in zip(self._ranges.items(), draw, strict=True)
        }

    def holds(self, draw: object) -> bool:
        """Say whether something read from a file is a draw from these ranges."""
        return (
            isinstance(draw, list)
            and len(draw) == len(self._ranges)
            and all(map(_holds, self._ranges.values(), draw))
        )


def _bounds(span: Range) -> tuple[Any, Any]:
    return (0, len(span.values) - 1) if span.kind == "choice" else (span.values[0], span.values[1])


def _is_discrete(span: Range) -> bool:
    return span.kind in ("choice", "randint")


def _size(span: Range) -> float:
    low, high = _bounds(span)
    return int(high - low + 1) if _is_discrete(span) else math.inf


def _holds(span: Range, number: Any) -> bool:
    low, high = _bounds(span)
    return isinstance(number, int if _is_discrete(span) else int | float) and low <= number <= high


def _distribution(span: Range) -> optuna.distributions.BaseDistribution:
    from optuna import distributions

    if span.kind == "choice":
        return distributions.CategoricalDistribution(range(len(span.values)))
    low, high = span.values
    if span.kind == "randint":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=span.kind == "loguniform")


class CellSampler:
    """The numbered samples of one cell of the grid: those on record, then new ones."""

    def __init__(self, ranges: Ranges, recorded: dict[int, Draw], *, tpe: bool, seeds: int) -> None:
        self._ranges = ranges
        self._recorded = recorded
        self._taken = set(recorded.values())
        self._seeds = seeds
        # With a fixed seed, a restarted search would make its first suggestions again.
        self._study = new_study(seed=len(recorded), tpe=True) if tpe else None
        self._trial_numbers: dict[int, int] = {}
        self._costs: dict[int, list[float | None]] = defaultdict(list)

    def draw(self, sample: int) -> Draw:
        """Return a sample's draw. Call it once for each."""
        draw = self._recorded.get(sample)
        if draw is None and self._study and sample >= TPE_STARTUP_SAMPLES:
            from optuna.trial import TrialState

            number, suggested = self._ranges.ask(self._study)
            if suggested not in self._taken:
                self._taken.add(suggested)
                self._trial_numbers[sample] = number
                return suggested
            self._study.tell(number, state=TrialState.FAIL)
        if draw is None:
            numbers = itertools.chain([sample], itertools.count())
            draw = next(d for d in map(self._ranges.random, numbers) if d not in self._taken)
            self._taken.add(draw)
        if self._study:
            self._trial_numbers[sample], _ = self._ranges.ask(self._study, draw)
        return draw

    def tell(self, sample: int, cost: float | None) -> None:
        """Take one seed's cost, or None if it failed. TPE hears the mean once all are in."""
        if self._study is None:
            return
        costs = self._costs[sample]
        costs.append(cost)
        if len(costs) == self._seeds:
            known = [cost for cost in costs if cost is not None]
            # Optuna ignores failures, and would keep returning to values that cause them.
            mean = statistics.fmean(known) if known else WORST
            self._study.tell(self._trial_numbers[sample], mean)


def recorded_draws(
    project: ProjectDir, identity: str, ranges: Ranges, passed_over: Container[str] = ()
) -> dict[int, dict[int, Draw]]:
    """Return the draws that earlier runs of a sweep started, by cell and then by sample."""
    cells: dict[int, dict[int, Draw]] = defaultdict(dict)
    for key, record in sorted(project.records().items()):  # By id: in the order they were drawn.
        if key in passed_over:
            continue
        match record.launch.sweep:
            case {"space": space, "cell": int(cell), "sample": int(sample), "draw": draw} if (
                space == identity and ranges.holds(draw) and tuple(draw) not in cells[cell].values()
            ):
                # A killed driver's queued job can start after its number was drawn again.
                numbers = itertools.chain([sample], itertools.count())
                free = next(n for n in numbers if n not in cells[cell])
                cells[cell][free] = tuple(draw)
    return cells
