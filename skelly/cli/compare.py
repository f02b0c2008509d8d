"""`skelly compare`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from skelly.cli import arguments, completers
from skelly.errors import UsageError
from skelly.harness.flags import sweep_flags
from skelly.postprocess.findings import Question
from skelly.postprocess.project import Project
from skelly.postprocess.view import View

if TYPE_CHECKING:
    from skelly.postprocess.comparing import Comparison, Sides

_EXIT_NOT_SHOWN = 3
_DEFAULT_MAX_SEEDS = 20
_SCRIPT_FLAGS = "skelly.script_flags"
# Those of the sweep's flags that say where and how trials run, by their fields in `Options`.
_SWEEP_FLAGS = {
    flag.get("dest", name): name
    for name, flag in sweep_flags.FLAGS.items()
    if name in ("backend", "jobs", "retries", "time_limit", "dry_run")
    or name.endswith("_per_trial")
    or name.startswith(("ray_", "slurm_"))
}


class _WithScriptFlags(click.Command):
    """Leaves all that follows `--` to the scripts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_SCRIPT_FLAGS] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FLAGS...]"]


def _sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    for field, name in reversed(_SWEEP_FLAGS.items()):
        flag = sweep_flags.FLAGS[name]
        settings: dict[str, Any] = {"is_flag": True}
        if "choices" in flag:
            settings = {"type": click.Choice(flag["choices"], case_sensitive=False)}
        elif "type" in flag:
            settings = {"type": _for_click(flag["type"]), "metavar": flag["metavar"]}
            settings["multiple"] = flag.get("action") == "append"
        about = f"{flag['help'][0].upper()}{flag['help'][1:]}."
        command = click.option(f"--{name}", field, help=about, **settings)(command)
    return command


def _for_click(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return read(text)
        except argparse.ArgumentTypeError as error:
            raise ValueError(str(error)) from None

    return convert


@click.command(cls=_WithScriptFlags)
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
    metavar="better|not_worse",
    help="Exit with 3 unless B is shown to be so. not_worse needs --margin.",
)
@arguments.format_option
@click.option("--run", is_flag=True, help="Add paired seeds to both sides until it can tell.")
@click.option(
    "--max_seeds",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"The most seeds that --run brings each side to. Default: {_DEFAULT_MAX_SEEDS}.",
)
@_sweep_options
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
    run: bool,
    max_seeds: int | None,
    **sweep: Any,
) -> None:
    """Say whether B is better than A, or whether that is only noise.

    A is the baseline. Each is a trial, by an id or part of one, a name, `best` or `last`, and
    stands for all seeds of its configuration. The answer stays valid however often you ask.

    With --run, each side runs from its own saved source, and the options after --max_seeds work as
    in `skelly sweep`. FLAGS go to the scripts: give them any secret again.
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

    context = click.get_current_context()
    flags = context.meta[_SCRIPT_FLAGS]
    sweep = {k: v for k, v in sweep.items() if v is not None and v is not False and v != ()}
    if run:
        from skelly.harness.settling.command import Request, settle
        from skelly.sweep.options import Options

        request = Request(a, b, question, margin, expect, max_seeds or _DEFAULT_MAX_SEEDS, flags)
        sides, found = settle(project.index, request, Options(**sweep))
    elif sweep or max_seeds or flags:
        given = [*(f"--{_SWEEP_FLAGS[field]}" for field in sweep), *flags, "--max_seeds"][0]
        raise UsageError(
            f"{given.partition('=')[0]} is for the trials that --run adds. Add --run, or leave it "
            "out.",
            kind="conflict",
        )
    else:
        sides, found = View.read(project.index, read)
    if output_format == "json":
        print(strict_json(comparison_document(found)))
    else:
        screen = Screen()
        screen.write(comparison_lines(screen, sides, found))
    if expect and not (found.outcome == "better" if expect == "better" else found.not_worse):
        context.exit(_EXIT_NOT_SHOWN)
