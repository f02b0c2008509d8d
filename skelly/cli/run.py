"""`skelly run`."""

from __future__ import annotations

import sys

import click

from skelly.errors import SkellyError, UsageError


class _PassThrough(click.Command):
    """Leaves every argument to the script, `--help` and `--` included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args


@click.command(
    cls=_PassThrough, add_help_option=False, options_metavar="[SCRIPT[:FUNCTION]] [FLAGS]..."
)
@click.pass_context
def run(ctx: click.Context) -> None:
    """Run a script, or the built-in image classifier, as one trial.

    The flags are the script's: `skelly run train.py --help` lists them. With no script, they are
    the classifier's.
    """
    from skelly.harness import failures

    try:
        if ctx.args and not ctx.args[0].startswith("-"):
            from skelly.harness.scripts import run_script

            run_script(ctx.args[0], ctx.args[1:])
        else:
            _run_classifier(ctx)
    except (SkellyError, BrokenPipeError):
        raise
    except Exception as error:  # noqa: BLE001  The script's own, which is shown here.
        entry = error.__traceback__ = failures.user_traceback(error.__traceback__)
        sys.excepthook(type(error), error, entry)
        ctx.exit(1)


def _run_classifier(ctx: click.Context) -> None:
    if {"-h", "--help"} & set(ctx.args):
        click.echo(f"{ctx.get_help()}\n")
    for word in ctx.args:
        if word.endswith(".py") and not word.startswith("-"):
            raise UsageError(f"the script goes before its flags: skelly run {word} [FLAGS]...")
    from skelly.recipes.classifier import main

    sys.argv = ["skelly run", *ctx.args]  # argparse takes the program's name from here.
    main(ctx.args)
