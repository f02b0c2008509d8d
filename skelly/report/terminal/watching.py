"""One frame of `skelly watch`: the trials, running ones first, over their curves."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from skelly.folder.identity import ParamTable
from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import short_ids
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.findings import Listing
from skelly.postprocess.selection import NothingToRank
from skelly.report.plotting import DEFAULT_CURVES, Request, Scores, read_charts, score
from skelly.report.terminal import listing
from skelly.report.terminal.plot import MIN_CHART_HEIGHT, chart_lines, colour, mark
from skelly.report.terminal.screen import Line, Screen
from skelly.report.terminal.table import Column, lay_out, number_column
from skelly.report.wording import path_text

# The header, its rule, the count of hidden trials and a blank line.
_TABLE_FRAME_HEIGHT = 4
_MIN_ROWS = 3


def frame_lines(
    screen: Screen, table: TrialTable, project: Path, request: Request, height: int
) -> list[Line]:
    """Lay out the project as it is now, within `height` lines if one row of the table fits."""
    trials = table.select(request.where)
    if not trials:
        wanted = f"a trial where {request.where}" if table.trials else "the first trial"
        return screen.prose(f"Waiting for {wanted} in {path_text(project)}.")
    listed = Listing(project, request.where, trials, short_ids(ProjectDir(project)))
    lines = listing.heading(screen, listed)
    try:
        scores = score(table, trials, request) if table.metric_names else Scores([], None, {})
    except NothingToRank:
        scores = Scores([], None, {})
    if not scores.metrics:
        lines += screen.prose("Waiting for the first metric.", "dim")
    # Running trials keep their order of start, so that their marks and colours hold still.
    running = [trial for trial in trials if trial.status == "running"]
    others = [trial for trial in reversed(trials) if trial.status != "running"]
    trials = running + sorted(others, key=lambda trial: scores.rank([trial]))
    room = height - len(lines) - _TABLE_FRAME_HEIGHT
    metrics = scores.metrics[: max(room - min(len(trials), _MIN_ROWS), 0) // MIN_CHART_HEIGHT]
    if metrics:
        room = min(max(room // 3, DEFAULT_CURVES), room - len(metrics) * MIN_CHART_HEIGHT)
    shown = trials[: max(room, 1)]
    drawn = shown[:DEFAULT_CURVES] if metrics else []
    lines += _table(screen, table, listed, shown, scores, len(drawn))
    if hidden := len(trials) - len(shown):
        lines.append([screen.span(f"{screen.ellipsis} and {hidden:,} more", "dim")])
    if metrics:
        lines.append([])
        each = (height - len(lines)) // len(metrics)
        for chart in read_charts(table, [[trial] for trial in drawn], metrics, request)[0]:
            lines += chart_lines(screen, chart, each, request.x_label, request.log)
    return lines


def _table(
    screen: Screen,
    table: TrialTable,
    listed: Listing,
    trials: Sequence[TrialEntry],
    scores: Scores,
    drawn: int,
) -> list[Line]:
    keys = range(len(trials))
    marks = [mark(key) if key < drawn else "" for key in keys]
    fixed = [Column("", marks, styles=[f"bold {colour(key)}" for key in keys])] if drawn else []
    fixed += [*listing.identity_columns(listed, trials), listing.status_column(trials)]
    for place, metric in enumerate(scores.metrics):
        summaries = table.summaries(metric)
        latest = [summaries[t.id].last if t.id in summaries else None for t in trials]
        fixed.append(number_column(metric, latest))
        if scores.mode and place == 0:
            fixed.append(number_column("best", [scores.best.get(trial.id) for trial in trials]))
    fixed.append(listing.time_column(trials))
    params = [trial.params for trial in trials]
    names = ParamTable(params).differing[: listing.MAX_PARAM_COLUMNS]
    return lay_out(screen, fixed, listing.param_columns(names, params))[0]
