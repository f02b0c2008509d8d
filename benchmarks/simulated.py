"""Verdicts and comparisons of made-up scores, through skelly's own code but with no files.

`verdict_rates.py` measures with it, and the tests hold the same cases to their limits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from skelly.folder.identity import ParamTable
from skelly.folder.project_dir import ProjectDir
from skelly.index.queries import TrialEntry
from skelly.postprocess.comparing import Contender, Sides, compare_scores
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.readings import Criterion, Reading
from skelly.postprocess.statistics import pairing, tasks
from skelly.postprocess.statistics.outcome import judge
from skelly.postprocess.statistics.summary import summarize
from skelly.postprocess.statistics.verdict import Verdict
from skelly.postprocess.versions import Versions

Result = tuple[dict[str, Any], float]
Shape = Callable[[np.ndarray, np.random.Generator], np.ndarray]

# Each turns standard normal draws into scores, so that shared seeds can correlate in any shape.
SHAPES: dict[str, Shape] = {
    "normal": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(z),
    "two-humped": lambda z, rng: (z > 0) + rng.normal(0, 0.1, z.shape),
}
_NOWHERE = ProjectDir("simulated")


def draws(
    rng: np.random.Generator, shape: str, configurations: int, seeds: int, correlation: float = 0
) -> np.ndarray:
    """Return a row of scores for each configuration, all from one distribution."""
    shared, own = rng.normal(size=seeds), rng.normal(size=(configurations, seeds))
    return SHAPES[shape](np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own, rng)


def grid(rows: Iterable[Iterable[float]], *, shared: bool = True, **params: Any) -> list[Result]:
    """Give each row of scores a value of `k`, and seeds that the rows share or not."""
    return [
        ({"k": k, "seed": seed if shared else 1000 * k + seed, **params}, float(score))
        for k, row in enumerate(rows)
        for seed, score in enumerate(row)
    ]


def over_tasks(
    rng: np.random.Generator, shape: str, seeds: int, correlation: float | None
) -> list[Result]:
    """Return two configurations in three tasks of unlike scale. None gives unshared seeds."""
    results = []
    for task in range(3):
        scores = 10**task * draws(rng, shape, 2, seeds, correlation or 0)
        results += grid(scores, shared=correlation is not None, task=task)
    return results


def verdict_on(results: Sequence[Result], mode: Any = "max", **options: Any) -> Verdict:
    """Judge completed trials as `skelly report` would, with `by`, `ignore` or `per`."""
    trials = [
        TrialEntry(str(number), None, "completed", "", "", 0, 1, params, {}, [])
        for number, (params, _) in enumerate(results)
    ]
    readings = [Reading(trial, x, x) for trial, (_, x) in zip(trials, results, strict=True)]
    table = ParamTable([trial.params for trial in trials])
    grouping = Grouping(trials, table, Versions(_NOWHERE, trials), table.names, **options)
    criterion = Criterion("score", mode)
    if grouping.per:
        return tasks.OverallVerdict(tasks.split(readings, criterion, grouping))
    return Verdict(summarize(readings, criterion, grouping))


def first_answer(
    a: Sequence[float], b: Sequence[float], margin: float | None = None
) -> tuple[str, int]:
    """Ask `skelly compare`'s question after each seed from the third, until it has an answer."""
    whole = verdict_on(grid([a, b])).study
    for n in range(3, len(a) + 1):
        readings = [each for each in whole.readings if each.trial.params["seed"] < n]
        study = summarize(readings, whole.criterion, whole.grouping)
        first, second = study.by_key[0,], study.by_key[1,]
        pairs = pairing.all_seeds(first, second)
        found = judge(first, second, pairs, sign=1, margin=margin, is_identical=False)
        if found.outcome != "undecided":
            return found.outcome, n
    return "undecided", len(a)


def answers_over_tasks(results: Sequence[Result]) -> tuple[bool, bool]:
    """Ask likewise with `per`. Say whether it ever has an answer over all tasks, and in any one."""
    parts = [task.study for _, task in verdict_on(results, per="task").parts]
    criterion, grouping = parts[0].criterion, parts[0].grouping
    everything = [reading for study in parts for reading in study.readings]
    members = ([t for t in grouping.trials if t.params["k"] == k] for k in (0, 1))
    sides = Sides(*(Contender(own[0], own, False) for own in members), grouping)
    overall = anywhere = False
    for n in range(3, max(params["seed"] for params, _ in results) + 2):
        readings = [each for each in everything if each.trial.params["seed"] < n]
        # Rows are read only where two scores are equal, and these never are.
        found = compare_scores(sides, criterion, readings, rows=None)
        overall |= found.outcome != "undecided"
        anywhere |= any(task.outcome != "undecided" for _, task in found.tasks)
    return overall, anywhere
