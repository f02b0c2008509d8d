"""`skelly sql`."""

from __future__ import annotations

import csv
import sys

import click

from skelly.base.encodings import decoded
from skelly.cli.arguments import takes_project_and
from skelly.errors import UsageError
from skelly.index.user_sql import Result, querying
from skelly.postprocess.project import Project
from skelly.postprocess.tables.spreadsheet import csv_cell
from skelly.report.documents import strict_json
from skelly.report.terminal.screen import Screen
from skelly.report.terminal.table import print_whole


@click.command()
@takes_project_and("QUERY", 'Give a QUERY in quotes, such as "SELECT * FROM trials".')
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    help="A table for people (the default), strict JSON, or CSV.",
)
def sql(project: Project, query: str, output_format: str) -> None:
    """Run a read-only SQL query.

    QUERY is one SQLite statement on the tables trials, params and metrics, or - to read it from
    standard input.
    """
    with querying(project.index, _standard_input() if query == "-" else query) as result:
        {"table": _print_table, "json": _print_json, "csv": _print_csv}[output_format](result)


def _standard_input() -> str:
    query = decoded(sys.stdin.buffer.read() if sys.stdin else b"")
    if query is None or query.is_guess:  # A wrong guess would quietly match other rows.
        raise UsageError("The query is not valid text. Save it as UTF-8.", kind="bad_file")
    return query.text


def _print_json(result: Result) -> None:
    keys: list[str] = []
    for name in result.columns:
        key, repeats = name, 0
        while key in keys or (repeats and key in result.columns):
            repeats += 1
            key = f"{name}:{repeats}"
        keys.append(key)
    print("[", end="")
    for number, rows in enumerate(result.batches()):
        objects = strict_json([dict(zip(keys, row, strict=True)) for row in rows])[1:-1]
        print(", " if number else "", objects, sep="", end="")
    print("]")


def _print_csv(result: Result) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(csv_cell, result.columns))
    for rows in result.batches():
        writer.writerows([csv_cell(value, multiline=True) for value in row] for row in rows)


def _print_table(result: Result) -> None:
    print_whole(Screen(), result.columns, result.batches)
