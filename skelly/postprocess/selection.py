"""Ranking trials by the best value that they ever logged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import metric_names
from skelly.base.metric_names import Mode
from skelly.base.values import Value
from skelly.errors import SkellyError, suggest
from skelly.folder.identity import RANK_PARAM
from skelly.index.queries import TrialEntry
from skelly.index.series import Extreme, Summary
from skelly.postprocess import notebook
from skelly.postprocess.attribution import Attribution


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
        others = {k: notebook.score(v) for k, v in self.row.items() if k != self.metric}
        fields = notebook.fields(
            trial=notebook.text(f"{self.trial_id}, iteration {self.iteration}"),
            parameters=notebook.pairs(self.params),
            logged_with_it=notebook.pairs(others),
            checkpoint=notebook.long_text(self.checkpoint or "none saved at this value"),
        )
        title = f"Best {self.metric} ({self.mode}): {notebook.score(self.value)}"
        return notebook.card(title, fields)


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

    kind = "no_result"


def best_first(
    trials: Sequence[TrialEntry], summaries: dict[str, Summary], mode: Mode
) -> list[Ranked]:
    """Order trials by their best value of a metric, then those that have none.

    The W&B runs of other ranks than 0 come after those that speak for their launches.
    """
    entries = [
        Ranked(trial, summary.best(mode), summary.last) if summary else Ranked(trial, None, None)
        for trial in trials
        for summary in [summaries.get(trial.id)]
    ]
    sign = 1 if mode == "min" else -1

    def place(entry: Ranked) -> tuple[int, float]:
        return (RANK_PARAM in entry.trial.params, sign * entry.best.value) if entry.best else (2, 0)

    return sorted(entries, key=place)


def best_at(
    source: Attribution, trial: TrialEntry, mode: Mode, point: Extreme, checkpoint: Path | None
) -> Best:
    """Describe one of a trial's values as the best."""
    row = source.row_of(point)
    return Best(
        metric=source.metric,
        mode=mode,
        trial_id=trial.id,
        value=point.value,
        iteration=point.iteration,
        params=dict(trial.params),
        row={name: row[name] for name in sorted(row, key=metric_names.is_layer_norm)},
        checkpoint=checkpoint,
        trial_dir=source.trial.path,
    )


def default_metric(logged: list[str], has_number: Callable[[str], bool]) -> tuple[str, str]:
    """Pick the metric to rank by where no monitor does, and say why."""
    for name, reason in metric_names.ranking_candidates(logged):
        if has_number(name):
            return name, reason
    numeric = list(filter(has_number, logged))
    numeric = [name for name in numeric if not metric_names.is_layer_norm(name)] or numeric
    if len(numeric) == 1:
        return numeric[0], "the only metric"
    if not numeric:
        raise NothingToRank("No trial has logged a number yet, so there is nothing to rank by.")
    raise SkellyError(
        f"Cannot tell which metric to rank by; name one (--metric). {suggest('', numeric)}",
        kind="ambiguous",
    )


def default_mode(
    metric: str, trials: Sequence[TrialEntry], everyone: Sequence[TrialEntry]
) -> tuple[Mode, str]:
    """Work out a direction from these trials' monitors, anyone's, or the name; and say how."""
    remedy = "Pass mode='max' or mode='min' (--mode on the command line)."
    for group in (trials, everyone):
        modes = {trial.monitors[metric] for trial in group if metric in trial.monitors}
        if len(modes) > 1:
            raise SkellyError(
                f"Some trials maximise {metric!r} and others minimise it. {remedy}",
                kind="no_direction",
            )
        if modes:
            chosen = modes.pop()
            advice = "pass mode={mode!r} (--mode {mode} on the command line)"
            metric_names.warn_if_contrary(metric, chosen, "The trials' monitor", advice)
            return chosen, "the trials' monitor"
    if guessed := metric_names.guess_mode(metric):
        return guessed, "its name"
    raise SkellyError(
        f"Cannot tell whether {metric!r} is better high or low. {remedy}", kind="no_direction"
    )
