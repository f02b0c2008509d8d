"""What `skelly watch` follows: the trials, running ones first, and the curves of the foremost."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from skelly.index.queries import TrialEntry
from skelly.postprocess.findings import Listing
from skelly.postprocess.plots import (
    DEFAULT_CURVES,
    Chart,
    PlotRequest,
    Standings,
    read_charts,
    standings,
)
from skelly.postprocess.selection import NothingToRank
from skelly.postprocess.view import View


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
            scores = standings(view, request)
    # Running trials keep their order of start, so that their marks and colours hold still.
    running = [trial for trial in view.trials if trial.status == "running"]
    others = [trial for trial in reversed(view.trials) if trial.status != "running"]
    trials = running + sorted(others, key=lambda trial: scores.rank([trial]))
    latest = {
        metric: {trial_id: summary.last for trial_id, summary in view.summaries(metric).items()}
        for metric in scores.metrics
    }
    groups, drawn = [[trial] for trial in trials[:DEFAULT_CURVES]], scores.metrics[:max_charts]
    charts = read_charts(view, groups, drawn, request) if drawn else []
    return Watched(view.listing(), not whole.trials, trials, scores, latest, charts)
