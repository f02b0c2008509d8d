"""`skelly wandb`."""

from __future__ import annotations

import contextlib
import errno
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence

import click

from skelly.base import settings, stand_in
from skelly.base.messages import print_error
from skelly.cli import completers, lookout
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir

# What a shell reports.
_EXIT_CANNOT_RUN = 126
_EXIT_NOT_FOUND = 127


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--project",
    metavar="DIR",
    shell_complete=completers.folders,
    help="Where the trials go. Default: $SKELLY_PROJECT, else ./proj.",
)
@click.argument("command", nargs=-1, type=click.Path(readable=False), metavar="-- COMMAND...")
@click.pass_context
def wandb(ctx: click.Context, project: str | None, command: tuple[str, ...]) -> None:
    """Run a command written for W&B, and record its runs as trials.

    For example: `skelly wandb -- python train.py --report_to wandb`. In the command and in the
    processes that it starts, `import wandb` gives skelly's stand-in. W&B need not be installed, and
    nothing is sent anywhere. The exit status is the command's.
    """
    if not command or not command[0]:
        raise click.UsageError("Give a command to run, as in: skelly wandb -- python train.py")
    folder = ProjectDir(project)
    if folder.path.is_file():
        raise UsageError(f"{folder} is a file. Give a folder as the project.")
    environ = {**os.environ, **stand_in.variables(), settings.PROJECT: str(folder)}
    # An outer `skelly wandb` has its own lookout, and a sweep says which jobs opened no trial.
    is_watched = stand_in.is_on() or settings.SWEEP_JOB in environ or _is_skelly(command)
    try:
        with contextlib.ExitStack() as stack:
            if not is_watched:
                environ |= stack.enter_context(lookout.posted())
            ctx.exit(_become(command, environ))
    except OSError as error:
        print_error(_why_not(command, error))
        ctx.exit(_EXIT_NOT_FOUND if error.errno == errno.ENOENT else _EXIT_CANNOT_RUN)


def _is_skelly(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "skelly" or list(command[1:3]) == ["-m", "skelly"]


def _become(command: Sequence[str], environ: dict[str, str]) -> int:
    """The command takes this process over, and so has its id, its signals and its terminal."""
    if sys.platform == "win32":  # There, `exec` would return to the shell at once.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command, env=environ)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    return os.execvpe(command[0], list(command), environ)


def _why_not(command: Sequence[str], error: OSError) -> str:
    name, words = command[0], shlex.join(command)
    if " " in name and not os.path.exists(name):
        fix = f"No shell reads the command, so leave out the quotes: skelly wandb -- {name}"
    elif name.endswith(".py"):
        fix = f"Name its Python too: skelly wandb -- python {words}"
    elif os.path.isdir(name):
        fix = "It is a folder. A project is given as --project DIR."
    elif os.path.isfile(name):
        fix = f"Name what runs it, as in: skelly wandb -- sh {words}"
    elif "=" in name:
        fix = f"Set variables before skelly, or with env: skelly wandb -- env {words}"
    else:
        fix = "Check its spelling, and that it is on $PATH."
    return f"Cannot run {name!r}: {error.strerror}. {fix}"
