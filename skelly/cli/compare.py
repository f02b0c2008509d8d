"""`skelly compare`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from skelly.cli import arguments, completers
from skelly.errors import UsageError
from skelly.postprocess.findings import Question
from skelly.postprocess.project import Project
from skelly.postprocess.view import View

if TYPE_CHECKING:
    from skelly.postprocess.comparing import Comparison, Sides

_EXIT_NOT_SHOWN = 3


@click.command()
@arguments.takes_two_references
@click.option(
    "--metric",
    metavar="NAME",
    shell_complete=completers.metrics,
    help="Compare this. Default: the report's.",
)
@arguments.mode_option
@arguments.at_options
@arguments.ignore_option
@arguments.per_option
@click.option(
    "--margin",
    type=float,
    metavar="SIZE",
    help="The largest difference that does not matter, in the metric's units.",
)
@click.option(
    "--expect",
    type=click.Choice(["better", "not_worse"], case_sensitive=False),
    help="Exit with 3 unless B is shown to be so. not_worse needs --margin.",
)
@arguments.format_option
def compare(
    project: Project,
    a: str,
    b: str,
    metric: str | None,
    mode: str | None,
    at: str | None,
    at_mode: str | None,
    ignore: tuple[str, ...],
    per: str | None,
    margin: float | None,
    expect: str | None,
    output_format: str,
) -> None:
    """Say whether B is better than A, or whether that is only noise.

    A is the baseline. Each is a trial, by an id or part of one, a name, `best` or `last`, and
    stands for all seeds of its configuration. The answer stays valid however often you ask.
    """
    from skelly.postprocess import comparing
    from skelly.report.documents import comparison_document, strict_json
    from skelly.report.terminal.comparison import comparison_lines
    from skelly.report.terminal.screen import Screen

    comparing.checked_margin(margin)
    if expect and expect != "better" and margin is None:
        raise UsageError(
            "--expect not_worse needs --margin, since no number of seeds shows a loss to be "
            "exactly zero. Give the largest that you would accept, as in --margin 0.005.",
            kind="conflict",
        )
    question = Question(metric, mode, None, at, at_mode, list(ignore) if ignore else None, per)

    def read(view: View) -> tuple[Sides, Comparison]:
        sides = comparing.read_sides(view, a, b, question)
        return sides, comparing.compare(view, sides, question, margin)

    sides, found = View.read(project.index, read)
    if output_format == "json":
        print(strict_json(comparison_document(found)))
    else:
        screen = Screen()
        screen.write(comparison_lines(screen, sides, found))
    if expect and not (found.outcome == "better" if expect == "better" else found.not_worse):
        click.get_current_context().exit(_EXIT_NOT_SHOWN)
