"""What Tab offers for an argument. Nothing here indexes, writes or prints an error."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import KEYWORDS, is_project
from skelly.index.queries import Reader

# Bash puts a completion on the line unquoted, so users' text is offered only where that is safe.
_PLAIN_WORD = re.compile(r"\w[\w./@%+-]*")


def files(_context: click.Context, _parameter: object, typed: str) -> list[CompletionItem]:
    """Leave it to the shell to offer files."""
    return [CompletionItem(typed, type="file")]


def folders(_context: click.Context, _parameter: object, typed: str) -> list[CompletionItem]:
    """Leave it to the shell to offer folders."""
    return [CompletionItem(typed, type="dir")]


def metrics(context: click.Context, _parameter: object, typed: str) -> list[CompletionItem]:
    """Offer the metrics that the project's database already knows."""
    return _matching(_glance(_project(context), Reader.metric_names), typed)


def trials(context: click.Context, parameter: object, typed: str) -> list[CompletionItem]:
    """Offer `best`, `last`, names and ids, or else folders, since a project may come first."""
    project, words = _project(context), []
    with contextlib.suppress(OSError):
        if ids := project.trial_ids():
            names = _glance(project, lambda reader: [t.name or "" for t in reader.trials()])
            words = [*KEYWORDS, *names, *ids]
    return _matching(words, typed) or folders(context, parameter, typed)


def _glance(project: ProjectDir, query: Callable[[Reader], list[str]]) -> list[str]:
    from skelly.index.inspection import glance  # Every command loads this module, and few complete.

    return glance(project.database, query)


def _project(context: click.Context) -> ProjectDir:
    given = context.params
    words = given.get("words")
    # While a flag lacks its value, click leaves the arguments unparsed.
    for word in (given.get("project"), given.get("proj"), *(words or ()), *context.args):
        if isinstance(word, str) and word and is_project(ProjectDir(word)):
            return ProjectDir(word)
    return ProjectDir()


def _matching(words: Iterable[str], typed: str) -> list[CompletionItem]:
    fitting = (word for word in words if word.startswith(typed) and _PLAIN_WORD.fullmatch(word))
    return [CompletionItem(word) for word in dict.fromkeys(fitting)]
