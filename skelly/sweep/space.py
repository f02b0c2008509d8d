"""The values that a sweep may try."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from skelly.base.text import brief
from skelly.errors import UsageError

MAX_POINTS = 10_000

RangeKind = Literal["uniform", "loguniform", "randint", "choice"]


@dataclass(frozen=True)
class Range:
    """Values to sample from.

    Attributes:
        values: The low and the high end, both included, or the choices.
    """

    kind: RangeKind
    values: list[Any]

    def __post_init__(self) -> None:
        if self.kind == "choice":
            if not self.values:
                raise UsageError("choice needs at least one value, such as [adam, sgd].")
            return
        whole = self.kind == "randint"
        if len(self.values) != 2 or not all(_is_end(end, whole) for end in self.values):
            raise UsageError(
                f"{self.kind} needs two {'whole' if whole else 'finite'} numbers, [low, high], "
                f"not {brief(self.values)}."
            )
        low, high = self.values
        if low >= high:
            raise UsageError(f"{self.kind} needs its low end below its high end: [{low}, {high}].")
        if self.kind == "loguniform" and low <= 0:
            raise UsageError(f"loguniform needs ends above 0, not {low}. Raise it, or use uniform.")

    def examples(self) -> list[Any]:
        """Return values that stand for the rest: whatever accepts these should accept any."""
        if self.kind in ("choice", "randint"):
            return list(self.values)
        low, high = self.values
        return [low, high, low + (high - low) / math.pi]  # The ends may well be whole numbers.


@dataclass(frozen=True)
class Space:
    """What varies in a sweep, apart from `--seeds`. Values are strict JSON, by dotted name.

    Attributes:
        identity: A hash of the script, its fixed values and this space, the same on every run.
        passed_over: The trials of earlier runs whose draws the search is not to go on from.
    """

    grid: dict[str, list[Any]]
    ranges: dict[str, Range]
    identity: str
    passed_over: frozenset[str] = frozenset()

    def refuse_too_large(self, seeds: int | None, samples: int) -> None:
        """Raise if there would be over `MAX_POINTS` trials, without listing them."""
        factors = [len(values) for values in self.grid.values()]
        factors += [seeds or 1, samples if self.ranges else 1]
        if (size := math.prod(factors)) > MAX_POINTS:
            count = f"{size:,}" if size < 10**15 else f"about 1e{math.log10(size):.0f}"
            raise UsageError(
                f"this sweep has {count} trials, and the limit is {MAX_POINTS:,}. Try fewer "
                "values, or write `choice` for `grid_search` and sample some with --samples."
            )


def _is_end(value: object, whole: bool) -> bool:
    if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
        return False
    return abs(value) < (2**63 if whole else 1e300)
