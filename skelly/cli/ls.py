"""`skelly ls`."""

from __future__ import annotations

import click

from skelly.cli.arguments import format_option, takes_project, where_option
from skelly.cli.bulk import one_pass
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import listing_document, strict_json
from skelly.report.terminal.listing import listing_lines
from skelly.report.terminal.screen import Screen


@click.command()
@takes_project
@where_option
@format_option
def ls(project: Project, where: str | None, output_format: str) -> None:
    """List the trials, oldest first."""
    with one_pass(project.index):
        listing = View.read(project.index, lambda view: view.where(where).listing())
        if output_format == "json":
            print(strict_json(listing_document(listing)))
        else:
            screen = Screen()
            screen.write(listing_lines(screen, listing))
