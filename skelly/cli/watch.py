"""`skelly watch`."""

from __future__ import annotations

import shutil
from typing import Any

import click

from skelly.cli.arguments import takes_project
from skelly.cli.plot import curve_options
from skelly.errors import SkellyError
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.project import Project
from skelly.report.screen import Line, Screen


@click.command()
@takes_project
@curve_options
def watch(project: Project, **options: Any) -> None:
    """Follow the trials and their curves live, until q or Ctrl-C.

    When piped, it prints one frame and ends.
    """
    from skelly.report.full_screen import can_redraw, show_until_quit
    from skelly.report.plotting import Request
    from skelly.report.watching import frame_lines

    request = Request(**options)

    def frame(screen: Screen, height: int) -> list[Line]:
        return project.index.read(
            lambda reader: frame_lines(screen, TrialTable(reader), project.path, request, height)
        )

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
    project.index.read(lambda _: None)
    project.index.on_progress = None
    show_until_quit(patient_frame)
