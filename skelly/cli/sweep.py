"""`skelly sweep`."""

from __future__ import annotations

import click

from skelly.cli.run import PassThrough, start


@click.command(
    cls=PassThrough, add_help_option=False, options_metavar="[SCRIPT[:FUNCTION]] [FLAGS]..."
)
@click.pass_context
def sweep(ctx: click.Context) -> None:
    """Run a trial for each point of a grid or a search.

    For example: `skelly sweep train.py --grid lr=0.1,0.3 --seeds 3`. With no script, it sweeps the
    built-in classifier. Running the command again does only what is missing.

    `skelly sweep train.py --help` lists the sweep's flags with the script's.
    """
    start(ctx, sweeps=True)
