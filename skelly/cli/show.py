"""`skelly show`."""

from __future__ import annotations

import click

from skelly.cli.arguments import format_option, takes_reference
from skelly.cli.bulk import one_pass
from skelly.postprocess.media import Media
from skelly.postprocess.project import Project
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.view import View
from skelly.report.documents import detail_document, strict_json
from skelly.report.terminal.details import detail_lines
from skelly.report.terminal.screen import Screen


@click.command()
@takes_reference
@format_option
def show(project: Project, reference: str, output_format: str) -> None:
    """Show one trial: parameters, metrics, files and any error.

    TRIAL is an id or part of one, a name, `best`, `last`, or the path of a trial's directory.
    """
    with one_pass(project.index):
        _show(project, project.trial(reference), output_format)


def _show(project: Project, trial: StoredTrial, output_format: str) -> None:
    media = View.read(project.index, lambda view: Media(view).totals(trial.id))
    if output_format == "json":
        statistics = View.read(project.index, lambda view: view.statistics(trial.id))
        print(strict_json(detail_document(trial, statistics, media)))
    else:
        details = View.read(project.index, lambda view: view.details(trial))
        screen = Screen()
        screen.write(detail_lines(screen, details, media))
