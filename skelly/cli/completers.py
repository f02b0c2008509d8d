"""What Tab offers for an argument. Nothing here indexes, writes or prints an error."""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from skelly import paths
from skelly.errors import SkellyError
from skelly.store import mounts
from skelly.store.queries import Reader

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
    return _matching(_indexed(_project(context), Reader.metric_names), typed)


def trials(context: click.Context, parameter: object, typed: str) -> list[CompletionItem]:
    """Offer `best`, `last`, names and ids, or else folders, since a project may come first."""
    project, words = _project(context), []
    with contextlib.suppress(OSError):
        if ids := paths.trial_ids(project):
            names = _indexed(project, lambda reader: [t.name or "" for t in reader.trials()])
            words = ["best", "last", *names, *ids]
    return _matching(words, typed) or folders(context, parameter, typed)


def _project(context: click.Context) -> Path:
    given = context.params
    words = given.get("words")
    # While a flag lacks its value, click leaves the arguments unparsed.
    for word in (given.get("project"), given.get("proj"), *(words or ()), *context.args):
        if isinstance(word, str) and os.path.isdir(paths.absolute(word) / paths.TRIALS):
            return paths.absolute(word)
    return paths.project_dir(None)


def _indexed(project: Path, query: Callable[[Reader], list[str]]) -> list[str]:
    with contextlib.suppress(sqlite3.Error, SkellyError):
        if not mounts.is_shared(project):
            address = f"{(project / paths.DATABASE).as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, timeout=0.2, uri=True)) as connection:
                return query(Reader(connection))
    return []


def _matching(words: Iterable[str], typed: str) -> list[CompletionItem]:
    fitting = (word for word in words if word.startswith(typed) and _PLAIN_WORD.fullmatch(word))
    return [CompletionItem(word) for word in dict.fromkeys(fitting)]
