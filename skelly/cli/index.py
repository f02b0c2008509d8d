"""`skelly index`."""

from __future__ import annotations

import click

from skelly.base.text import printable
from skelly.cli.arguments import takes_project
from skelly.cli.bulk import one_pass
from skelly.errors import SkellyError
from skelly.folder.names import DATABASE, TRIALS
from skelly.postprocess.project import Project
from skelly.report.wording import counted, path_text


@click.command()
@takes_project
@click.option("--rebuild", is_flag=True, help="Read every trial again from its first line.")
def index(project: Project, rebuild: bool) -> None:
    """Bring skelly.db up to date with the trial directories.

    Other commands do this by themselves. Run it before querying the database with SQL if trials
    were copied in, were killed or ran on a network filesystem, or to replace a damaged database.
    """
    if not (project.path / TRIALS).is_dir():
        raise SkellyError(f"{project.path} has no {TRIALS}/ folder, so nothing to index.")
    with one_pass(project.index):
        project.index.refresh(rebuild=rebuild)
        trials = project.index.read(lambda reader: reader.trials())
    database = printable(path_text(project.path / DATABASE))
    rows = sum(trial.row_count for trial in trials)
    print(f"{database} is up to date: {counted(len(trials), 'trial')}, {counted(rows, 'row')}.")
