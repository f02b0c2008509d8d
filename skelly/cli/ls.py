"""`skelly ls`."""

from __future__ import annotations

import click

from skelly.cli.arguments import format_option, takes_project, where_option
from skelly.cli.bulk import one_pass
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import strict_json, trial_document
from skelly.report.terminal.listing import listing_lines
from skelly.report.terminal.screen import Screen


@click.command()
@takes_project
@where_option
@format_option
def ls(project: Project, where: str | None, output_format: str) -> None:
    """List the trials, oldest first."""
    with one_pass(project.index):
        if output_format == "json":
            trials = View.read(project.index, lambda view: view.where(where).trials)
            print(strict_json(list(map(trial_document, trials))))
        else:
            listing = View.read(project.index, lambda view: view.where(where).listing())
            screen = Screen()
            screen.write(listing_lines(screen, listing))
