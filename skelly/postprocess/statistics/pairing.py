"""Setting two configurations side by side, seed for seed."""

from __future__ import annotations

import math
from typing import NamedTuple

from skelly.postprocess.statistics.summary import Cell, Configuration, Sample, seed_means


class Pairs(NamedTuple):
    """The differences between two configurations.

    Attributes:
        differences: The second's score less the first's, for each seed.
        cells: Those that both have, and that count.
        unshared: How many of the differences are between seeds that only one side has.
        is_fresh: Whether only the seeds count that were added to judge a selected side.
    """

    differences: Sample
    cells: list[Cell]
    unshared: int = 0
    is_fresh: bool = False


def shared_seeds(first: Configuration, second: Configuration) -> Pairs:
    """Pair the cells that both have."""
    return _paired(first, second, [cell for cell in first.runs if cell in second.runs])


def all_seeds(first: Configuration, second: Configuration, *, fresh: bool = False) -> Pairs:
    """Pair what `skelly compare` judges: shared seeds, and then the others in order of start.

    Where both have seeds that were added for a selected side, or if `fresh`, only those count.
    """
    shared = [cell for cell in first.runs if cell in second.runs]
    added = [cell for cell in shared if _is_fresh(first, cell) and _is_fresh(second, cell)]
    if fresh or added:
        return _paired(first, second, added)._replace(is_fresh=True)
    differences = list(_differences(first, second, shared))
    spare = zip(_unshared(first, second), _unshared(second, first), strict=False)
    # Such runs are independent, so any pairing that does not look at their scores is fair.
    others = [
        (Cell(None, ("unshared", at)), other[setting] - one[setting])
        for at, (one, other) in enumerate(spare)
        for setting in one.keys() & other.keys()
    ]
    unshared = len({cell for cell, _ in others})
    return Pairs(_sample([*differences, *others]), shared, unshared)


def was_added_to(configuration: Configuration) -> bool:
    """Say whether `skelly compare` added seeds, and so chose when to stop."""
    return any(trial.circumstances.added for trial in configuration.trials)


def _paired(first: Configuration, second: Configuration, cells: list[Cell]) -> Pairs:
    return Pairs(_sample(_differences(first, second, cells)), cells)


def _differences(
    first: Configuration, second: Configuration, cells: list[Cell]
) -> list[tuple[Cell, float]]:
    return [(cell, second.runs[cell].score - first.runs[cell].score) for cell in cells]


def _sample(differences: list[tuple[Cell, float]]) -> Sample:
    values = list(seed_means(differences).values())
    overflowed = not all(map(math.isfinite, values))
    return Sample(len(values), None, None) if overflowed else Sample.of(values)


def _is_fresh(configuration: Configuration, cell: Cell) -> bool:
    return configuration.runs[cell].trial.circumstances.added == "fresh"


def _unshared(own: Configuration, other: Configuration) -> list[dict[object, float]]:
    """Return the scores, by setting, of each seed that the other has not tried."""
    tried = {cell.seed for cell in (*other.runs, *other.lost, *other.killed)}
    tried |= {cell.seed for cell, run in own.runs.items() if run.trial.circumstances.added}
    seeds: dict[object, dict[object, float]] = {}
    for cell, run in own.runs.items():
        if cell.seed not in tried:
            seeds.setdefault(cell.seed, {})[cell.setting] = run.score
    return list(seeds.values())
