"""Ranking trials by the best value that they ever logged."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import metric_names
from skelly.base.metric_names import Mode
from skelly.base.values import Value
from skelly.errors import SkellyError, suggest
from skelly.folder.names import RECORDS, TRIALS
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Extreme
from skelly.postprocess.attribution import Attribution
from skelly.postprocess.catalog import TrialTable

# Selecting on test scores flatters them, so validation comes first.
_SPLITS: tuple[tuple[str, set[str]], ...] = (
    ("a validation metric", {"val", "valid", "validation", "dev", "eval"}),
    ("a test metric", {"test"}),
    ("a loss", {"loss"}),
)


@dataclass(frozen=True)
class Best:
    """The best value of a metric, and where it came from.

    Attributes:
        metric: The metric's name.
        mode: "min" or "max": which direction won.
        value: The best value.
        iteration: Where it was logged.
        trial_id: Its trial's id.
        trial_dir: That trial's absolute directory.
        params: That trial's parameters.
        row: Every metric logged at that iteration.
        checkpoint: The weights that scored `value`, or None if no checkpoint certainly did.
    """

    metric: str
    mode: Mode
    trial_id: str
    value: float
    iteration: int
    params: dict[str, Any]
    row: dict[str, Value]
    checkpoint: Path | None
    trial_dir: Path

    def _repr_html_(self) -> str:
        from skelly.postprocess.display import best_html

        return best_html(self)


class Ranked(NamedTuple):
    """A trial with its best and last value. `best` is None without a number other than NaN."""

    trial: TrialEntry
    best: Extreme | None
    last: float | None


@dataclass(frozen=True)
class Ranking:
    """Trials from best to worst, then those with no value.

    Attributes:
        metric_reason: Why this metric was used, or None if it was asked for.
        mode_reason: Why this direction was used, or None if it was asked for.
    """

    metric: str
    mode: Mode
    metric_reason: str | None
    mode_reason: str | None
    entries: list[Ranked]
    best: Best | None


class NothingToRank(SkellyError):
    """No trial, or no numeric metric in any."""


def rank(
    index: Index, metric: str | None = None, mode: str | None = None, where: str | None = None
) -> Ranking:
    """Rank the trials that match `where`. A tie goes to the earlier trial."""
    return index.read(
        lambda reader: rank_in(TrialTable(reader), index.project.path, metric, mode, where)
    )


def rank_in(
    table: TrialTable, project: Path, metric: str | None, mode: str | None, where: str | None
) -> Ranking:
    """Do what `rank` does, inside a read that is already open."""
    if mode is not None:
        metric_names.checked_mode(mode)
    trials = table.select(where)
    if not trials:
        raise NothingToRank(
            f"None of the {len(table.trials):,} trials matches {where!r}."
            if table.trials
            else f"The project {project} has no trials yet."
        )
    metric, metric_reason = choose_metric(table, trials, metric)
    chosen, mode_reason = choose_mode(table.trials, trials, metric, mode)
    summaries = table.summaries(metric)
    entries = [
        Ranked(trial, summary.best(chosen), summary.last) if summary else Ranked(trial, None, None)
        for trial in trials
        for summary in [summaries.get(trial.id)]
    ]
    sign = 1 if chosen == "min" else -1
    entries.sort(key=lambda entry: (0, sign * entry.best.value) if entry.best else (1, 0))
    best = None
    if top := entries[0].best:
        attribution = _attribution(table.reader, project, entries[0].trial, metric)
        best = _best(attribution, entries[0].trial, chosen, top, attribution.checkpoint_of(top))
    return Ranking(metric, chosen, metric_reason, mode_reason, entries, best)


def best_saved(reader: Reader, project: Path, ranking: Ranking) -> Best | None:
    """Return the best value that does have a checkpoint, among the ranked trials."""
    sign = 1 if ranking.mode == "min" else -1
    found: Best | None = None
    for entry in ranking.entries:
        if entry.best is None or (found and sign * entry.best.value >= sign * found.value):
            break
        # Many projects never save a checkpoint, and this is far quicker than looking for one.
        if not os.path.isdir(f"{project}/{TRIALS}/{entry.trial.id}/{RECORDS}"):
            continue
        attribution = _attribution(reader, project, entry.trial, ranking.metric)
        saved = attribution.best_saved(sign)
        if saved and (found is None or sign * saved[0].value < sign * found.value):
            found = _best(attribution, entry.trial, ranking.mode, *saved)
    return found


def _attribution(reader: Reader, project: Path, trial: TrialEntry, metric: str) -> Attribution:
    return Attribution(reader, project / TRIALS / trial.id, metric)


def _best(
    source: Attribution, trial: TrialEntry, mode: Mode, point: Extreme, checkpoint: Path | None
) -> Best:
    return Best(
        metric=source.metric,
        mode=mode,
        trial_id=trial.id,
        value=point.value,
        iteration=point.iteration,
        params=dict(trial.params),
        row=source.row_of(point),
        checkpoint=checkpoint,
        trial_dir=source.trial_dir,
    )


def choose_metric(
    table: TrialTable, trials: list[TrialEntry], metric: str | None
) -> tuple[str, str | None]:
    """Check the metric that was asked for, or pick one and say why."""
    if metric is not None:
        if not isinstance(metric, str) or not table.summaries(metric):
            hint = suggest(str(metric), table.metric_names)
            raise SkellyError(f"No trial logged a metric named {metric!r}. {hint}")
        return metric, None
    monitors = Counter(next(iter(trial.monitors)) for trial in trials if trial.monitors)
    for name, _ in monitors.most_common():
        if table.summaries(name):
            return name, "the trials' monitor"

    def is_scored(name: str) -> bool:
        summaries = table.summaries(name)
        return any(t.id in summaries and summaries[t.id].last is not None for t in trials)

    # Scores before losses, then the plainest name: val_acc, val_acc_top5, val_loss.
    directed = [name for name in table.metric_names if metric_names.guess_mode(name)]
    directed.sort(key=lambda name: (metric_names.guess_mode(name) == "min", len(name), name))
    for reason, markers in _SPLITS:
        for name in directed:
            if metric_names.words(name) & markers and is_scored(name):
                return name, reason
    if name := next(filter(is_scored, directed), ""):
        return name, "a metric whose name tells its direction"
    numeric = list(filter(is_scored, table.metric_names))
    if len(numeric) == 1:
        return numeric[0], "the only metric"
    if not numeric:
        raise NothingToRank("No trial has logged a number yet, so there is nothing to rank by.")
    raise SkellyError(
        f"Cannot tell which metric to rank by; name one (--metric). {suggest('', numeric)}"
    )


def choose_mode(
    everyone: list[TrialEntry], trials: list[TrialEntry], metric: str, mode: str | None
) -> tuple[Mode, str | None]:
    """Check the direction that was asked for, or work it out and say how."""
    if mode is not None:
        return metric_names.checked_mode(mode), None
    remedy = "Pass mode='max' or mode='min' (--mode on the command line)."
    for group in (trials, everyone):
        modes = {trial.monitors[metric] for trial in group if metric in trial.monitors}
        if len(modes) > 1:
            raise SkellyError(f"Some trials maximise {metric!r} and others minimise it. {remedy}")
        if modes:
            chosen = modes.pop()
            advice = "pass mode={mode!r} (--mode {mode} on the command line)"
            metric_names.warn_if_contrary(metric, chosen, "The trials' monitor", advice)
            return chosen, "the trials' monitor"
    if guessed := metric_names.guess_mode(metric):
        return guessed, "its name"
    raise SkellyError(f"Cannot tell whether {metric!r} is better high or low. {remedy}")
