"""Answers to the likeliest slips on a command line: a guessed command, or words out of order."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Sequence

import click

from skelly.errors import suggest
from skelly.folder.references import KEYWORDS, is_project

# What people try first, often because another tool has it.
_MEANT = {
    "compare": "diff A B",
    "dashboard": "ui",
    "delete": "rm TRIAL",
    "evaluate": "eval TRIAL",
    "help": "--help",
    "list": "ls",
    "remove": "rm TRIAL",
    "resume": "run --resume TRIAL",
    "serve": "ui",
    "server": "ui",
    "status": "ls",
    "train": "run",
    "version": "--version",
}


def unknown_command(word: str, commands: Collection[str]) -> str:
    """Say that there is no such command, and what was probably meant."""
    meant = f"run {shlex.quote(word)}" if word.endswith(".py") else _MEANT.get(word.lower())
    hint = f"Did you mean `skelly {meant}`?" if meant else suggest(word, commands)
    return f"There is no command {word!r}. {hint}"


def project_goes_first(words: Sequence[str]) -> str | None:
    """Return the command as it should be, if its last word is the project and its first is not."""
    if len(words) < 2 or not is_project(words[-1]) or is_project(words[0]):
        return None
    command = click.get_current_context().command_path
    return f"The project goes first: {command} {shlex.join([words[-1], *words[:-1]])}"


def refuse_late_project(words: Sequence[str], expected: int) -> None:
    """Refuse a project that comes after the `expected` other words."""
    is_missing = len(words) > expected and not os.path.exists(words[0])
    if is_missing and (hint := project_goes_first(words)):
        raise click.UsageError(hint)


def refuse_trial_as_project(word: str | None) -> None:
    """Refuse `best` or `last` where only a project can stand, unless there is such a folder."""
    if word in KEYWORDS and not os.path.exists(word):
        context = click.get_current_context()
        instead = "plot --trial" if context.info_name in ("plot", "watch") else "show"
        raise click.UsageError(
            f"`{context.command_path}` takes a project's folder, and {word!r} is a trial. "
            f"For one trial: skelly {instead} {word}"
        )
