"""Which points a sweep tries: each cell of the grid, times each sample, times each seed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import orjson

from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.base.metric_names import guess_mode, warn_if_contrary
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Status
from skelly.folder.trial_dir import TrialDir
from skelly.sweep.objective import CostCurve, Objective
from skelly.sweep.options import Options
from skelly.sweep.pruning import Pruner
from skelly.sweep.sampling import TPE_STARTUP_SAMPLES, CellSampler, Ranges, recorded_draws
from skelly.sweep.space import Space
from skelly.sweep.work import Point

DEFAULT_SAMPLES = 20
_TPE_ROUNDS = 4


def _check(space: Space, options: Options) -> None:
    if options.seeds and ("seed" in space.grid or "seed" in space.ranges):
        raise UsageError(
            "--seeds sets seed, which the sweep also varies. Keep one of the two.", kind="conflict"
        )
    if not space.ranges and (options.samples or options.search == "tpe"):
        flag = "--samples" if options.samples else "--search tpe"
        raise UsageError(
            f"{flag} needs a range to draw from, such as `lr: {{loguniform: [1e-4, 1]}}` in the "
            "config file. To repeat each point of a grid, use --seeds.",
            kind="conflict",
        )


def _objective(options: Options) -> Objective | None:
    if not options.prune and options.search != "tpe":
        return None
    if not options.metric:
        flag = "--prune" if options.prune else "--search tpe"
        raise UsageError(
            f"{flag} needs a metric to compare trials by. Name one that the script logs, "
            "as in --metric val_acc."
        )
    mode = options.mode or guess_mode(options.metric)
    if mode is None:
        raise UsageError(
            f"Cannot tell whether {options.metric!r} is better high or low. "
            "Add --mode max or --mode min.",
            kind="no_direction",
        )
    warn_if_contrary(options.metric, mode, "The sweep", "use --mode {mode}")
    return Objective(options.metric, mode)


def _sample_count(ranges: Ranges, options: Options) -> int:
    count = int(min(options.samples or DEFAULT_SAMPLES, ranges.size))
    if options.samples and count < options.samples:
        warn(f"--samples is {options.samples}, but the ranges hold only {count}. Each runs once.")
    elif options.search == "tpe" and count <= TPE_STARTUP_SAMPLES and count < ranges.size:
        warn(
            f"TPE starts with {TPE_STARTUP_SAMPLES} random samples, so these {count} are all "
            "random. Raise --samples to go on from them."
        )
    return count


class Search:
    """Decides which points to try and which trials to give up on, going on from earlier runs.

    With ranges, each cell of the grid is searched and pruned by itself.

    Attributes:
        total: How many points it proposes in all, counting those that earlier runs finished.
    """

    def __init__(self, space: Space, options: Options, project: ProjectDir) -> None:
        _check(space, options)
        self._space, self._options, self._objective = space, options, _objective(options)
        if space.ranges or options.prune:
            purpose = "Sampling from a range" if space.ranges else "--prune"
            require("optuna", purpose=purpose)
        self._seeds = [{"seed": n + 1} for n in range(options.seeds or 0)] or [{}]
        self._samplers: dict[int, CellSampler] = {}
        self._pruners: dict[int | None, Pruner] = {}
        self._curves: dict[bytes, CostCurve] = {}
        self._has_seen_metric = False
        self.total = math.prod(map(len, space.grid.values())) * len(self._seeds)
        if space.ranges:
            ranges = Ranges(space.ranges)
            samples = _sample_count(ranges, options)
            self.total *= samples
            self._phases = self._sampled_phases(ranges, samples, project)
        else:
            note = {"space": space.identity}
            points = (Point(cell | seed, note) for cell in self._cells() for seed in self._seeds)
            self._phases = [points]
        self._room = self.total
        if options.search == "tpe" and not options.jobs and not options.dry_run:
            # A cluster would take every point at once, which leaves nothing to learn from.
            self._room = max(TPE_STARTUP_SAMPLES, self.total // _TPE_ROUNDS)

    def propose(self, count: int) -> list[Point]:
        """Return up to `count` further points. With none unfinished, none means the end."""
        # Recorded points get batches of their own, so that TPE hears of them before it draws.
        for phase in self._phases:
            if points := list(itertools.islice(phase, min(count, self._room))):
                self._room -= len(points)
                return points
        return []

    def finished(self, point: Point, trial: TrialDir, status: Status) -> None:
        """Learn how a point ended, now or in an earlier run. The directory may not exist."""
        self._room += 1
        if self._objective is None:
            return
        curve = self._curves.pop(_key(point), None) or CostCurve(self._objective)
        curve.update(trial, closed=True)
        self._has_seen_metric |= curve.count > 0
        if status == "completed" and not curve.count:
            self._report_missing(self._objective.metric, curve, trial)
        if self._options.prune:
            self._pruner(point).finished(curve, status)
        if self._space.ranges:
            cost = curve.best if status in DONE else None
            self._samplers[point.note["cell"]].tell(point.note["sample"], cost)

    def should_stop(self, point: Point, trial: TrialDir) -> bool:
        """Say whether to prune a running trial. It is asked many times a second."""
        if self._objective is None or not self._options.prune:
            return False
        curve = self._curves.setdefault(_key(point), CostCurve(self._objective))
        curve.update(trial, closed=False)
        self._has_seen_metric |= curve.count > 0
        return self._pruner(point).should_stop(curve)

    def _pruner(self, point: Point) -> Pruner:
        assert self._options.prune
        return self._pruners.setdefault(point.note.get("cell"), Pruner(self._options.prune))

    def _report_missing(self, metric: str, curve: CostCurve, trial: TrialDir) -> None:
        problem = f"Trial {trial.id} completed without logging a number as {metric!r}"
        if self._has_seen_metric:
            warn(f"{problem}, so the search counts it as the worst.", key="missing objective")
            return
        raise SkellyError(
            f"{problem}, which --metric names. {suggest(metric, curve.other_names - {metric})} "
            "Finished trials are kept, so correct it and run the sweep again.",
            kind="unknown_name",
        )

    def _cells(self) -> Iterator[dict[str, Any]]:
        grid = self._space.grid
        return (dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values()))

    def _sampled_phases(
        self, ranges: Ranges, samples: int, project: ProjectDir
    ) -> list[Iterator[Point]]:
        recorded = recorded_draws(project, self._space.identity, ranges, self._space.passed_over)

        def points(*, are_recorded: bool) -> Iterator[Point]:
            for sample in range(samples):
                for cell, values in enumerate(self._cells()):
                    if cell not in self._samplers:
                        tpe, seeds = self._options.search == "tpe", len(self._seeds)
                        self._samplers[cell] = CellSampler(
                            ranges, recorded[cell], tpe=tpe, seeds=seeds
                        )
                    if (sample in recorded[cell]) != are_recorded:
                        continue
                    draw = self._samplers[cell].draw(sample)
                    place = {"cell": cell, "sample": sample, "draw": list(draw)}
                    note = {"space": self._space.identity} | place
                    for seed in self._seeds:
                        yield Point(values | ranges.values(draw) | seed, note)

        return [points(are_recorded=True), points(are_recorded=False)]


def _key(point: Point) -> bytes:
    return orjson.dumps([point.values, point.note])
