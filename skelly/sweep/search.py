"""Which points a sweep tries."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

from skelly.store.trial_file import Status
from skelly.sweep.options import Options
from skelly.sweep.space import Space
from skelly.sweep.work import Point, Search


def build_search(space: Space, options: Options, project: Path) -> Search:
    """Return the search that the options ask for."""
    return _Grid(space, options)


class _Grid:
    def __init__(self, space: Space, options: Options) -> None:
        axes = dict(space.grid)
        if options.seeds:
            axes["seed"] = list(range(1, options.seeds + 1))
        self.total = math.prod(map(len, axes.values()))
        self._points = (
            Point(dict(zip(axes, values, strict=True)), {"space": space.identity})
            for values in itertools.product(*axes.values())
        )

    def propose(self, count: int) -> list[Point]:
        return list(itertools.islice(self._points, count))

    def finished(self, point: Point, trial_dir: Path, status: Status) -> None:
        pass

    def should_stop(self, point: Point, trial_dir: Path) -> bool:
        return False
