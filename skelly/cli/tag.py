"""`skelly tag`."""

from __future__ import annotations

import click

from skelly.base.text import printable, storable
from skelly.cli.arguments import format_option
from skelly.cli.changing import takes_trials
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder import labels
from skelly.folder.references import KEYWORDS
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
    added, removed = list(map(storable, add)), list(map(storable, remove))
    if not all(map(str.strip, added)):
        raise UsageError("A tag cannot be empty. Give --add some text.")
    for both in set(added) & set(removed):
        raise UsageError(
            f"The tag {both!r} is both added and removed. Choose one.", kind="conflict"
        )
    if name in KEYWORDS:
        raise UsageError(f"{name!r} already means a trial on the command line. Use another name.")
    try:
        trials = editing.choose(project, references, where)
    except SkellyError as error:
        if len(references) > 1 and not added:  # As in `skelly tag last baseline`.
            raise SkellyError(f"{error} A tag goes after --add.", kind=error.kind) from None
        raise
    if name and len(trials) > 1:
        raise UsageError(
            f"--name renames one trial, not {len(trials):,}. Name just one.", kind="conflict"
        )
    if not trials:
        print("[]" if output_format == "json" else "No trial matches.")
        return
    records = [trial.read() for trial in trials]
    known = {label for record in records for label in record.tags}
    # A tag that holds a secret is stored masked, unless skelly 0.1.0 added it.
    removed = [label if label in known else labels.label(label) for label in removed]
    for unknown in set(removed) - known:
        raise SkellyError(
            f"There is no tag {unknown!r} to remove. {suggest(unknown, known)}", kind="unknown_name"
        )
    if added or removed or name is not None:
        with editing.keeping_database_in_step(project):
            records = [editing.relabel(trial, added, removed, name) for trial in trials]
    listed = {trial.id: record for trial, record in zip(trials, records, strict=True)}
    if output_format == "json":
        print(
            strict_json(
                [{"trial_id": i, "name": r.name, "tags": r.tags} for i, r in listed.items()]
            )
        )
        return
    for trial_id, record in listed.items():
        named = f" ({record.name})" if record.name else ""
        print(printable(f"{trial_id}{named}: {', '.join(record.tags) or 'no tags'}"))
