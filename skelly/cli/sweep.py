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

    Where no script comes before it, `--` starts any command, in which each `{name}` is filled in:
    `skelly sweep --grid lr=0.1,0.3 --seeds 3 -- python app.py optim.lr={lr} seed={seed}`.

    `skelly sweep train.py --help` lists the sweep's flags with the script's.
    """
    from skelly.harness.flags.command_line import words_after

    end = ctx.args.index("--") if "--" in ctx.args else len(ctx.args)
    flags, command = ctx.args[:end], ctx.args[end + 1 :]
    # --fork names the script that its trial ran.
    has_script = flags and (flags[0][:1] != "-" or words_after({"fork", "skelly_fork"}, flags))
    if has_script or not command:
        start(ctx, sweeps=True)
        return
    from skelly.harness.commands import sweeping

    ctx.exit(0 if sweeping.run(flags, command) else 1)
