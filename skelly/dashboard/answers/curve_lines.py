"""One line of a chart as the page gets it: a trial's or a group's stretches, and their marks.

charts/reply.js describes these documents.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skelly.folder.alerts import read_alerts
from skelly.index.queries import TrialEntry
from skelly.postprocess.curves import (
    Axis,
    Branch,
    Curve,
    Limits,
    Points,
    Series,
    Timing,
    is_ascending,
    smoothed,
    trial_points,
    turns,
)
from skelly.postprocess.seed_means import GroupMean, choose_seeds, mean_of_seeds
from skelly.postprocess.stretches import Stretches, stretches_of
from skelly.postprocess.view import View
from skelly.report.documents import Document


class Wanted(NamedTuple):
    """What to draw of any line.

    Attributes:
        x: "iteration", "logged_at" or a metric.
        points: About how many stretches.
    """

    metric: str
    x: str
    smooth: float
    span: Limits
    points: int


def branch_of(view: View, trial: TrialEntry) -> Branch:
    """Return a trial's rows, with those of its ancestors as far back as they may be shown."""
    branch = view.branch(trial.id)
    if not branch.ancestors:
        return branch
    shown = {each.id for each in view.whole.trials}
    hidden = [at for at, each in enumerate(branch.ancestors, 1) if each.trial_id not in shown]
    return branch._replace(ancestors=branch.ancestors[max(hidden, default=0) :])


def trial_line(view: View, trial: TrialEntry, wanted: Wanted) -> Document:
    """Return the line of a trial that logged the metric or may have inherited it, or else {}."""
    branch = branch_of(view, trial)
    points = trial_points(branch, wanted.metric, wanted.x)
    x, y, inherited, pools, timing, _ = points
    if not len(y):
        return {}
    columns = {"smoothed": smoothed(y, wanted.smooth)} if wanted.smooth else {}
    stretches = stretches_of(
        x, y, wanted.points, wanted.span, columns=columns, inherited=inherited, pools=pools
    )
    line: Document = stretches_document(stretches)
    line["unplaced"] = int(np.isnan(x).sum())
    line["doubts"] = sorted({*points.doubts, *["turns"] * turns(x)})
    line["marks"] = _alert_marks(view, trial, branch, wanted, timing)
    if inherited and not np.isnan(x[inherited - 1]):
        line["marks"].append(fork_mark(branch) | {"x": float(x[inherited - 1])})
    if len(y) == inherited == 1:
        line["only"] = {"value": float(y[0]), "isInherited": True}
    elif len(y) == 1:
        last = view.summaries(wanted.metric)[trial.id].last  # Unlike `y`, it keeps an infinity.
        line["only"] = {"value": np.nan if last is None else last}
    return line


def group_line(
    view: View, trials: Sequence[TrialEntry], places: Mapping[str, Hashable], wanted: Wanted
) -> Document:
    """Return the mean over seeds of some trials that logged the metric."""
    points: dict[str, Points] = {}
    marks, shared = [], np.empty(0)
    for trial in trials:
        own = trial_points(branch := branch_of(view, trial), wanted.metric, wanted.x)
        # Seeds mostly have the same x, which then takes memory once.
        shared = shared if np.array_equal(shared, own.x) else own.x
        points[trial.id] = own._replace(x=shared)
        marks += _alert_marks(view, trial, branch, wanted, own.timing)
    # Final scores have a mean wherever each was logged.
    is_single = all(len(own.y) == 1 for own in points.values())
    placed = [trial for trial in trials if not np.isnan(points[trial.id].x).all()]
    summaries = view.summaries(wanted.metric)
    seeds = choose_seeds(placed, summaries, places)

    def mean(smooth: float) -> GroupMean:
        return mean_of_seeds([[points[t.id].curve(smooth) for t in same] for same in seeds.trials])

    raw, cut_short, doubts = mean(0)
    columns = {"spread": raw.spread}
    if wanted.smooth:
        smooth = mean(wanted.smooth)[0]
        columns |= {"smoothed": smooth.y, "smoothedSpread": smooth.spread}
    given = {name: values for name, values in columns.items() if values is not None}
    line = stretches_document(stretches_of(raw.x, raw.y, wanted.points, wanted.span, columns=given))
    line |= {
        "unplaced": sum(int(np.isnan(own.x).sum()) for own in points.values()),
        "doubts": sorted(doubts.union(*(points[t.id].doubts for s in seeds.trials for t in s))),
        "marks": marks,
        "seeds": len(seeds.trials),
        "leftOut": dict(seeds.left_out),
        "unfinished": dict(seeds.unfinished),
        "cutShort": cut_short and list(cut_short),
    }
    if is_single:
        scores = choose_seeds(trials, summaries, places)
        curves = [[Curve(np.zeros(1), points[t.id].y) for t in same] for same in scores.trials]
        score = mean_of_seeds(curves).curve
        spread = None if score.spread is None else float(score.spread[0])
        line["only"] = {"value": float(score.y[0]), "spread": spread, "seeds": len(curves)}
    return line


def band_stretches(view: View, trial: TrialEntry, wanted: Wanted) -> tuple[Stretches, set[str]]:
    """Return what one trial gives to the band of the others: its smoothed values, along x."""
    points = trial_points(branch_of(view, trial), wanted.metric, wanted.x)
    x, y = points.x, smoothed(points.y, wanted.smooth)
    if not is_ascending(x):
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    doubts = {*points.doubts, *["passes"] * turns(points.x)}
    return stretches_of(x, y, wanted.points, wanted.span, pools=points.pools), doubts


def stretches_document(stretches: Stretches) -> Document:
    """Leave out the columns that follow from the others."""
    columns: Document = {"first": stretches.first, "mean": stretches.mean, **stretches.means}
    if not stretches.is_whole:
        names = ["last", "count", "low", "high", *["gaps"] * bool(stretches.gaps.any())]
        columns |= {name: getattr(stretches, name) for name in names}
    inherited = [int(stretches.inherited.start), int(stretches.inherited.stop)]
    return {"stretches": columns, "inherited": inherited}


def fork_mark(branch: Branch) -> Document:
    """Describe where a trial left its parent."""
    parent, iteration = branch.ancestors[-1]
    return {"kind": "fork", "trial": branch.trial_id, "parent": parent, "iteration": iteration}


def alerts_of(view: View, trial: TrialEntry) -> tuple[list[Document], Series]:
    """Return the alerts that followed a row which still counts, and those rows."""
    marks, rows = [], []
    for alert in read_alerts(view.project.trial(trial.id)) if trial.alerts else ():
        if alert.iteration is None or not (at := view.reader.rows_at(trial.id, alert.iteration)):
            continue
        before = [row for row, time in at.items() if time <= alert.written_at.timestamp()]
        rows.append((max(before, default=min(at)), alert.iteration))
        marks.append(
            {"kind": alert.level, "trial": trial.id, "title": alert.title}
            | {"iteration": alert.iteration}
        )
    numbers, iterations = np.array(rows, np.int64).reshape(-1, 2).T
    return marks, Series(numbers, iterations, np.zeros(len(rows)))


def _alert_marks(
    view: View, trial: TrialEntry, branch: Branch, wanted: Wanted, timing: Timing
) -> list[Document]:
    marks, rows = alerts_of(view, trial)
    places = Axis(branch, wanted.x).place(rows, timing).tolist() if marks else []
    return [mark | {"x": x} for mark, x in zip(marks, places, strict=True) if not np.isnan(x)]
