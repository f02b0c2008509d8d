"""The arguments and options that commands share, so that they mean the same in all of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from skelly.cli import completers, mistakes
from skelly.cli.progress import showing_progress
from skelly.errors import SkellyError, UsageError
from skelly.folder.names import TRIAL_FILE, TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.postprocess.project import Project

_Command = Callable[..., None]

project_option = click.option(
    "--project",
    metavar="DIR",
    shell_complete=completers.folders,
    help="The same as PROJ. Default: $SKELLY_PROJECT, else ./proj.",
)
where_option = click.option(
    "--where", metavar="EXPR", help="Only trials that match, as in \"lr < 0.1 and arch == 'vgg'\"."
)
MODES = click.Choice(["min", "max"], case_sensitive=False)
mode_option = click.option(
    "--mode",
    type=MODES,
    help="Which end is best. Default: from the monitor, else from the metric's name.",
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    help="A table for people (the default), or strict JSON.",
)


def takes_project(command: _Command) -> _Command:
    """Give a command `[PROJ]` and `--project`; its first argument is the opened `Project`."""

    @click.argument("proj", required=False, shell_complete=completers.folders)
    @project_option
    @functools.wraps(command)
    def with_project(proj: str | None, project: str | None, **options: Any) -> None:
        mistakes.refuse_trial_as_project(proj)
        opened = _open(proj, project)
        with showing_progress(opened.index):
            command(opened, **options)

    return with_project


def takes_project_and(metavar: str, if_missing: str) -> Callable[[_Command], _Command]:
    """Give a command `[PROJ] WORD` and `--project`; it is called with the project and the word."""

    def decorate(command: _Command) -> _Command:
        @click.argument(
            "words", nargs=-1, metavar=f"[PROJ] {metavar}", shell_complete=completers.files
        )
        @project_option
        @functools.wraps(command)
        def with_word(words: tuple[str, ...], project: str | None, **options: Any) -> None:
            if len(words) > 2:
                raise click.UsageError(f"Got {len(words)} arguments. {if_missing}")
            mistakes.refuse_late_project(words, 1)
            is_only_project = len(words) == 1 and mistakes.is_project(words[0])
            if not words or not words[-1].strip() or is_only_project:
                raise click.UsageError(if_missing)
            opened = _open(*words[:-1], project)
            with showing_progress(opened.index):
                command(opened, words[-1], **options)

        return with_word

    return decorate


def takes_trial(command: _Command) -> _Command:
    """Give a command `[PROJ] TRIAL` and `--project`; it is called with the project and the trial.

    TRIAL is whatever `Project.trial` takes, or the path of a trial's directory.
    """

    @click.argument("words", nargs=-1, metavar="[PROJ] TRIAL", shell_complete=completers.trials)
    @project_option
    @functools.wraps(command)
    def with_trial(words: tuple[str, ...], project: str | None, **options: Any) -> None:
        if len(words) > 2:
            raise click.UsageError(f"Expected [PROJ] TRIAL, but got {len(words)} arguments.")
        if not words or (len(words) == 1 and not project and Path(words[0], TRIALS).is_dir()):
            raise click.UsageError("Name a TRIAL: an id or part of one, a name, `best` or `last`.")
        mistakes.refuse_late_project(words, 1)
        *folders, reference = words
        around, reference = _locate(reference)
        opened = _open(*folders, around, project)
        with showing_progress(opened.index):
            command(opened, opened.trial(reference), **options)

    return with_trial


def takes_two_trials(command: _Command) -> _Command:
    """Give a command `[PROJ] A B` and `--project`; it is called with the project and both."""

    @click.argument("words", nargs=-1, metavar="[PROJ] A B", shell_complete=completers.trials)
    @project_option
    @functools.wraps(command)
    def with_trials(words: tuple[str, ...], project: str | None, **options: Any) -> None:
        if len(words) > 3:
            raise click.UsageError(f"Expected [PROJ] A B, but got {len(words)} arguments.")
        if len(words) < 2 or (len(words) == 2 and not project and Path(words[0], TRIALS).is_dir()):
            raise click.UsageError(
                "Name two trials, each by an id or part of one, a name, `best` or `last`."
            )
        mistakes.refuse_late_project(words, 2)
        around, references = zip(*map(_locate, words[-2:]), strict=True)
        opened = _open(*words[:-2], *around, project)
        with showing_progress(opened.index):
            command(opened, *map(opened.trial, references), **options)

    return with_trials


def _locate(reference: str) -> tuple[str | None, str]:
    """Split the path of a trial's directory into its project and its id."""
    if not Path(reference, TRIAL_FILE).is_file():
        return None, reference
    directory = Path(reference).resolve()
    if directory.parent.name != TRIALS:
        raise SkellyError(
            f"The trial {directory} is not in a project. Move it into a project's trials/ folder."
        )
    return str(directory.parent.parent), directory.name


def _open(*folders: str | None) -> Project:
    named = {ProjectDir(folder).path.resolve(): folder for folder in folders if folder is not None}
    if len(named) > 1:
        raise UsageError(f"Name one project, not {' and '.join(map(repr, named.values()))}.")
    return Project(ProjectDir(next(iter(named.values()), None)).path)
