"""Choosing the trials of `skelly plot` and `skelly watch`, and reading their curves into charts."""

from __future__ import annotations

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from skelly.base.metric_names import is_timing
from skelly.errors import SkellyError, UsageError, suggest
from skelly.index.queries import TrialEntry
from skelly.postprocess.curves import (
    AXES,
    OPEN,
    TIME,
    Curve,
    Doubt,
    Limits,
    trial_points,
    turns,
)
from skelly.postprocess.findings import Listing, Question
from skelly.postprocess.grouping import CONFIG, Grouping, column_list
from skelly.postprocess.seed_means import choose_seeds, mean_of_seeds
from skelly.postprocess.selection import NothingToRank
from skelly.postprocess.view import View

DEFAULT_CURVES = 6
MAX_MATCHES = 12
MAX_PANELS = 100
_MAX_POINTS = 100_000  # Far more than any picture can tell apart.
# The report's caveats that are about the groups, and so hold for their curves too.
_CAVEATS = (
    "code",
    "projects",
    "labels",
    "run_names",
    "commands",
    "confounded",
    "same_rows",
    "ignored",
    "unbalanced",
)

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
    ignore: Sequence[str] = ()
    per: str | None = None
    x: str = "iteration"
    smooth: float = 0.0
    log: bool = False
    xlim: Limits = OPEN
    ylim: Limits = OPEN
    xlabel: str | None = None
    ylabels: Sequence[str] = ()
    labels: Sequence[str] = ()
    title: str | None = None

    @property
    def x_label(self) -> str:
        """The title of the x-axis."""
        if self.xlabel is not None:
            return self.xlabel
        return "time (s)" if self.x == "time" else self.x


@dataclass(frozen=True)
class Standings:
    """The metrics to draw, and each trial's best value of the first.

    Attributes:
        mode: None if nothing says which end is best. Then `best` is empty.
        undrawn: How many more metrics the patterns match.
    """

    metrics: list[str]
    mode: str | None
    best: dict[str, float]
    undrawn: int = 0

    def rank(self, trials: Sequence[TrialEntry]) -> float:
        """Return a sort key that puts the best mean first, and trials without a score last."""
        values = [self.best[trial.id] for trial in trials if trial.id in self.best]
        mean = sum(values) / len(values) if values else math.nan
        return math.inf if math.isnan(mean) else -mean if self.mode == "max" else mean


@dataclass(frozen=True)
class Chart:
    """One metric's curves in one task, in the order of the legend.

    Attributes:
        gaps: The number of trials that the chart cannot show whole, by what befell the metric.
        task: The name of `per` and its value, if there is a chart for each.
        counts: How many seeds each curve is the mean of.
        left_out: The number of trials that are in no mean, by their status or "diverged".
        unfinished: The same for those that are in one, as their group has no better.
        repeats: How many trials share a seed with another in their mean.
        cut_short: For each mean that ends before its longest seed, where each of the two ends.
            The first is NaN if the seeds never overlap.
        doubts: What must be said of each curve.
    """

    metric: str
    curves: list[Curve]
    gaps: dict[str, int] = field(default_factory=dict)
    task: tuple[str, object] | None = None
    y_label: str | None = None
    counts: list[int] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    unfinished: Counter[str] = field(default_factory=Counter)
    repeats: int = 0
    cut_short: list[tuple[float, float]] = field(default_factory=list)
    doubts: list[set[Doubt]] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The title of the y-axis."""
        return self.metric if self.y_label is None else self.y_label


class Lineup(NamedTuple):
    """What a plot could draw, best first.

    Attributes:
        groups: The trials behind each curve, in all tasks.
        grouping: Knows each one's code and parameters, also where each trial is a curve.
        ranked_by: What ordered the groups, or None if the newest come first.
        ignored: The columns that were asked to make no difference.
        caveats: What the report says of these groups.
    """

    groups: Groups
    grouping: Grouping
    ranked_by: str | None
    ignored: list[str]
    caveats: list[str]


@dataclass(frozen=True)
class Plot:
    """Charts that share an x-axis and a legend.

    Attributes:
        groups: Those of the lineup that are drawn.
        of_means: Whether they are configurations, and not single trials.
    """

    request: PlotRequest
    charts: list[Chart]
    groups: Groups
    of_means: bool
    lineup: Lineup
    undrawn_metrics: int
    short_ids: dict[str, str]


def read_plot(view: View, request: PlotRequest) -> Plot:
    """Return the plot of the best trials, or of the best groups of them."""
    if request.log and any(-np.inf < end <= 0 for end in request.ylim):
        raise UsageError("With --log, the ends of --ylim must be above 0.", kind="conflict")
    view = view.where(request.where)
    if request.references:
        metric = next(iter(_named_metrics(view, request.metrics)[0]), None)
        view = view.only({view.resolve(r, metric, request.mode).id for r in request.references})
    if not view.trials:
        raise NothingToRank(
            f"No trial matches {request.where!r}, so there is nothing to plot."
            if view.whole.trials
            else f"The project {view.project} has no trials yet, so there is nothing to plot."
        )
    scores = _standings(view, request)
    # Trials that are asked for by name are drawn each by itself, whatever `skelly.toml` says.
    by_default = not request.references and (view.defaults.by is not None or view.defaults.per)
    of_means = bool(request.by or request.ignore or request.per or by_default)
    lineup = _configurations(view, request, scores) if of_means else _trials(view, scores)
    top = DEFAULT_CURVES if request.top is None and not request.references else request.top
    shown = lineup.groups[: top or None]
    grouping = lineup.grouping if of_means else None
    charts = _read_charts(view, shown, scores.metrics, request, grouping)
    _require_a_point(charts, request)
    return Plot(request, charts, shown, of_means, lineup, scores.undrawn, view.short_ids)


def _trials(view: View, scores: Standings) -> Lineup:
    groups = [[trial] for trial in view.trials]
    groups = sorted(groups, key=scores.rank) if scores.mode else groups[::-1]
    grouping = view.grouping(Question(by=[CONFIG]), merging=False)
    ranked_by = scores.metrics[0] if scores.mode else None
    return Lineup(groups, grouping, ranked_by, _ignored(view, Question()), [])


def _configurations(view: View, request: PlotRequest, scores: Standings) -> Lineup:
    """Take the groups, and their order, from the report's own verdict."""
    question = Question(
        scores.metrics[0],
        scores.mode,
        by=list(request.by) or None,
        at=None if scores.mode else "last",
        ignore=list(request.ignore) or None,
        per=request.per,
    )
    # A timing that is drawn keeps apart versions of the code whose other rows are the same.
    timings = list(filter(is_timing, scores.metrics))
    verdict, *_ = view.verdicts(replace(question, also=timings))
    study = verdict.study
    groups = [each.trials for each in study.configurations]
    if not scores.mode:
        groups.sort(key=lambda trials: trials[0].started_at, reverse=True)
    found = [c for _, part in [(None, verdict), *verdict.parts] for c in part.caveats]
    caveats = list(dict.fromkeys(each.text for each in found if each.kind in _CAVEATS))
    if not study.scored:  # As while all are running, when there is no verdict to qualify.
        from skelly.postprocess.statistics.caveats import of_grouping

        caveats = [each.text for each in of_grouping(study)]
    ranked_by = f"the {study.criterion}" if scores.mode else None
    return Lineup(groups, study.grouping, ranked_by, _ignored(view, question), caveats)


def _ignored(view: View, question: Question) -> list[str]:
    asked = view.with_defaults(question).ignore or ()
    return column_list(asked, "ignore", view.groupable)


def _named_metrics(view: View, texts: Sequence[str]) -> tuple[list[str], int]:
    """Put the metrics that each pattern matches in its place, and count those past the limit."""
    names: dict[str, bool] = {}  # Whether it is there only by a pattern.
    for text in texts:
        if not set("*?[") & set(text) or text in view.metric_names:
            names[text] = False
            continue
        matches = sorted(name for name in view.numeric_metric_names if fnmatchcase(name, text))
        if not matches:
            raise SkellyError(
                f"No numeric metric matches {text!r}. {suggest(text, view.numeric_metric_names)}",
                kind="unknown_name",
            )
        with contextlib.suppress(SkellyError):  # The first ranks the trials.
            usual = view.choose_metric(None)[0]
            matches.sort(key=usual.__ne__)
        names |= {name: True for name in matches if name not in names}
    surplus = set([name for name, is_matched in names.items() if is_matched][MAX_MATCHES:])
    return [name for name in names if name not in surplus], len(surplus)


def _standings(view: View, request: PlotRequest) -> Standings:
    """Check or choose the metrics as the report does, and score the trials."""
    names, undrawn = _named_metrics(view, request.metrics)
    metrics = [view.choose_metric(name)[0] for name in names] or [view.choose_metric(None)[0]]
    if not (mode := view.direction(metrics[0], request.mode)):
        return Standings(metrics, None, {}, undrawn)
    points = {key: summary.best(mode) for key, summary in view.summaries(metrics[0]).items()}
    best = {key: point.value for key, point in points.items() if point}
    return Standings(metrics, mode, best, undrawn)


def _read_charts(
    view: View,
    groups: Groups,
    metrics: Sequence[str],
    request: PlotRequest,
    grouping: Grouping | None = None,
) -> list[Chart]:
    """Return a chart for each task and metric, with a curve for each group."""
    axes = [*AXES, *view.metric_names]
    if request.x not in axes:
        raise UsageError(
            f"--x takes iteration, time or a metric, not {request.x!r}. {suggest(request.x, axes)}",
            kind="unknown_name",
        )
    if request.ylabels and len(request.ylabels) != len(metrics):
        raise UsageError(
            f"There are {len(request.ylabels)} of --ylabel for {len(metrics)} of --metric. Give "
            f"one for each, in this order: {', '.join(metrics)}.",
            kind="conflict",
        )
    y_labels = dict(zip(metrics, request.ylabels, strict=False))
    tasks = _tasks(groups, grouping) if grouping and grouping.per else [(None, groups)]
    if len(tasks) > 1 and len(tasks) * len(metrics) > MAX_PANELS:
        raise UsageError(
            f"That is {len(tasks) * len(metrics):,} panels for {len(tasks):,} tasks, and the limit "
            f"is {MAX_PANELS}. Choose some with --where, or draw fewer metrics.",
            kind="too_large",
        )
    return [
        replace(_chart(view, own, name, request, grouping), task=task, y_label=y_labels.get(name))
        for task, own in tasks
        for name in metrics
    ]


def _tasks(groups: Groups, grouping: Grouping) -> list[tuple[tuple[str, object] | None, Groups]]:
    """Return each task, in the order first run, with every group's trials in it."""
    per, places = grouping.per or "", grouping.places
    members: dict[Hashable, list[list[TrialEntry]]] = defaultdict(lambda: [[] for _ in groups])
    for at, group in enumerate(groups):
        for trial in group:
            members[places[trial.id].task][at].append(trial)
    values = {places[trial.id].task: trial.params.get(per) for trial in grouping.trials}
    return [((per, v), members[key]) for key, v in values.items() if key in members]


def _chart(
    view: View, groups: Groups, metric: str, request: PlotRequest, grouping: Grouping | None
) -> Chart:
    chart, gaps, repeats = Chart(metric, []), Counter[str](), 0
    x = TIME if request.x == "time" else request.x
    for group in groups:
        own, doubts = dict[str, Curve](), dict[str, set[Doubt]]()
        for trial in group:
            # A mean is of what its trials logged, and not of what they have only inherited.
            if grouping and trial.id not in view.summaries(metric):
                gaps["is missing"] += 1
                continue
            points = trial_points(view.branch(trial.id), metric, x)
            own[trial.id], doubts[trial.id] = points.curve(request.smooth), points.doubts
            gaps.update(_gaps(own[trial.id], request))
            gaps["is only inherited"] += 0 < points.inherited == len(points.y)
        if grouping is None:
            [curve], [said] = own.values(), doubts.values()
            if turns(curve.x):
                said.add("turns")
        else:
            placed = [t for t in group if t.id in own and not np.isnan(own[t.id].x).all()]
            seeds = choose_seeds(placed, view.summaries(metric), grouping.places)
            chart.counts.append(len(seeds.trials))
            chart.left_out.update(seeds.left_out)
            chart.unfinished.update(seeds.unfinished)
            repeats += seeds.repeats
            mean = mean_of_seeds([[own[trial.id] for trial in seed] for seed in seeds.trials])
            chart.cut_short.extend(filter(None, [mean.cut_short]))
            curve = mean.curve
            said = set(mean.doubts).union(*(doubts[t.id] for seed in seeds.trials for t in seed))
        chart.doubts.append(said)
        curve = curve.within(request.xlim)
        chart.curves.append(curve.thinned(_MAX_POINTS) if request.x in AXES else curve)
    return replace(chart, gaps=dict(+gaps), repeats=repeats)


def _gaps(curve: Curve, request: PlotRequest) -> dict[str, int]:
    return {
        "is NaN or infinite somewhere": int(np.isnan(curve.y).any()),
        f"has points with no {request.x}": int(np.isnan(curve.x).any()),
        "is too low for --log somewhere": int(request.log and (curve.y <= 0).any()),
        "is missing": int(not len(curve.y)),
    }


def _require_a_point(charts: Sequence[Chart], request: PlotRequest) -> None:
    """Limits that hide every curve are a slip, such as percentages for fractions."""
    given = {"--xlim": request.xlim, "--ylim": request.ylim}
    flags = [flag for flag, limits in given.items() if limits != OPEN]
    shown = (curve.within(y=request.ylim) for chart in charts for curve in chart.curves)
    if flags and not any(curve.is_drawn(log=request.log).any() for curve in shown):
        raise UsageError(
            f"No curve passes within {' and '.join(flags)}. Plot without limits to see the values.",
            kind="no_result",
        )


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
