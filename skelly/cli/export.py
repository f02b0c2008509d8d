"""`skelly export`."""

from __future__ import annotations

import math
import os
import sys
from collections import Counter
from pathlib import Path

import click

from skelly.base import files
from skelly.base.text import counted, printable
from skelly.cli import completers
from skelly.cli.arguments import takes_project_and, where_option
from skelly.cli.progress import progress_bar
from skelly.errors import SkellyError, UsageError
from skelly.postprocess.project import Project
from skelly.postprocess.view import View

_TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")
_EXTENSIONS = {f".{kind}": kind for kind in _TABLE_FORMATS} | {".ndjson": "jsonl"}


@click.command()
@takes_project_and("FILE", "Name the FILE to write, such as results.csv.")
@click.option("--trials", is_flag=True, help="A row per trial, not a row per metric() call.")
@click.option("--long", is_flag=True, help="A row per value, for logs with many sparse metrics.")
@click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    shell_complete=completers.metrics,
    help="Only this metric. May be repeated.",
)
@where_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice([*_TABLE_FORMATS, "tensorboard"], case_sensitive=False),
    help="Default: from FILE's extension.",
)
def export(
    project: Project,
    file: str,
    trials: bool,
    long: bool,
    metrics: tuple[str, ...],
    where: str | None,
    output_format: str | None,
) -> None:
    """Write the metrics or the trials to a file, or for TensorBoard.

    FILE ends in .csv, .tsv, .jsonl or .parquet, or is - for standard output. With `--format
    tensorboard` it is a folder, which gets a run for each trial.
    """
    kind = output_format or _format_of(file)
    if kind == "tensorboard":
        if trials or long or metrics or file == "-":
            raise UsageError(
                "--format tensorboard writes whole trials into a folder, so it takes no --trials, "
                "--long, --metric or -. Choose trials with --where.",
                kind="conflict",
            )
        _export_events(project, file, where)
        return
    if trials and long:
        raise UsageError(
            "--trials writes a row per trial, and --long a row per value. Choose one.",
            kind="conflict",
        )
    from skelly.exporters.formats import write_table
    from skelly.exporters.long_table import long_table
    from skelly.exporters.tables import rows_table, trials_table

    if file == "-" and kind == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is not text. Name a file, or send the output to a program.")
    target = None if file == "-" else _table_target(project, file)
    project.index.max_age_s = math.inf  # One look at the trials serves the whole export.
    if trials:
        table = trials_table(project.index, where, metrics)
    elif long:
        table = long_table(project.index, where, metrics, kind)
    else:
        table = rows_table(project.index, where, metrics, has_gaps=kind != "jsonl")
    if target is None:
        # No bar: it would be drawn over the rows, or over a pager.
        write_table(table, kind, sys.stdout.buffer, lambda *_: None)
        return
    try:
        with (
            progress_bar("Exporting rows") as update,
            files.replacing(target) as draft,
            draft.open("wb") as output,
        ):
            count = write_table(table, kind, output, update)
    except OSError as error:
        raise SkellyError(f"Cannot write {file}: {error.strerror or error}.", kind="io") from None
    rows = "" if trials else f"{counted(count, 'value' if long else 'row')} of "
    print(printable(f"Wrote {rows}{counted(table.trial_count, 'trial')} to {file}."))


def _format_of(file: str) -> str:
    if file == "-":
        raise UsageError("Standard output has no extension. Add --format csv, tsv or jsonl.")
    if (extension := Path(file).suffix.lower()) not in _EXTENSIONS:
        raise UsageError(
            f"The format of {file!r} cannot be told from its name. End it in .csv, .tsv, .jsonl "
            "or .parquet, or give --format; a folder for TensorBoard needs --format tensorboard."
        )
    return _EXTENSIONS[extension]


def _table_target(project: Project, file: str) -> Path:
    target = _outside_records(project, file)
    if file.endswith(("/", os.sep)) or (os.path.exists(target) and not os.path.isfile(target)):
        raise UsageError(f"{file} is a folder or a device. Name a file, or - for standard output.")
    if not os.path.isdir(target.parent):
        raise SkellyError(
            f"Cannot write {file}: there is no folder {target.parent}. Create it.", kind="io"
        )
    return target


def _outside_records(project: Project, file: str) -> Path:
    """Follow links to where the export would land, and refuse a place that skelly keeps."""
    target = Path(os.path.realpath(files.absolute(file)))
    if project.index.project.keeps(target):
        raise UsageError(f"{file} is among a project's own files. Export to another place.")
    return target


def _export_events(project: Project, folder: str, where: str | None) -> None:
    from skelly.exporters.events import write_events

    target = _outside_records(project, folder)
    if os.path.exists(target) and not os.path.isdir(target):
        raise UsageError(f"{folder} is a file. TensorBoard's events go in a folder.")
    trials = View.read(project.index, lambda view: view.where(where).trials)
    left_out: Counter[str] = Counter()
    with progress_bar("Exporting trials") as update:
        write_events(project.index, target, trials, on_progress=update, left_out=left_out)
    print(printable(f"Wrote {counted(len(trials), 'trial')} to {folder}."))
    if counts := [f"{what} ({count:,})" for what, count in left_out.items() if count]:
        print(f"Left out: {', '.join(counts)}.")
