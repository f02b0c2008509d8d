"""`skelly completion`."""

from __future__ import annotations

import click
from click.shell_completion import shell_complete

from skelly.cli.main import COMPLETION_VARIABLE


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, flags, trials and metrics.

    \b
    In ~/.bashrc:                   eval "$(skelly completion bash)"
    In ~/.zshrc, after compinit:    eval "$(skelly completion zsh)"
    In ~/.config/fish/config.fish:  skelly completion fish | source
    """
    shell_complete(ctx.find_root().command, {}, "skelly", COMPLETION_VARIABLE, f"{shell}_source")
