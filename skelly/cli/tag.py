"""`skelly tag`."""

from __future__ import annotations

import click

from skelly.base.text import printable
from skelly.cli.arguments import format_option
from skelly.cli.changing import takes_trials
from skelly.postprocess.project import Project
from skelly.report.documents import strict_json
from skelly.upkeep import editing


@click.command()
@takes_trials
@click.option("--add", metavar="TAG", multiple=True, help="Add a tag. May be repeated.")
@click.option("--remove", metavar="TAG", multiple=True, help="Remove a tag. May be repeated.")
@click.option("--name", metavar="TEXT", help="Rename one trial. An empty name clears it.")
@format_option
def tag(
    project: Project,
    references: list[str],
    where: str | None,
    add: tuple[str, ...],
    remove: tuple[str, ...],
    name: str | None,
    output_format: str,
) -> None:
    """Add or remove tags, or rename a trial, running or not.

    With no change asked for, it prints the tags. TRIAL is an id or part of one, a name, `best`,
    `last`, or the path of a trial's directory.
    """
    listed = editing.relabel(project, references, where, add=add, remove=remove, name=name)
    if output_format == "json":
        print(
            strict_json(
                [{"trial_id": i, "name": r.name, "tags": r.tags} for i, r in listed.items()]
            )
        )
        return
    if not listed:
        print("No trial matches.")
    for trial_id, record in listed.items():
        named = f" ({record.name})" if record.name else ""
        print(printable(f"{trial_id}{named}: {', '.join(record.tags) or 'no tags'}"))
