"""`skelly index`."""

from __future__ import annotations

import click

from skelly.base.text import counted, printable
from skelly.cli.arguments import takes_project
from skelly.cli.bulk import one_pass
from skelly.errors import SkellyError
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.wording import path_text


@click.command()
@takes_project
@click.option("--rebuild", is_flag=True, help="Read every trial again from its first line.")
def index(project: Project, rebuild: bool) -> None:
    """Bring skelly.db up to date with the trial directories.

    Other commands do this by themselves. Run it before querying the database with SQL if trials
    were copied in, were killed or ran on a network filesystem, or to replace a damaged database.
    """
    folder = project.index.project
    if not folder.trials.is_dir():
        raise SkellyError(
            f"{folder} has no trials/ folder, so nothing to index.", kind="no_project"
        )
    with one_pass(project.index):
        project.index.refresh(rebuild=rebuild)
        trials = View.read(project.index, lambda view: view.trials)
    database = printable(path_text(folder.database))
    rows = sum(trial.row_count for trial in trials)
    print(f"{database} is up to date: {counted(len(trials), 'trial')}, {counted(rows, 'row')}.")
