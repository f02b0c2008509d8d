"""`skelly rm`."""

from __future__ import annotations

import click

from skelly.cli.changing import dry_run_option, may_delete, size_text, takes_trials, yes_option
from skelly.postprocess.project import Project
from skelly.report.wording import counted
from skelly.text import printable
from skelly.upkeep import editing
from skelly.upkeep.space import freed_bytes


@click.command()
@takes_trials
@dry_run_option
@yes_option
def rm(
    project: Project, references: list[str], where: str | None, dry_run: bool, yes: bool
) -> None:
    """Delete trials, after listing them and asking.

    TRIAL is an id or part of one, a name, `best`, `last`, or the path of a trial's directory. If
    any of them is running, none is deleted.
    """
    trial_dirs = editing.choose(project, references, where)
    if not trial_dirs:
        print("No trial matches, so there is nothing to delete.")
        return
    for trial_dir in trial_dirs:
        editing.refuse_unless_removable(trial_dir)
    for trial_dir in trial_dirs:
        name, status = editing.describe(trial_dir)
        size = "link only" if trial_dir.is_symlink() else size_text(freed_bytes([trial_dir]))
        print(printable(f"{trial_dir.name}  {status:<11}  {size:>10}  {name or ''}".rstrip()))
    what = f"{counted(len(trial_dirs), 'trial')} ({size_text(freed_bytes(trial_dirs))})"
    if may_delete(what, dry_run=dry_run, yes=yes):
        with editing.keeping_database_in_step(project):
            for trial_dir in trial_dirs:
                editing.remove_trial(trial_dir)
        print(f"Deleted {what}.")
