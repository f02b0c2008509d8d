"""`skelly import`."""

from __future__ import annotations

import codecs
import os
import shlex
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skelly.base import files
from skelly.base.messages import print_error
from skelly.base.text import counted, first_few, printable, storable
from skelly.cli import completers
from skelly.cli.arguments import format_option
from skelly.cli.progress import progress_bar, showing_progress
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import is_project
from skelly.index.index import Index
from skelly.report.documents import strict_json
from skelly.report.wording import path_text

if TYPE_CHECKING:
    from skelly.importers.importing import Account, ImportedTrial

_MAX_NAMED = 3
_CODE_SUFFIXES = (".py", ".sh", ".ipynb")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_KNOWN = (
    "skelly reads TensorBoard event files, MLflow's database and mlruns folders, Lightning's logs, "
    "trainer_state.json, Ray Tune's results, Sacred's and track's folders, W&B's run folders and "
    "CSV exports, and histories in CSV, TSV, JSON or JSON Lines."
)


@click.command("import")
@click.argument(
    "sources", nargs=-1, required=True, metavar="SOURCE...", shell_complete=completers.files
)
@click.option(
    "--project",
    metavar="DIR",
    shell_complete=completers.folders,
    help="Where the trials go. Default: $SKELLY_PROJECT, else ./proj.",
)
@click.option("--step", metavar="COLUMN", help="A table's step column. Default: found by name.")
@click.option("--encoding", metavar="NAME", help="A table's encoding, such as cp1252.")
@click.option("--separator", metavar="CHAR", help="What is between a table's cells, or `tab`.")
@click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark.")
@format_option
def import_runs(
    sources: tuple[str, ...],
    project: str | None,
    step: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    output_format: str,
) -> None:
    """Bring other tools' runs into a project.

    SOURCE is a file, or a folder to search, from W&B (a wandb/ folder or a CSV export),
    TensorBoard, MLflow, Lightning, Hugging Face's Trainer, Ray Tune, Sacred or track, or any
    history in CSV, TSV, JSON or JSON Lines. It is left untouched, and importing it again adds
    only what is new.

    A run that was written in several formats becomes one trial. A config beside a history, such
    as args.yaml, gives its parameters.

    Exits with 1 if anything could not be read; the rest still comes in.
    """
    from skelly.importers import importing
    from skelly.importers.runs import ImportRequest

    if project is None and len(sources) > 1:
        _refuse_project_among(sources)
    folder = ProjectDir(project)
    flags = (step, _checked_encoding(encoding), _checked_separator(separator), decimal)
    requests = [ImportRequest(_source_path(source), *flags) for source in sources]
    with progress_bar("Importing rows") as update:
        account = importing.import_runs(requests, folder, lambda rows: update(rows, None))
    failures = list(dict.fromkeys(skip.why for skip in account.skipped if skip.is_failure))
    if not account.trials and not account.skipped:
        raise SkellyError(f"Found no run in {', '.join(sources)}. {_KNOWN}", kind="bad_file")
    if account.trials:
        index = Index(folder)
        with showing_progress(index):
            index.read(lambda _: None)
    if output_format == "json":
        print(strict_json(_document(account, folder.path)))
    else:
        for line in _lines(account, folder.path, len(failures)):
            print(printable(line))
    sys.stdout.flush()
    for why in failures:
        print_error(why)
    if failures or not account.trials:
        raise click.exceptions.Exit(1)


def _refuse_project_among(sources: tuple[str, ...]) -> None:
    """Other commands take the project as an argument, so people try that here."""
    for word in sources:
        # `track` keeps its runs in trials/ too, but has no such database.
        if is_project(word) and ProjectDir(word).database.is_file():
            others = shlex.join(source for source in sources if source != word)
            raise UsageError(
                f"{word} is a skelly project already. To import into it: skelly import {others} "
                f"--project {shlex.quote(word)}"
            )


def _source_path(source: str) -> Path:
    """Take the addresses by which MLflow knows a local store, too."""
    for scheme in ("sqlite:///", "file://", "file:"):
        if source.startswith(scheme):
            return files.absolute(source.removeprefix(scheme))
    if "://" in source:
        raise UsageError(
            f"{source} is not on this machine. Copy its files here, and import those.",
            kind="unsupported",
        )
    if not source:
        raise UsageError("SOURCE is empty. Name a file or a folder.")
    return files.absolute(source)


def _checked_encoding(name: str | None) -> str | None:
    try:
        if name is not None:
            "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {name!r} is not a text encoding. Try utf-8, utf-16, cp1252 or shift_jis."
        ) from None
    return name


def _checked_separator(given: str | None) -> str | None:
    separator = given and _SEPARATOR_NAMES.get(given.lower(), given)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise UsageError(f"--separator {given!r} must be one character, such as ';', or `tab`.")
    return separator


def _document(account: Account, project: Path) -> dict[str, object]:
    def stored(fields: dict[str, object]) -> dict[str, object]:
        return {key: stored_value(value) for key, value in fields.items()}

    def stored_value(value: object) -> object:
        if isinstance(value, list):
            return list(map(stored_value, value))
        return storable(value) if isinstance(value, str) else value

    return {
        "project": storable(str(project)),
        "trials": [stored(trial._asdict()) for trial in account.trials],
        "skipped": [
            stored({"source": skip.what, "reason": skip.why, "failed": skip.is_failure})
            for skip in account.skipped
        ],
        "left_out": {storable(what): count for what, count in account.left_out.items() if count},
        "unknown_files": [storable(str(path)) for path in account.unrecognised],
    }


def _lines(account: Account, project: Path, failures: int) -> list[str]:
    lines = []
    for tool in dict.fromkeys(trial.tool for trial in account.trials):
        trials = [trial for trial in account.trials if trial.tool == tool]
        changes = Counter(trial.change for trial in trials)
        parts = [
            changes["new"] and counted(changes["new"], "new trial"),
            changes["updated"] and f"{counted(changes['updated'], 'trial')} updated",
            (rows := sum(trial.rows for trial in trials)) and f"{counted(rows, 'row')} added",
            changes["unchanged"] and f"{counted(changes['unchanged'], 'trial')} already here",
        ]
        lines.append(f"{tool}: {', '.join(str(part) for part in parts if part)}.")
    lines += _lines_on_joining([trial for trial in account.trials if trial.change != "unchanged"])
    reasons = defaultdict(list)
    for skip in account.skipped:
        if not skip.is_failure:
            is_path = os.path.isabs(skip.what)
            reasons[skip.why].append(path_text(Path(skip.what)) if is_path else skip.what)
    for why, whats in reasons.items():
        lines.append(
            f"Skipped {first_few(list(dict.fromkeys(whats)), _MAX_NAMED)}: {why.rstrip('.')}."
        )
    if left_out := [f"{what} ({count:,})" for what, count in account.left_out.items() if count]:
        lines.append(f"Left out: {', '.join(left_out)}.")
    if unknown := [path for path in account.unrecognised if path.suffix not in _CODE_SUFFIXES]:
        names = first_few(list(map(path_text, unknown)), _MAX_NAMED)
        lines.append(f"Not recognised as a run: {names}.")
    if failures and account.trials:
        lines.append(f"{counted(failures, 'source')} could not be read.")
    if account.trials:
        lines.append(f"Next: skelly report {shlex.quote(path_text(project))}")
    elif not failures:
        lines.append(f"Nothing was imported. {_KNOWN}")
    return lines


def _lines_on_joining(trials: list[ImportedTrial]) -> list[str]:
    def named(paths: list[str]) -> list[str]:
        return [path_text(Path(path)) for path in paths]

    lines = []
    if joined := [" with ".join(named(trial.copies)) for trial in trials if trial.copies[1:]]:
        lines.append(
            f"Joined the files of {counted(len(joined), 'run')}: {first_few(joined, _MAX_NAMED)}."
        )
    if configs := [path for trial in trials for path in named(trial.config_files)]:
        lines.append(f"Took parameters from {first_few(configs, _MAX_NAMED)}.")
    return lines
