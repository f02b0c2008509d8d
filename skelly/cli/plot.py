"""`skelly plot`."""

from __future__ import annotations

import math
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skelly.cli import completers
from skelly.cli.arguments import ignore_option, mode_option, takes_project, where_option
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.terminal.screen import Screen
from skelly.report.wording import path_text

if TYPE_CHECKING:
    from skelly.postprocess.curves import Limits

_MAX_LIMIT = 1e150


def _checked_weight(_context: click.Context, _option: click.Parameter, weight: float) -> float:
    if not 0 <= weight < 1:
        raise click.BadParameter(f"{weight:g} is not from 0 to below 1. Try 0.9.")
    return weight


def _checked_limits(_context: click.Context, _option: click.Parameter, text: str | None) -> Limits:
    from skelly.postprocess.curves import OPEN, Limits

    if text is None:
        return OPEN
    try:
        low, high = (end.strip() for end in re.split("[,:]", text))
        limits = Limits(float(low or -math.inf), float(high or math.inf))
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not LOW,HIGH. Write 0,100, or leave an end open, as in 0.5,"
        ) from None
    if not limits.low < limits.high:
        raise click.BadParameter(f"{text!r} does not go from low to high.")
    if any(_MAX_LIMIT < abs(end) < math.inf for end in limits):
        raise click.BadParameter(f"{text!r} reaches past {_MAX_LIMIT:g}. Leave that end open.")
    return limits


def _limits_option(axis: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    about = f"The ends of the {axis}-axis. Either may be left out."
    return click.option(f"--{axis}lim", metavar="LOW,HIGH", callback=_checked_limits, help=about)


_CURVE_OPTIONS = [
    click.option(
        "--metric",
        "metrics",
        metavar="NAME",
        shell_complete=completers.metrics,
        multiple=True,
        help="Draw this, or what a pattern such as 'val_*' matches. May be repeated; the first "
        "ranks the trials. Default: the report's.",
    ),
    mode_option,
    where_option,
    click.option(
        "--x",
        metavar="AXIS",
        default="iteration",
        help="iteration (the default), time, or a metric such as epoch.",
    ),
    click.option(
        "--smooth",
        type=float,
        metavar="WEIGHT",
        default=0.0,
        callback=_checked_weight,
        help="Draw a moving average that gives the past this weight, from 0 to below 1.",
    ),
    click.option("--log", is_flag=True, help="Use a logarithmic y-axis."),
]


def curve_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that `plot` and `watch` share, named as in `PlotRequest`."""
    for option in reversed(_CURVE_OPTIONS):
        command = option(command)
    return command


@click.command()
@takes_project
@curve_options
@click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="Draw the best N curves, or all for 0. Default: 6, or every --trial.",
)
@click.option(
    "--trial",
    "references",
    metavar="TRIAL",
    shell_complete=completers.trials,
    multiple=True,
    help="Only this trial: an id or part of one, a name, `best` or `last`. May be repeated.",
)
@click.option(
    "--by",
    metavar="NAMES",
    multiple=True,
    help="Draw a mean and band for each setting of these parameters, as in lr,arch. "
    "Also takes `code`, `name` and `tags`; `config` means each configuration of the report.",
)
@ignore_option
@click.option(
    "--per", metavar="NAME", help="The parameter that names the task or data set: a panel for each."
)
@click.option("--title", metavar="TEXT", help="A title above the charts.")
@click.option("--xlabel", metavar="TEXT", help="The title of the x-axis.")
@click.option(
    "--ylabel",
    "ylabels",
    metavar="TEXT",
    multiple=True,
    help="The title of the y-axis. Repeat it for each metric.",
)
@_limits_option("x")
@_limits_option("y")
@click.option(
    "--label",
    "labels",
    metavar="[OLD=]NEW",
    multiple=True,
    help="Rename a curve in the legend, as in sgd=Baseline. Or give NEW for every curve, in order.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a .png, .svg or .pdf instead. Needs matplotlib.",
)
def plot(project: Project, output: Path | None, **options: Any) -> None:
    """Draw curves in the terminal, or as a figure for a paper."""
    from skelly.postprocess.plots import PlotRequest, read_plot
    from skelly.report import caption
    from skelly.report.figure import write_figure
    from skelly.report.terminal.plot import plot_lines

    found = View.read(project.index, lambda view: read_plot(view, PlotRequest(**options)))
    screen = Screen()
    if output is None:
        # Two lines are left for the command and the next prompt.
        screen.write(plot_lines(screen, found, shutil.get_terminal_size().lines - 2))
        return
    write_figure(found, output)
    notes = [line for note in caption.notes(found) for line in screen.prose(note, "dim")]
    screen.write([*notes, [screen.span("Wrote "), screen.span(path_text(output), "cyan")]])
