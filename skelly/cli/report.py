"""`skelly report`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from skelly.base.messages import warn
from skelly.base.text import printable
from skelly.cli import completers
from skelly.cli.arguments import (
    at_options,
    ignore_option,
    mode_option,
    per_option,
    takes_project,
    where_option,
)
from skelly.cli.bulk import one_pass
from skelly.errors import UsageError
from skelly.postprocess.findings import Findings, Question
from skelly.postprocess.project import Project
from skelly.postprocess.selection import NothingToRank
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
    "metrics",
    metavar="NAME",
    multiple=True,
    shell_complete=completers.metrics,
    help="Rank by this. Default: the trials' monitor, else a validation, test or loss metric.",
)
@mode_option
@click.option(
    "--also",
    metavar="METRIC",
    multiple=True,
    shell_complete=completers.metrics,
    help="A further column. May be repeated.",
)
@at_options
@click.option(
    "--by",
    metavar="NAMES",
    multiple=True,
    help="Group by these parameters, as in lr,arch, or by code, name or tags. Default, or "
    "`config`: the code and all parameters but the seed.",
)
@ignore_option
@per_option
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
    metrics: tuple[str, ...],
    mode: str | None,
    also: tuple[str, ...],
    at: str | None,
    at_mode: str | None,
    by: tuple[str, ...],
    ignore: tuple[str, ...],
    per: str | None,
    where: str | None,
    top: int | None,
    output_format: str | None,
    html: Path | None,
) -> None:
    """Rank trials and configurations, and name the best checkpoint."""
    metric = metrics[-1] if metrics else None
    if dropped := [name for name in metrics if name not in (metric, *also)]:
        hint = " ".join(f"--also {shlex.quote(name)}" for name in dict.fromkeys(dropped))
        warn(f"Only the last --metric, {metric!r}, counts. For further columns, pass {hint}.")
    question = Question(
        metric, mode, list(by) or None, at, at_mode, list(ignore) or None, per, list(also)
    )
    if html is not None:
        flags = {"--top": top, "--format": output_format}
        if given := [flag for flag, value in flags.items() if value is not None]:
            raise UsageError(
                f"--html does not take {' or '.join(given)}. To leave trials out, use --where.",
                kind="conflict",
            )
        from skelly.dashboard.export import write_html

        with one_pass(project.index):
            written = write_html(project, html, question, where)
        print(Screen().clean(f"Wrote {written}"))
        return

    def ask(query: Callable[[View, Question], _T]) -> _T:
        return View.read(
            project.index, lambda view: query(view.where(where, metric, mode), question)
        )

    rows = top or None
    with one_pass(project.index):
        if output_format in paper.WRITERS:
            _print_for_paper(ask(View.findings), output_format, rows)
        elif output_format == "json":
            print(strict_json(ask(partial(_document, rows=rows))))
        else:
            screen, rows = Screen(), _DEFAULT_ROWS if top is None else rows
            screen.write(ask(partial(_lines, screen, rows=rows)))


def _print_for_paper(findings: Findings, kind: str, rows: int | None) -> None:
    verdict = findings.verdict
    # As bytes, so that a redirected table is UTF-8 whatever the console's encoding.
    click.echo(paper.WRITERS[kind]([verdict, *findings.also], rows).encode(), nl=False)
    if kind == "csv":
        criterion = printable(f"Values: {verdict.study.criterion}.")
        click.echo("\n".join([criterion, *paper.notes(verdict)]), err=True)


def _document(view: View, question: Question, rows: int | None) -> Document:
    try:
        return ranking_document(view.findings(question), rows)
    except NothingToRank:
        return unranked_document(view.listing(), question, rows)


def _lines(screen: Screen, view: View, question: Question, rows: int | None) -> list[Line]:
    try:
        return ranking_lines(screen, view.report(question, rows))
    except NothingToRank as reason:
        advice = [[], *screen.prose(f"{reason} Log one with skelly.metric(loss=...).")]
        return listing_lines(screen, view.listing(), rows) + (advice if view.trials else [])
