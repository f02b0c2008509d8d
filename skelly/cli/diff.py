"""`skelly diff`."""

from __future__ import annotations

import click

from skelly.cli.arguments import format_option, takes_two_trials
from skelly.postprocess.project import Project
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.trial_diff import diff_trials
from skelly.postprocess.view import View
from skelly.report.documents import strict_json
from skelly.report.terminal.differences import diff_document, difference_lines
from skelly.report.terminal.screen import Screen


@click.command()
@takes_two_trials
@format_option
def diff(project: Project, first: StoredTrial, second: StoredTrial, output_format: str) -> None:
    """Show what differs between two trials.

    It compares their parameters, metrics, packages and code. A and B are each an id or part of
    one, a name, `best`, `last`, or the path of a trial's directory.
    """
    statistics = View.read(project.index, lambda v: [v.statistics(t.id) for t in (first, second)])
    document = diff_document(diff_trials(first, second), statistics)
    if output_format == "json":
        print(strict_json(document))
    else:
        screen = Screen()
        screen.write(difference_lines(screen, document))
