"""`skelly rm`."""

from __future__ import annotations

from pathlib import Path

import click

from skelly.base.text import printable, storable
from skelly.cli.arguments import format_option
from skelly.cli.changing import (
    documenting,
    dry_run_option,
    may_delete,
    size_text,
    takes_trials,
    yes_option,
)
from skelly.cli.progress import progress_bar
from skelly.postprocess.project import Project
from skelly.report.documents import Document
from skelly.report.wording import counted
from skelly.upkeep import editing
from skelly.upkeep.sizes import freed_bytes


@click.command()
@takes_trials
@dry_run_option
@yes_option
@format_option
def rm(
    project: Project,
    references: list[str],
    where: str | None,
    dry_run: bool,
    yes: bool,
    output_format: str,
) -> None:
    """Delete trials, after listing them and asking.

    TRIAL is an id or part of one, a name, `best`, `last`, or the path of a trial's directory. If
    any of them is running, none is deleted.
    """
    trial_dirs = editing.choose(project, references, where)
    for trial_dir in trial_dirs:
        editing.refuse_unless_removable(trial_dir)
    with documenting(output_format) as document:
        size = freed_bytes(trial_dirs)
        document.update(dry_run=dry_run, bytes=size, trials=list(map(_listed, trial_dirs)))
        what = f"{counted(len(trial_dirs), 'trial')} ({size_text(size)})"
        if not trial_dirs:
            print("No trial matches, so there is nothing to delete.")
        elif may_delete(what, dry_run=dry_run, yes=yes):
            with editing.keeping_database_in_step(project), progress_bar("Deleting") as update:
                for done, trial_dir in enumerate(trial_dirs, 1):
                    editing.remove_trial(trial_dir)
                    update(done, len(trial_dirs))
            print(f"Deleted {what}.")


def _listed(trial_dir: Path) -> Document:
    """Print a trial's line, and return the same as data."""
    name, status = editing.describe(trial_dir)
    size = freed_bytes([trial_dir])
    amount = "link only" if trial_dir.is_symlink() else size_text(size)
    print(printable(f"{trial_dir.name}  {status:<11}  {amount:>10}  {name or ''}".rstrip()))
    return {"trial_id": storable(trial_dir.name), "name": name, "status": status, "bytes": size}
