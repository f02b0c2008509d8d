"""`skelly report`."""

from __future__ import annotations

from pathlib import Path

import click

from skelly.base.text import printable, storable
from skelly.cli import completers
from skelly.cli.arguments import MODES, mode_option, takes_project, where_option
from skelly.cli.bulk import one_pass
from skelly.errors import UsageError
from skelly.postprocess.catalog import TrialTable, list_trials
from skelly.postprocess.findings import Findings, Question, find
from skelly.postprocess.project import Project
from skelly.postprocess.selection import NothingToRank
from skelly.report import paper
from skelly.report.documents import ranking_document, strict_json, unranked_document
from skelly.report.terminal.listing import listing_lines
from skelly.report.terminal.ranking import ranking_lines
from skelly.report.terminal.screen import Screen

_DEFAULT_ROWS = 20


@click.command()
@takes_project
@click.option(
    "--metric",
    metavar="NAME",
    shell_complete=completers.metrics,
    help="Rank by this. Default: the trials' monitor, else a validation, test or loss metric.",
)
@mode_option
@click.option(
    "--at",
    metavar="WHEN",
    shell_complete=completers.metrics,
    help="Average each trial's `last` value (the default), its `best`, or its value where "
    "another metric is best, as in --at val_acc. That metric then picks the winner.",
)
@click.option("--at_mode", type=MODES, help="Which end of the --at metric is best.")
@click.option(
    "--by",
    metavar="NAMES",
    multiple=True,
    help="Group by these parameters, as in lr,arch. Default, or `config`: all but the seed.",
)
@where_option
@click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"Show N rows, or all for 0. Default: {_DEFAULT_ROWS} in a table, all in other formats.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", *paper.WRITERS], case_sensitive=False),
    help="A table for people (the default), strict JSON, or the configurations for a paper.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the report as one page that opens offline.",
)
def report(
    project: Project,
    metric: str | None,
    mode: str | None,
    at: str | None,
    at_mode: str | None,
    by: tuple[str, ...],
    where: str | None,
    top: int | None,
    output_format: str | None,
    html: Path | None,
) -> None:
    """Rank trials and configurations, and name the best checkpoint."""
    if html is not None:
        flags = {
            "at": at,
            "at_mode": at_mode,
            "by": by or None,
            "top": top,
            "format": output_format,
        }
        if given := [f"--{name}" for name, value in flags.items() if value is not None]:
            raise UsageError(
                f"--html does not take {' or '.join(given)}. It takes --metric, --mode and --where."
            )
        from skelly.dashboard.export import write_html

        print(Screen().clean(f"Wrote {write_html(project, html, metric, mode, where)}"))
        return
    wants_summary = at is not None or bool(by)
    at = "last" if at is None else at
    with one_pass(project.index):
        question = Question(metric, mode, where, _grouping(project, by), at, at_mode)
        if output_format in paper.WRITERS:
            _print_for_paper(project, question, output_format, top or None)
        elif output_format == "json":
            _print_json(project, question, top or None, wants_summary)
        else:
            _print_table(project, question, _DEFAULT_ROWS if top is None else top or None)


def _grouping(project: Project, by: tuple[str, ...]) -> list[str] | None:
    """Split at commas, except in what is itself a parameter's name."""

    def is_param(text: str) -> bool:
        return project.index.read(lambda reader: reader.has_param(storable(text)))

    if by == ("config",) and not is_param("config"):
        return None
    has_commas = any("," in text for text in by)
    names: list[str] = []
    for text in by:
        names += map(str.strip, text.split(",")) if has_commas and not is_param(text) else [text]
    return list(dict.fromkeys(names)) or None


def _find(project: Project, question: Question) -> Findings:
    return project.index.read(lambda reader: find(TrialTable(reader), project.path, question))


def _print_for_paper(project: Project, question: Question, kind: str, rows: int | None) -> None:
    verdict = _find(project, question).verdict
    # As bytes, so that a redirected table is UTF-8 whatever the console's encoding.
    click.echo(paper.WRITERS[kind](verdict, rows).encode(), nl=False)
    if kind == "csv":
        criterion = printable(f"Values: {verdict.study.criterion}.")
        click.echo("\n".join([criterion, *paper.notes(verdict)]), err=True)


def _print_json(project: Project, question: Question, rows: int | None, summary: bool) -> None:
    try:
        document = ranking_document(_find(project, question), rows, summary=summary)
    except NothingToRank:
        trials = list_trials(project.index, question.where)[:rows]
        document = unranked_document(trials, question.metric, question.mode, summary=summary)
    print(strict_json(document))


def _print_table(project: Project, question: Question, rows: int | None) -> None:
    screen = Screen()
    try:
        screen.write(ranking_lines(screen, project.index, question, rows))
    except NothingToRank as reason:
        trials = list_trials(project.index, question.where)
        screen.write(listing_lines(screen, project.path, trials, question.where, rows))
        if trials:
            screen.write([[], *screen.prose(f"{reason} Log one with skelly.metric(loss=...).")])
