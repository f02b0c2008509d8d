"""The arguments and options that commands share, so that they mean the same in all of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from skelly.cli import completers, mistakes
from skelly.cli.progress import showing_progress
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import KEYWORDS, is_project, refuse_stray, trial_at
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
_at_option = click.option(
    "--at",
    metavar="WHEN",
    shell_complete=completers.metrics,
    help="Score each trial by its `last` value (the default), its `best`, the mean of its "
    "`last:10`, its value at `iteration:5000`, or that where another metric is best, as in "
    "--at val_acc.",
)
_at_mode_option = click.option(
    "--at_mode", type=MODES, help="Which end of the --at metric is best."
)
ignore_option = click.option(
    "--ignore",
    metavar="NAMES",
    multiple=True,
    help="Parameters that make no difference, or `code` after a harmless edit.",
)
per_option = click.option(
    "--per", metavar="NAME", help="The parameter that names the task or data set: judge each apart."
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    help="A table for people (the default), or strict JSON.",
)


def at_options(command: _Command) -> _Command:
    """Give a command `--at` and `--at_mode`."""
    return _at_option(_at_mode_option(command))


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
            is_only_project = len(words) == 1 and is_project(words[0])
            if not words or not words[-1].strip() or is_only_project:
                raise click.UsageError(if_missing)
            opened = _open(*words[:-1], project)
            with showing_progress(opened.index):
                command(opened, words[-1], **options)

        return with_word

    return decorate


def _takes_trials(
    metavar: str, if_missing: str, *, resolves: bool = True
) -> Callable[[_Command], _Command]:
    """Give a command `[PROJ]`, a trial for each word of `metavar`, and `--project`.

    It is called with the project and the trials. Each is named as `Project.trial` takes it.
    Unless it `resolves` them, the command gets those names.
    """
    count, usage = len(metavar.split()), f"[PROJ] {metavar}"

    def decorate(command: _Command) -> _Command:
        @click.argument("words", nargs=-1, metavar=usage, shell_complete=completers.trials)
        @project_option
        @functools.wraps(command)
        def with_trials(words: tuple[str, ...], project: str | None, **options: Any) -> None:
            if len(words) > count + 1:
                raise click.UsageError(f"Expected {usage}, but got {len(words)} arguments.")
            if len(words) < count or (len(words) == count and not project and is_project(words[0])):
                raise click.UsageError(if_missing)
            mistakes.refuse_late_project(words, count)
            opened, references = _locate([*words[:-count], project], words[-count:])
            with showing_progress(opened.index):
                command(
                    opened, *map(opened.trial, references) if resolves else references, **options
                )

        return with_trials

    return decorate


_NAME_ONE = "Name a TRIAL: an id or part of one, a name, `best` or `last`."
takes_trial = _takes_trials("TRIAL", _NAME_ONE)
takes_reference = _takes_trials("TRIAL", _NAME_ONE, resolves=False)
_NAME_TWO = "Name two trials, each by an id or part of one, a name, `best` or `last`."
takes_two_trials = _takes_trials("A B", _NAME_TWO)
takes_two_references = _takes_trials("A B", _NAME_TWO, resolves=False)


def project_and_trials(words: Sequence[str], project: str | None) -> tuple[Project, list[str]]:
    """Open the project that `[PROJ] [TRIAL]...` and `--project` name; return it and the trials."""
    names_project = words and words[0] and is_project(ProjectDir(words[0]))
    first = 1 if names_project and not trial_at(words[0]) else 0
    return _locate([*words[:first], project], words[first:])


def _locate(folders: list[str | None], words: Sequence[str]) -> tuple[Project, list[str]]:
    """A trial's directory names its project too, and is replaced by its id."""
    trials = {word: trial_at(word) for word in words if word not in KEYWORDS}
    for word, trial in trials.items():
        if trial is None:
            refuse_stray(word)
    around = (str(ProjectDir.of(trial)) for trial in trials.values() if trial)
    references = [trial.id if (trial := trials.get(word)) else word for word in words]
    return _open(*folders, *around), references


def _open(*folders: str | None) -> Project:
    return Project(named_folder(*folders))


def named_folder(*folders: str | None) -> str | None:
    """Return the one folder that arguments name, or None if none does."""
    named = {ProjectDir(folder).path.resolve(): folder for folder in folders if folder is not None}
    if len(named) > 1:
        listed = " and ".join(map(repr, named.values()))
        raise UsageError(f"Name one project, not {listed}.", kind="conflict")
    return next(iter(named.values()), None)
