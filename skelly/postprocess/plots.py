"""Choosing the trials of `skelly plot` and `skelly watch`, and reading their curves into charts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skelly.errors import UsageError, suggest
from skelly.index.queries import TrialEntry
from skelly.postprocess.curves import AXES, Curve, mean_curve
from skelly.postprocess.findings import Listing, Question
from skelly.postprocess.selection import NothingToRank
from skelly.postprocess.view import View

DEFAULT_CURVES = 6
_MAX_POINTS = 100_000  # Far more than any picture can tell apart.

Groups = Sequence[Sequence[TrialEntry]]


@dataclass(frozen=True)
class PlotRequest:
    """The flags of `skelly plot`. A `top` of 0 means all."""

    metrics: Sequence[str] = ()
    mode: str | None = None
    where: str | None = None
    top: int | None = None
    references: Sequence[str] = ()
    by: Sequence[str] = ()
    x: str = "iteration"
    smooth: float = 0.0
    log: bool = False

    @property
    def x_label(self) -> str:
        """The title of the x-axis."""
        return "time (s)" if self.x == "time" else self.x


@dataclass(frozen=True)
class Standings:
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


@dataclass(frozen=True)
class Chart:
    """One metric's curves, in the order of the legend.

    Attributes:
        gaps: The number of trials that the chart cannot show whole, by what befell the metric.
    """

    metric: str
    curves: list[Curve]
    gaps: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Plot:
    """Charts that share an x-axis and a legend.

    Attributes:
        groups: The trials behind each curve.
        group_count: How many groups there are, drawn or not.
        by: The parameters in which a group's trials agree.
        ranked_by: The metric that ordered the groups, or None if the newest come first.
    """

    request: PlotRequest
    charts: list[Chart]
    groups: Groups
    group_count: int
    by: list[str]
    ranked_by: str | None
    short_ids: dict[str, str]


def read_plot(view: View, request: PlotRequest) -> Plot:
    """Return the plot of the best trials, or of the best groups of them."""
    view = view.where(request.where)
    if request.references:
        metric = next(iter(request.metrics), None)
        view = view.only({view.resolve(r, metric, request.mode).id for r in request.references})
    if not view.trials:
        raise NothingToRank(
            f"No trial matches {request.where!r}, so there is nothing to plot."
            if view.whole.trials
            else f"The project {view.project} has no trials yet, so there is nothing to plot."
        )
    scores = _standings(view, request)
    grouping = view.grouping(Question(by=list(request.by))) if request.by else None
    by = grouping.by if grouping else []
    groups = grouping.groups() if grouping else [[trial] for trial in view.trials]
    groups = sorted(groups, key=scores.rank) if scores.mode else groups[::-1]
    top = DEFAULT_CURVES if request.top is None and not request.references else request.top
    shown = groups[: top or None]
    charts = _read_charts(view, shown, scores.metrics, request)
    ranked_by = scores.metrics[0] if scores.mode else None
    return Plot(request, charts, shown, len(groups), by, ranked_by, view.short_ids)


def _standings(view: View, request: PlotRequest) -> Standings:
    """Check or choose the metrics as the report does, and score the trials."""
    names: list[str | None] = [*dict.fromkeys(request.metrics)] or [None]
    metrics = [view.choose_metric(name)[0] for name in names]
    if not (mode := view.direction(metrics[0], request.mode)):
        return Standings(metrics, None, {})
    points = {key: summary.best(mode) for key, summary in view.summaries(metrics[0]).items()}
    return Standings(metrics, mode, {key: point.value for key, point in points.items() if point})


def _read_charts(
    view: View, groups: Groups, metrics: Sequence[str], request: PlotRequest
) -> list[Chart]:
    """Return a chart for each metric, with a curve for each group."""
    axes = [*AXES, *view.metric_names]
    if request.x not in axes:
        raise UsageError(
            f"--x takes iteration, time or a metric, not {request.x!r}. {suggest(request.x, axes)}",
            kind="unknown_name",
        )
    return [_chart(view, groups, metric, request) for metric in metrics]


def _chart(view: View, groups: Groups, metric: str, request: PlotRequest) -> Chart:
    members = [
        [view.curve(trial.id, metric, request.x, request.smooth) for trial in group]
        for group in groups
    ]
    curves = [mean_curve(group) if len(group) > 1 else group[0] for group in members]
    if request.x in AXES:
        curves = [curve.thinned(_MAX_POINTS) for curve in curves]
    each = [curve for group in members for curve in group]
    gaps = {
        "is NaN or infinite somewhere": sum(np.isnan(c.y).any() for c in each),
        f"has points with no {request.x}": sum(np.isnan(c.x).any() for c in each),
        "is too low for --log somewhere": sum(request.log and (c.y <= 0).any() for c in each),
        "is missing": sum(not len(c.y) for c in each),
    }
    return Chart(metric, curves, {gap: int(count) for gap, count in gaps.items() if count})


class Watched(NamedTuple):
    """A project at one moment.

    Attributes:
        is_empty: Whether it has no trials, not even those that the filter leaves out.
        trials: Those of the listing, in the order in which they are shown.
        latest: Each metric's last value, by trial.
        charts: Those of the first metrics, with a curve for each of the first trials.
    """

    listing: Listing
    is_empty: bool
    trials: list[TrialEntry]
    standings: Standings
    latest: dict[str, dict[str, float | None]]
    charts: list[Chart]


def read_watched(whole: View, request: PlotRequest, max_charts: int) -> Watched:
    """Read what there is so far, which may be no trial or no metric."""
    view = whole.where(request.where)
    scores = Standings([], None, {})
    if view.trials and view.metric_names:
        with contextlib.suppress(NothingToRank):
            scores = _standings(view, request)
    # Running trials keep their order of start, so that their marks and colours hold still.
    running = [trial for trial in view.trials if trial.status == "running"]
    others = [trial for trial in reversed(view.trials) if trial.status != "running"]
    trials = running + sorted(others, key=lambda trial: scores.rank([trial]))
    latest = {
        metric: {trial_id: summary.last for trial_id, summary in view.summaries(metric).items()}
        for metric in scores.metrics
    }
    groups, drawn = [[trial] for trial in trials[:DEFAULT_CURVES]], scores.metrics[:max_charts]
    charts = _read_charts(view, groups, drawn, request) if drawn else []
    return Watched(view.listing(), not whole.trials, trials, scores, latest, charts)
