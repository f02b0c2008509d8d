"""One frame of `skelly watch`: the trials over their curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from skelly.folder.identity import ParamTable
from skelly.postprocess.findings import TrialEntry
from skelly.postprocess.plots import DEFAULT_CURVES, PlotRequest, Watched
from skelly.report.caption import doubt_notes
from skelly.report.terminal import listing
from skelly.report.terminal.plot import MIN_CHART_HEIGHT, chart_lines, colour, mark
from skelly.report.terminal.screen import Line, Screen
from skelly.report.terminal.table import Column, lay_out, number_column
from skelly.report.wording import path_text

# The header, its rule, the count of hidden trials and a blank line.
_TABLE_FRAME_HEIGHT = 4
_MIN_ROWS = 3
_MAX_ALERTS = 3
_LINES_FOR_NOTES = 2


def frame_lines(screen: Screen, watched: Watched, request: PlotRequest, height: int) -> list[Line]:
    """Lay out the project, within `height` lines if one row of the table fits."""
    trials = watched.trials
    if not trials:
        wanted = "the first trial" if watched.is_empty else f"a trial where {request.where}"
        return screen.prose(f"Waiting for {wanted} in {path_text(watched.listing.project)}.")
    lines = listing.heading(screen, watched.listing)
    if not watched.standings.metrics:
        lines += screen.prose("Waiting for the first metric.", "dim")
    alerts = listing.alert_lines(screen, watched.listing, _MAX_ALERTS)
    room = height - len(lines) - _TABLE_FRAME_HEIGHT
    alerts = alerts if room - len(alerts) >= _MIN_ROWS else []
    room -= len(alerts)
    charts = watched.charts[: max(room - min(len(trials), _MIN_ROWS), 0) // MIN_CHART_HEIGHT]
    if charts:
        room = min(max(room // 3, DEFAULT_CURVES), room - len(charts) * MIN_CHART_HEIGHT)
    shown = trials[: max(room, 1)]
    drawn = min(len(shown), DEFAULT_CURVES) if charts else 0
    lines += _table(screen, watched, shown, drawn)
    if hidden := len(trials) - len(shown):
        lines.append([screen.span(f"{screen.ellipsis} and {hidden:,} more", "dim")])
    lines += alerts
    if charts:
        lines.append([])
        each = (height - len(lines)) // len(charts)
        for chart in charts:
            of_shown = replace(chart, curves=chart.curves[:drawn])
            said = " ".join(f"{note}." for note in doubt_notes(of_shown, request.x))
            notes = screen.prose(said, "dim") if said else []
            # In a window with no room for both, the warning matters more than the picture.
            if (left := each - len(notes)) >= MIN_CHART_HEIGHT - _LINES_FOR_NOTES:
                lines += chart_lines(screen, of_shown, left, request.x_label, request.log)
            lines += notes[:each]
    return lines


def _table(
    screen: Screen, watched: Watched, trials: Sequence[TrialEntry], drawn: int
) -> list[Line]:
    keys, ids = range(len(trials)), [trial.id for trial in trials]
    marks = [mark(key) if key < drawn else "" for key in keys]
    fixed = [Column("", marks, styles=[f"bold {colour(key)}" for key in keys])] if drawn else []
    fixed += [*listing.identity_columns(watched.listing, trials), listing.status_column(trials)]
    for place, (metric, latest) in enumerate(watched.latest.items()):
        fixed.append(number_column(metric, map(latest.get, ids)))
        if watched.standings.mode and place == 0:
            fixed.append(number_column("best", map(watched.standings.best.get, ids)))
    fixed.append(listing.time_column(trials))
    params = [trial.params for trial in trials]
    names = ParamTable(params).differing[: listing.MAX_PARAM_COLUMNS]
    optional = listing.alert_columns(trials) + listing.param_columns(names, params)
    return lay_out(screen, fixed, optional)[0]
