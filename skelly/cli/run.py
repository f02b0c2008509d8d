"""`skelly run`."""

from __future__ import annotations

import sys

import click
from click.shell_completion import CompletionItem

from skelly.errors import UsageError


class PassThrough(click.Command):
    """Leaves every argument to the script, `--help` and `--` included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        # Learning the script's flags would mean running it.
        return [CompletionItem(incomplete, type="file")]


@click.command(
    cls=PassThrough, add_help_option=False, options_metavar="[SCRIPT[:FUNCTION]] [FLAGS]..."
)
@click.pass_context
def run(ctx: click.Context) -> None:
    """Run a script, or the built-in image classifier, as one trial.

    The flags are the script's: `skelly run train.py --help` lists them. With no script, they are
    the classifier's. `--resume TRIAL` and `--fork TRIAL` need no script: they go on with the one
    that the trial ran.
    """
    start(ctx, sweeps=False)


def start(ctx: click.Context, *, sweeps: bool) -> None:
    """Hand the command's arguments to the script that they name, or else to the classifier."""
    from skelly.harness import failures, scripts
    from skelly.harness.invocation import hand_over

    hand_over(sweeps=sweeps)
    with failures.shown_as_the_scripts():
        if ctx.args and not ctx.args[0].startswith("-"):
            scripts.run_script(ctx.args[0], ctx.args[1:])
        elif not scripts.run_recorded_script(ctx.args):
            _run_classifier(ctx)


def _run_classifier(ctx: click.Context) -> None:
    command = f"skelly {ctx.info_name}"
    if {"-h", "--help"} & set(ctx.args):
        click.echo(f"{ctx.get_help()}\n")
    for word in ctx.args:
        if word.endswith(".py") and not word.startswith("-"):
            raise UsageError(f"the script goes before its flags: {command} {word} [FLAGS]...")
    from skelly.harness.flags.command_line import words_after
    from skelly.recipes.classifier import main

    sys.argv = [command, *ctx.args]  # argparse takes the program's name from here.
    main(ctx.args, dry_run=bool(words_after({"dry_run", "skelly_dry_run"}, ctx.args)))
