"""`skelly rm`."""

from __future__ import annotations

import click

from skelly.base.text import counted, printable, storable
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
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.project import Project
from skelly.report.documents import Document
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
    trials = editing.choose(project, references, where)
    for trial in trials:
        editing.refuse_unless_removable(trial)
    with documenting(output_format) as document:
        size = freed_bytes(trial.path for trial in trials)
        document.update(dry_run=dry_run, bytes=size, trials=list(map(_listed, trials)))
        what = f"{counted(len(trials), 'trial')} ({size_text(size)})"
        if not trials:
            print("No trial matches, so there is nothing to delete.")
        elif may_delete(what, dry_run=dry_run, yes=yes):
            with editing.keeping_database_in_step(project), progress_bar("Deleting") as update:
                for done, trial in enumerate(trials, 1):
                    editing.remove_trial(trial)
                    update(done, len(trials))
            print(f"Deleted {what}.")


def _listed(trial: TrialDir) -> Document:
    """Print a trial's line, and return the same as data."""
    name, status = editing.describe(trial)
    size = freed_bytes([trial.path])
    amount = "link only" if trial.path.is_symlink() else size_text(size)
    print(printable(f"{trial.id}  {status:<11}  {amount:>10}  {name or ''}".rstrip()))
    return {"trial_id": storable(trial.id), "name": name, "status": status, "bytes": size}
