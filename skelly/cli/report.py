"""`skelly report`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from skelly.base.text import printable
from skelly.cli import completers
from skelly.cli.arguments import MODES, mode_option, takes_project, where_option
from skelly.cli.bulk import one_pass
from skelly.errors import UsageError
from skelly.postprocess.findings import Question
from skelly.postprocess.project import Project
from skelly.postprocess.selection import NothingToRank
from skelly.postprocess.statistics.verdict import Verdict
from skelly.postprocess.view import View
from skelly.report import paper
from skelly.report.documents import Document, ranking_document, strict_json, unranked_document
from skelly.report.terminal.listing import listing_lines
from skelly.report.terminal.ranking import ranking_lines
from skelly.report.terminal.screen import Line, Screen

_DEFAULT_ROWS = 20

_T = TypeVar("_T")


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
                f"--html does not take {' or '.join(given)}. It takes --metric, --mode and "
                "--where.",
                kind="conflict",
            )
        from skelly.dashboard.export import write_html

        print(Screen().clean(f"Wrote {write_html(project, html, metric, mode, where)}"))
        return

    def ask(query: Callable[[View, Question], _T]) -> _T:
        def answer(whole: View) -> _T:
            view, when = whole.where(where), "last" if at is None else at
            return query(view, Question(metric, mode, _grouping(view, by), when, at_mode))

        return View.read(project.index, answer)

    rows = top or None
    with one_pass(project.index):
        if output_format in paper.WRITERS:
            _print_for_paper(ask(View.findings).verdict, output_format, rows)
        elif output_format == "json":
            summary = at is not None or bool(by)
            print(strict_json(ask(partial(_document, rows=rows, summary=summary))))
        else:
            screen, rows = Screen(), _DEFAULT_ROWS if top is None else rows
            screen.write(ask(partial(_lines, screen, rows=rows)))


def _grouping(view: View, by: tuple[str, ...]) -> list[str] | None:
    is_default = not by or (by == ("config",) and "config" not in view.params.names)
    return None if is_default else view.grouping(by)


def _print_for_paper(verdict: Verdict, kind: str, rows: int | None) -> None:
    # As bytes, so that a redirected table is UTF-8 whatever the console's encoding.
    click.echo(paper.WRITERS[kind](verdict, rows).encode(), nl=False)
    if kind == "csv":
        criterion = printable(f"Values: {verdict.study.criterion}.")
        click.echo("\n".join([criterion, *paper.notes(verdict)]), err=True)


def _document(view: View, question: Question, rows: int | None, summary: bool) -> Document:
    try:
        return ranking_document(view.findings(question), rows, summary=summary)
    except NothingToRank:
        trials = view.trials[:rows]
        return unranked_document(trials, question.metric, question.mode, summary=summary)


def _lines(screen: Screen, view: View, question: Question, rows: int | None) -> list[Line]:
    try:
        return ranking_lines(screen, view.report(question, rows))
    except NothingToRank as reason:
        advice = [[], *screen.prose(f"{reason} Log one with skelly.metric(loss=...).")]
        return listing_lines(screen, view.listing(), rows) + (advice if view.trials else [])
