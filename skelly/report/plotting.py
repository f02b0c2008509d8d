"""Moved to `skelly.postprocess.plots`."""

from typing import Any

from skelly.folder.project_dir import ProjectDir
from skelly.postprocess import plots
from skelly.postprocess.view import View

DEFAULT_CURVES = plots.DEFAULT_CURVES
Request = plots.PlotRequest
Scores = plots.Standings


def score(table: Any, trials: Any, request: Request) -> Scores:
    view = View(table.reader, ProjectDir(), table.summaries)
    return plots.standings(view.only({trial.id for trial in trials}), request)


def read_charts(table: Any, groups: Any, metrics: Any, request: Request) -> tuple[Any]:
    view = View(table.reader, ProjectDir(), table.summaries)
    return (plots.read_charts(view, groups, metrics, request),)
