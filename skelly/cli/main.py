"""The entry point: finds the command, and turns its failures into a message and an exit code."""

from __future__ import annotations

import errno
import importlib
import io
import os
import select
import sys
from collections.abc import Sequence

import click

from skelly import __version__
from skelly.base.messages import print_error
from skelly.cli.mistakes import unknown_command
from skelly.errors import SkellyError, UsageError

# In the order of `--help`, which imports them all: import torch and pandas inside a command.
COMMANDS = {
    "init": "skelly.cli.init:init",
    "run": "skelly.cli.run:run",
    "sweep": "skelly.cli.sweep:sweep",
    "wandb": "skelly.cli.wandb:wandb",
    "rerun": "skelly.cli.rerun:rerun",
    "eval": "skelly.cli.evaluate:evaluate",
    "report": "skelly.cli.report:report",
    "compare": "skelly.cli.compare:compare",
    "ui": "skelly.cli.ui:ui",
    "watch": "skelly.cli.watch:watch",
    "plot": "skelly.cli.plot:plot",
    "ls": "skelly.cli.ls:ls",
    "show": "skelly.cli.show:show",
    "diff": "skelly.cli.diff:diff",
    "import": "skelly.cli.import_runs:import_runs",
    "sql": "skelly.cli.sql:sql",
    "export": "skelly.cli.export:export",
    "index": "skelly.cli.index:index",
    "check": "skelly.cli.check:check",
    "tag": "skelly.cli.tag:tag",
    "note": "skelly.cli.note:note",
    "rm": "skelly.cli.rm:rm",
    "gc": "skelly.cli.gc:gc",
    "sync": "skelly.cli.sync:sync",
    "completion": "skelly.cli.completion:completion",
}
COMPLETION_VARIABLE = "_SKELLY_COMPLETE"

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_EXIT_INTERRUPTED = 130
_EXIT_CLOSED_PIPE = 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # The shell is completing.
                return None
            ctx.fail(unknown_command(cmd_name, COMMANDS))
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(module), attribute)
        return command


@click.group(
    cls=_LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda token: token.replace("_", "-"),
    },
)
@click.version_option(__version__, message="skelly %(version)s")
def cli() -> None:
    """Track training runs in a folder, then name the best checkpoint.

    Try `skelly run`, then `skelly report`.
    """


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `skelly` command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(list(sys.argv[1:] if argv is None else argv) or ["--help"])
        if sys.stdout is not None:
            sys.stdout.flush()
    except (KeyboardInterrupt, click.Abort):
        click.echo("skelly: interrupted", err=True)
        return _EXIT_INTERRUPTED
    except OSError as error:
        if not _is_closed_pipe(error) or not _reader_has_left():
            raise
        # Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_CLOSED_PIPE
    return code


def _dispatch(arguments: list[str]) -> int:
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        return shell_complete(cli, {}, "skelly", COMPLETION_VARIABLE, instruction)
    # Not `cli.main`, which would hide the traceback of a training script's own EOFError.
    try:
        with cli.make_context("skelly", arguments) as context:
            cli.invoke(context)
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.ClickException as error:
        print_error(error.format_message())
        if isinstance(error, click.UsageError) and error.ctx:
            click.echo(f"See `{error.ctx.command_path} --help`.", err=True)
        return error.exit_code
    except SkellyError as error:
        print_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or on_windows


def _reader_has_left() -> bool:
    """Tell `skelly ls | head` from a pipe that broke inside a training script."""
    if not hasattr(select, "poll"):
        return True
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))
