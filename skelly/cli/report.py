"""`skelly report`."""

from __future__ import annotations

import click

from skelly.cli.arguments import format_option, takes_project, where_option
from skelly.postprocess.catalog import list_trials
from skelly.postprocess.project import Project
from skelly.postprocess.selection import NothingToRank, rank
from skelly.report.documents import ranking_document, strict_json, unranked_document
from skelly.report.listing import listing_lines
from skelly.report.ranking import ranking_lines
from skelly.report.screen import Screen

_DEFAULT_ROWS = 20


@click.command()
@takes_project
@click.option(
    "--metric",
    metavar="NAME",
    help="Rank by this. Default: the trials' monitor, else a validation, test or loss metric.",
)
@click.option(
    "--mode",
    type=click.Choice(["min", "max"], case_sensitive=False),
    help="Which end is best. Default: from the monitor, else from the metric's name.",
)
@where_option
@click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"Show N trials, or all for 0. Default: {_DEFAULT_ROWS} in a table, all in JSON.",
)
@format_option
def report(
    project: Project,
    metric: str | None,
    mode: str | None,
    where: str | None,
    top: int | None,
    output_format: str,
) -> None:
    """Rank the trials and name the best checkpoint."""
    screen = Screen()
    as_json = output_format == "json"
    rows = _DEFAULT_ROWS if top is None and not as_json else top or None
    try:
        if as_json:
            print(strict_json(ranking_document(rank(project.index, metric, mode, where), rows)))
        else:
            screen.write(ranking_lines(screen, project.index, metric, mode, where, rows))
    except NothingToRank as reason:
        trials = list_trials(project.index, where)
        if as_json:
            print(strict_json(unranked_document(trials[:rows], metric, mode)))
            return
        screen.write(listing_lines(screen, project.path, trials, where, rows))
        if trials:
            screen.write([[], *screen.prose(f"{reason} Log one with skelly.metric(loss=...).")])
