"""`skelly completion`."""

from __future__ import annotations

import click
from click.shell_completion import shell_complete

from skelly.cli.main import COMPLETION_VARIABLE


@click.command()
@click.argument(
    "shell",
    type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False),
    metavar="SHELL",
    required=False,  # Click's own message for a missing choice is several lines, with tabs.
)
@click.pass_context
def completion(ctx: click.Context, shell: str | None) -> None:
    """Print the script that sets up Tab completion.

    It completes commands, flags, trials and metrics. SHELL is bash, zsh or fish.

    \b
    In ~/.bashrc:                   eval "$(skelly completion bash)"
    In ~/.zshrc, after compinit:    eval "$(skelly completion zsh)"
    In ~/.config/fish/config.fish:  skelly completion fish | source
    """
    if shell is None:
        ctx.fail("Name a SHELL: bash, zsh or fish.")
    shell_complete(ctx.find_root().command, {}, "skelly", COMPLETION_VARIABLE, f"{shell}_source")
