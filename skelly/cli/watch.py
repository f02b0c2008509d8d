"""`skelly watch`."""

from __future__ import annotations

import functools
import os
import shutil
import time
from collections.abc import Callable
from typing import Any

import click

from skelly.base.text import printable
from skelly.cli import mistakes
from skelly.cli.arguments import takes_project
from skelly.cli.plot import curve_options
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.terminal.screen import Line, Screen

_POLL_S = 0.2


def _once_it_exists(command: Callable[..., None]) -> Callable[..., None]:
    """In a terminal, wait for a project that a queued job has yet to create."""

    @functools.wraps(command)
    def wait(proj: str | None, project: str | None, **options: Any) -> None:
        from skelly.report.terminal.full_screen import can_redraw

        mistakes.refuse_trial_as_project(proj)
        folder = ProjectDir(project if proj is None else proj).path
        if can_redraw() and not os.path.exists(folder):
            try:
                Project(folder)
            except SkellyError as error:  # It names the projects nearby, in case of a typo.
                click.echo(f"{printable(str(error))}\nWaiting for it. Ctrl-C stops.", err=True)
            while not os.path.exists(folder):
                time.sleep(_POLL_S)
        command(proj=proj, project=project, **options)

    return wait


@click.command()
@_once_it_exists
@takes_project
@curve_options
@click.option(
    "--stall",
    type=click.FloatRange(0, min_open=True),
    metavar="MINUTES",
    help="Raise an alert after this long without a row. Default: three times the trial's longest "
    "pause so far, and at least 15.",
)
def watch(project: Project, stall: float | None, **options: Any) -> None:
    """Follow the trials and their curves live, until q or Ctrl-C.

    It raises an alert for each trial that dies or stalls, and posts that to $SKELLY_ALERT_URL. It
    waits for a project that does not exist yet. When piped, it looks once, prints one frame and
    ends.
    """
    from skelly.postprocess.plots import PlotRequest, Watched, read_watched
    from skelly.report.terminal.full_screen import can_redraw, show_until_quit
    from skelly.report.terminal.plot import MIN_CHART_HEIGHT
    from skelly.report.terminal.watching import frame_lines
    from skelly.tracking.alerting.watchdog import Watchdog

    if stall != stall:
        raise click.BadParameter("nan is not a number of minutes.", param_hint="--stall")
    request, watchdog = PlotRequest(**options), Watchdog(stall and 60 * stall)

    def frame(screen: Screen, height: int) -> list[Line]:
        def read(view: View) -> Watched | None:
            is_outdated = watchdog.look(view.where(request.where))
            return None if is_outdated else read_watched(view, request, height // MIN_CHART_HEIGHT)

        while (watched := View.read(project.index, read)) is None:
            pass
        return frame_lines(screen, watched, request, height)

    def patient_frame(screen: Screen, height: int) -> list[Line]:
        try:
            return frame(screen, height)
        except SkellyError as error:  # A metric that is unknown now may be logged in a minute.
            lines = [line for text in str(error).split("\n") for line in screen.prose(text, "red")]
            return [*lines, [], *screen.prose("Still watching, in case that changes.", "dim")]

    if not can_redraw():
        screen = Screen()
        screen.write(frame(screen, shutil.get_terminal_size().lines))
        return
    # A long first indexing shows its bar now, since it would tear a frame.
    project.index.poll_in_turns()
    project.index.read(lambda _: None)
    project.index.on_progress = None
    show_until_quit(patient_frame)
