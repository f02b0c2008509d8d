"""Telling from their values whether two sources hold one run.

Names, steps and digits all differ between a run's copies, so curves are matched by their values.
Only scores count as evidence: seeds share their schedules and their counters.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from skelly.base.metric_names import (
    guess_mode,
    is_score,
    is_setting,
    is_split,
    is_timing,
    split_of,
    words,
)
from skelly.base.text import words_of
from skelly.importers.runs import SourceMedia, SourceRow

# What is compared of each curve, and of how many. These bound the memory.
MAX_VALUES, MAX_CURVES = 2_000, 200
# How many digits must agree between sources that something else ties, and between any others.
NEAR_DIGITS, FAR_DIGITS = 3, 10

_SCHEDULES = frozenset(("lr", "epoch", "step", "progress"))
_ENOUGH = 50  # Values of a curve to judge it by.
_FLOAT32_ERROR = 2e-7
_FEWEST_DECIMALS, _FEWEST_DIGITS = 3, 4
# One tool counts epochs from 0 and the next from 1. None matches values by their order.
_SHIFTS = (0, 1, -1, None)


class LoggedCurve:
    """A metric's first values, and the highest of all its steps."""

    def __init__(self, step: int) -> None:
        self.steps: list[int] = []
        self.values: list[float] = []
        self.highest = step

    @functools.cached_property
    def by_step(self) -> dict[int, list[float]]:
        """A restart repeats steps."""
        found = defaultdict(list)
        for step, value in zip(self.steps, self.values, strict=True):
            found[step].append(value)
        return dict(found)

    @functools.cached_property
    def _rounding(self) -> tuple[int, int]:
        """The most decimals and digits that it was written with. Last zeros are often dropped."""
        spread = filter(math.isfinite, self.values[:: 1 + len(self.values) // _ENOUGH])
        written = [Decimal(repr(x)).normalize().as_tuple() for x in spread]
        decimals = max([_FEWEST_DECIMALS, *(-int(x.exponent) for x in written)])
        return decimals, max([_FEWEST_DIGITS, *(len(x.digits) for x in written)])

    def error(self, value: float) -> float:
        """Return how far one of its values may be from what was measured."""
        decimals, digits = self._rounding
        power = math.floor(math.log10(abs(value))) + 1 - digits if value else -decimals
        return 0.51 * 10.0 ** max(-decimals, power) + _FLOAT32_ERROR * abs(value)

    def has(self, step: int) -> bool:
        """Say whether it has a value at a step. Past what was kept, take it to have."""
        if len(self.steps) == MAX_VALUES and step > self.steps[-1]:
            return step <= self.highest
        return step in self.by_step


class RunSample:
    """What is needed of a source's rows to compare it with another's.

    Attributes:
        curves: The numeric metrics.
        names: Every metric and every name of media.
        first_time: When it began to log, if it says.
    """

    def __init__(
        self, rows: Iterable[SourceRow | SourceMedia], max_values: int = MAX_VALUES
    ) -> None:
        self.curves: dict[str, LoggedCurve] = {}
        self.names: set[str] = set()
        self.first_time: float | None = None
        for row in rows:
            if isinstance(row, SourceMedia):
                self.names.add(row.name)
                continue
            step, time, values = row
            self.first_time = self.first_time or time
            self.names.update(values)
            for name, value in values.items():
                if type(value) is float or (type(value) is int and value.bit_length() < 64):
                    self._add(name, step, float(value), max_values)

    def _add(self, name: str, step: int, value: float, max_values: int) -> None:
        if (curve := self.curves.get(name)) is None:
            if len(self.curves) >= MAX_CURVES * (2 if _is_score(name) else 1):
                return
            curve = self.curves[name] = LoggedCurve(step)
        curve.highest = max(curve.highest, step)
        if len(curve.steps) < max_values:
            curve.steps.append(step)
            curve.values.append(value)

    @functools.cached_property
    def scores(self) -> dict[str, LoggedCurve]:
        """The curves that can tell one run from another. Without scores, all that seem measured."""
        return {name: curve for name, curve in self.curves.items() if _is_score(name)} or {
            name: curve
            for name, curve in self.curves.items()
            if not (is_setting(name) or is_timing(name) or words(name) & _SCHEDULES)
            and not all(value.is_integer() for value in curve.values)
        }


class Agreement(NamedTuple):
    """How a second source repeats a first.

    Attributes:
        digits: How many digits of different scores agree.
        repeats: The first's name for each metric of the second that repeats one.
        place: Gives the first's step for one of the second's, or None if there is no telling.
        has_curve: Whether a score that agrees also changes. Many runs start or stick at chance.
    """

    digits: int
    repeats: dict[str, str]
    place: Callable[[int], int | None]
    has_curve: bool = False


@functools.lru_cache(maxsize=2**15)
def _is_score(name: str) -> bool:
    return bool(is_score(name) or guess_mode(name)) and not is_timing(name)


@functools.lru_cache(maxsize=2**15)
def _meaning(name: str) -> tuple[str, frozenset[str]]:
    """Make `val_loss`, `eval/loss` and `validation/epoch_loss` alike."""
    rest = (word for word in words_of(name) if not is_split(word) and word != "epoch")
    return split_of(name) or "train", frozenset(rest)


def agreement(first: RunSample, second: RunSample) -> Agreement | None:
    """Return the likeliest way for two sources to be one run, or None if a score rules it out."""
    best = None
    for found in filter(None, (_agreement_at(first, second, shift) for shift in _SHIFTS)):
        best = found if best is None or found.digits > best.digits else best
        if best.digits >= FAR_DIGITS:
            break
    return best


def _agreement_at(first: RunSample, second: RunSample, shift: int | None) -> Agreement | None:
    repeats: dict[str, str] = {}
    agreed: set[str] = set()
    steps: dict[int, int] = {}
    has_curve = False
    for name, curve in second.curves.items():
        namesakes = [x for x in first.curves if _meaning(x) == _meaning(name)]
        namesakes.sort(key=lambda x: x != name)
        is_telling = name in second.scores
        others = (x for x in first.scores if not namesakes and is_telling)
        for own in (*namesakes, *others):
            values = _agreed(first.curves[own], curve, shift)
            digits = {f"{abs(x):.5e}" for x in (values or ())[:_ENOUGH] if x and math.isfinite(x)}
            if values and (namesakes or _count(digits) >= FAR_DIGITS):
                repeats[name] = own
                agreed |= digits if is_telling else set()
                has_curve |= is_telling and len(digits) > 1
                if shift is None and is_telling:
                    steps |= zip(curve.steps, first.curves[own].steps, strict=False)
                break
        else:
            rivals = (first.curves[x] for x in namesakes if is_telling)
            if any(_is_comparable(rival, curve, shift) for rival in rivals):
                return None
    place = steps.get if shift is None else shift.__add__
    return Agreement(_count(agreed), repeats, place, has_curve)


def _count(numbers: set[str]) -> int:
    return sum(len(text.partition("e")[0].replace(".", "").rstrip("0")) for text in numbers)


def _paired(
    first: LoggedCurve, second: LoggedCurve, shift: int | None
) -> Iterator[tuple[list[float], list[float]]]:
    if shift is None:
        return (([a], [b]) for a, b in zip(first.values, second.values, strict=False))
    own = first.by_step
    return ((own[step + shift], x) for step, x in second.by_step.items() if step + shift in own)


def _agreed(first: LoggedCurve, second: LoggedCurve, shift: int | None) -> list[float] | None:
    """Return the values that two curves share, or None if they differ anywhere."""
    values = []
    for own, other in _paired(first, second, shift):
        same = (a for a in own for b in other if is_close(first, a, second, b))
        if (value := next(same, None)) is None:
            return None
        values.append(value)
    # Two runs from one checkpoint share their first score, and perhaps no other step.
    is_enough = 2 * len(values) > min(len(first.by_step), len(second.by_step), _ENOUGH)
    return values if is_enough else []


def _is_comparable(first: LoggedCurve, second: LoggedCurve, shift: int | None) -> bool:
    """A loss for each batch and one for each epoch differ even in one run."""
    shared = sum(1 for _ in _paired(first, second, shift))
    return 2 * shared >= max(len(first.by_step), len(second.by_step))


def is_close(first: LoggedCurve, a: float, second: LoggedCurve, b: float) -> bool:
    """Say whether a value of each of two curves differ by no more than their rounding."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a == b or (math.isnan(a) and math.isnan(b))
    gap = abs(a - b)
    return gap <= _FLOAT32_ERROR * abs(a) or gap <= first.error(a) or gap <= second.error(b)


def begin_alike(first: LoggedCurve, second: LoggedCurve) -> bool:
    """Say whether two curves have the same values in the same order, as far as both go."""
    return _agreed(first, second, None) is not None


def begin_apart(first: RunSample, second: RunSample) -> bool:
    """Say whether a score starts at the same step in two sources, with other values."""
    return any(
        own.steps[0] == curve.steps[0] and _agreed(own, curve, 0) is None
        for name, curve in second.scores.items()
        for own_name, own in first.scores.items()
        if _meaning(name) == _meaning(own_name)
    )
