"""What the commands that change a project share: naming several trials, and asking first."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from skelly.cli import completers, mistakes
from skelly.cli.arguments import project_and_trials, project_option, where_option
from skelly.cli.progress import showing_progress
from skelly.errors import SkellyError, UsageError
from skelly.report.documents import Document, strict_json

_Command = Callable[..., None]

dry_run_option = click.option(
    "--dry_run", is_flag=True, help="List what would be deleted, and stop."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Delete without asking.")


def takes_trials(command: _Command) -> _Command:
    """Give a command `[PROJ] TRIAL...` or `--where`; it gets the project, and then both."""

    @click.argument(
        "words", nargs=-1, metavar="[PROJ] [TRIAL]...", shell_complete=completers.trials
    )
    @project_option
    @where_option
    @functools.wraps(command)
    def with_trials(
        words: tuple[str, ...], project: str | None, where: str | None, **options: Any
    ) -> None:
        try:
            opened, references = project_and_trials(words, project)
            if bool(references) == (where is not None):
                raise click.UsageError(
                    "Name trials (an id or part of one, a name, `best` or `last`) or give --where"
                    + (", but not both." if references else ".")
                )
            with showing_progress(opened.index):
                command(opened, references, where, **options)
        except SkellyError as error:
            # Only now, since a trial may have the name of a folder.
            if hint := mistakes.project_goes_first(words):
                raise type(error)(f"{error}\n{hint}", kind=error.kind) from None
            raise

    return with_trials


@contextlib.contextmanager
def documenting(output_format: str) -> Iterator[Document]:
    """Yield a document to fill, which is printed at the end if JSON is wanted.

    What the block prints then goes to standard error, so that a question still has its listing.
    """
    document: Document = {}
    with contextlib.redirect_stdout(sys.stderr if output_format == "json" else sys.stdout):
        yield document
    if output_format == "json":
        print(strict_json(document))


def may_delete(what: str, *, dry_run: bool, yes: bool) -> bool:
    """Ask, unless a flag has answered. False is a dry run; a refusal raises."""
    if dry_run:
        print(f"Would delete {what}. Nothing was deleted.")
        return False
    if not yes:
        if sys.stdin is None or not sys.stdin.isatty():
            raise UsageError(
                f"There is no terminal to ask on, so nothing was deleted. Pass --yes to delete "
                f"{what}."
            )
        sys.stdout.flush()
        if not click.confirm(f"Delete {what}?", err=True):
            raise SkellyError("Nothing was deleted.")
    return True


def size_text(size: float) -> str:
    """Write a number of bytes for people."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
