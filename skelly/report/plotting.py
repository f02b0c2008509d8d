"""Choosing the trials of a plot, naming them, and reading their curves."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder.identity import ParamTable
from skelly.index.arrays import read_curve
from skelly.index.queries import Reader, TrialEntry
from skelly.postprocess.catalog import TrialTable, param_names
from skelly.postprocess.curves import thin
from skelly.postprocess.selection import NothingToRank, choose_metric, choose_mode
from skelly.report.chart import Chart, Curve, Floats, Plot, averaged, pooled, smoothed
from skelly.report.terminal.trial_columns import differing_params, short_ids
from skelly.report.wording import counted, distinct_texts, status_counts

DEFAULT_CURVES = 6
# Squares of larger values overflow, and they are as good as infinite on any axis.
_LARGEST = 1e150
_MAX_POINTS = 100_000  # Far more than any picture can tell apart.


@dataclass(frozen=True)
class Request:
    """The flags of `skelly plot`. `trial_ids` are full ids, and a `top` of 0 means all."""

    metrics: Sequence[str] = ()
    mode: str | None = None
    where: str | None = None
    top: int | None = None
    trial_ids: Sequence[str] = ()
    by: Sequence[str] = ()
    x: str = "iteration"
    smooth: float = 0.0
    log: bool = False

    @property
    def x_label(self) -> str:
        """The title of the x-axis."""
        return "time (s)" if self.x == "time" else self.x


@dataclass(frozen=True)
class Scores:
    """The metrics to draw, and each trial's best value of the first.

    Attributes:
        mode: None if nothing says which end is best. Then `best` is empty.
    """

    metrics: list[str]
    mode: str | None
    best: dict[str, float]

    def rank(self, trials: Sequence[TrialEntry]) -> float:
        """Return a sort key that puts the best mean first, and trials without a score last."""
        values = [self.best[trial.id] for trial in trials if trial.id in self.best]
        mean = sum(values) / len(values) if values else math.nan
        return math.inf if math.isnan(mean) else -mean if self.mode == "max" else mean


def score(table: TrialTable, trials: list[TrialEntry], request: Request) -> Scores:
    """Check or choose the metrics as the report does, and score the trials."""
    names: list[str | None] = [*dict.fromkeys(request.metrics)] or [None]
    metrics = [choose_metric(table, trials, name)[0] for name in names]
    try:
        mode = choose_mode(table.trials, trials, metrics[0], request.mode)[0]
    except SkellyError:  # A learning rate has no best end, but it does have a curve.
        return Scores(metrics, None, {})
    points = {key: summary.best(mode) for key, summary in table.summaries(metrics[0]).items()}
    return Scores(metrics, mode, {key: point.value for key, point in points.items() if point})


def build_plot(table: TrialTable, project: Path, request: Request) -> Plot:
    """Return the plot of the best trials, or of the best groups of them."""
    trials = table.select(request.where)
    trials = [t for t in trials if not request.trial_ids or t.id in request.trial_ids]
    if not trials:
        raise NothingToRank(
            f"No trial matches {request.where!r}, so there is nothing to plot."
            if table.trials
            else f"The project {project} has no trials yet, so there is nothing to plot."
        )
    scores = score(table, trials, request)
    by = _grouping(request.by, trials)
    groups = _grouped(trials, by) if request.by else [[trial] for trial in trials]
    groups = sorted(groups, key=scores.rank) if scores.mode else groups[::-1]
    top = DEFAULT_CURVES if request.top is None and not request.trial_ids else request.top
    shown = groups[: top or None]
    notes = []
    if len(shown) < len(groups):
        order = f"best by {scores.metrics[0]}" if scores.mode else "newest (--mode ranks them)"
        total = counted(len(groups), "group" if request.by else "trial")
        notes.append(f"Of {total}, the {len(shown):,} {order}; --top 0 shows all.")
    if request.by:
        legend = _group_labels(shown, by)
        notes += _group_notes(shown)
    else:
        legend = _trial_labels([trial for (trial,) in shown], short_ids(project))
    charts, remarks = read_charts(table, shown, scores.metrics, request)
    return Plot(charts, legend, request.x_label, request.log, notes + remarks)


def read_charts(
    table: TrialTable,
    groups: Sequence[Sequence[TrialEntry]],
    metrics: Sequence[str],
    request: Request,
) -> tuple[list[Chart], list[str]]:
    """Return a chart per metric with a curve per group, and notes on what they leave out."""
    axes = ["iteration", "time", *table.metric_names]
    if request.x not in axes:
        hint = suggest(request.x, axes)
        raise UsageError(f"--x takes iteration, time or a metric, not {request.x!r}. {hint}")
    charts = []
    notes = [f"Smoothed with weight {request.smooth:g}."] if request.smooth else []
    for metric in metrics:
        members = [
            [_curve(table.reader, key, trial.id, metric, request) for trial in group]
            for key, group in enumerate(groups)
        ]
        notes += _gap_notes(metric, [curve for group in members for curve in group], request)
        curves = [
            averaged(key, group) if len(group) > 1 else group[0]
            for key, group in enumerate(members)
        ]
        is_in_order = request.x in ("iteration", "time")
        charts.append(Chart(metric, list(map(_thinned, curves)) if is_in_order else curves))
    return charts, notes


def _curve(reader: Reader, key: int, trial_id: str, metric: str, request: Request) -> Curve:
    iterations, values = _finite_curve(reader, trial_id, metric)
    x = iterations
    if request.x != "iteration":
        at, axis = _finite_curve(
            reader, trial_id, "logged_at" if request.x == "time" else request.x
        )
        if request.x == "time":
            axis = axis - axis[:1]
        if np.array_equal(at, iterations):
            x = axis
        elif len(at):
            order = np.argsort(at, kind="stable")
            x = np.interp(iterations, at[order], axis[order], left=np.nan, right=np.nan)
        else:
            x = np.full(len(iterations), np.nan)
    curve = Curve(key, x, smoothed(values, request.smooth))
    return curve if request.x in ("iteration", "time") else pooled(curve)


def _thinned(curve: Curve) -> Curve:
    kept = thin(curve.y, _MAX_POINTS)
    spread = None if curve.spread is None else curve.spread[kept]
    return Curve(curve.key, curve.x[kept], curve.y[kept], spread)


def _finite_curve(reader: Reader, trial_id: str, name: str) -> tuple[Floats, Floats]:
    iterations, values = read_curve(reader, trial_id, name)
    return iterations.astype(float), np.where(np.abs(values) <= _LARGEST, values, np.nan)


def _gap_notes(metric: str, curves: Sequence[Curve], request: Request) -> list[str]:
    gaps = {
        "is NaN or infinite somewhere": sum(np.isnan(c.y).any() for c in curves),
        f"has points with no {request.x}": sum(np.isnan(c.x).any() for c in curves),
        "is too low for --log somewhere": sum(request.log and (c.y <= 0).any() for c in curves),
        "is missing": sum(not len(c.y) for c in curves),
    }
    return [f"{metric} {gap} in {counted(int(n), 'trial')}." for gap, n in gaps.items() if n]


def _grouping(by: Sequence[str], trials: Sequence[TrialEntry]) -> list[str]:
    known = param_names(trials)
    names = []
    for name in (part.strip() for given in by for part in given.split(",")):
        if name in known:
            names.append(name)
        elif name == "config":
            names += ParamTable([trial.params for trial in trials]).defining
        else:
            hint = suggest(name, [*known, "config"])
            raise UsageError(f"--by takes parameters, and none is named {name!r}. {hint}")
    return list(dict.fromkeys(names))


def _grouped(trials: Sequence[TrialEntry], by: Sequence[str]) -> list[list[TrialEntry]]:
    groups: dict[object, list[TrialEntry]] = {}
    for trial, key in zip(trials, ParamTable([t.params for t in trials]).keys(by), strict=True):
        groups.setdefault(key, []).append(trial)
    return list(groups.values())


def _settings(trials: Sequence[TrialEntry], names: Sequence[str]) -> list[str]:
    texts = {name: distinct_texts([trial.params.get(name) for trial in trials]) for name in names}
    for name in reversed(names):
        # One that only some trials have, such as an optimizer's own, goes without saying.
        others = [column for other, column in texts.items() if other != name]
        is_implied = any(_distinct([c]) == _distinct([c, texts[name]]) for c in others)
        if is_implied and "None" in texts[name] and len(set(texts[name])) == 2:
            del texts[name]
    return [", ".join(f"{n}={texts[n][row]}" for n in texts) for row in range(len(trials))]


def _distinct(columns: Sequence[Sequence[str]]) -> int:
    return len(set(zip(*columns, strict=True)))


def _trial_labels(trials: Sequence[TrialEntry], short: Mapping[str, str]) -> list[str]:
    settings = _settings(trials, differing_params(trials))
    pairs = zip(trials, settings, strict=True)
    labels = [": ".join(filter(None, [trial.name, text])) for trial, text in pairs]
    uses = Counter(labels)
    for row, trial in enumerate(trials):
        if not labels[row] or uses[labels[row]] > 1:
            labels[row] = f"{labels[row]} {short.get(trial.id, trial.id)}".strip()
        if trial.status != "completed":
            labels[row] += f" ({trial.status})"
    return labels


def _group_labels(groups: Sequence[Sequence[TrialEntry]], by: Sequence[str]) -> list[str]:
    firsts = [group[0] for group in groups]
    differing = differing_params(firsts)
    settings = _settings(firsts, [name for name in by if name in differing] or by)
    pairs = zip(settings, groups, strict=True)
    return [f"{text or 'mean'} (n={len(group)})" for text, group in pairs]


def _group_notes(groups: Sequence[Sequence[TrialEntry]]) -> list[str]:
    if all(len(group) == 1 for group in groups):
        return ["Each group has one trial, so there are no bands."]
    notes = ["Lines are means; bands reach one standard deviation each way."]
    tables = (ParamTable([trial.params for trial in group]) for group in groups)
    mixed = dict.fromkeys(name for table in tables for name in table.varying)
    if mixed:
        notes.append(
            f"They also average over {', '.join(mixed)}; name those in --by to keep them apart."
        )
    statuses = (t.status for group in groups for t in group if t.status != "completed")
    if unfinished := [f"{count:,} {status}" for status, count in status_counts(statuses)]:
        notes.append(f"Trials count for as far as they got: {', '.join(unfinished)}.")
    return notes
