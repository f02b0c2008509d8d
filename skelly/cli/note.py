"""`skelly note`."""

from __future__ import annotations

import click

from skelly.base.text import printable
from skelly.cli import completers
from skelly.cli.arguments import format_option, project_and_trials, project_option
from skelly.cli.progress import showing_progress
from skelly.report.documents import strict_json
from skelly.upkeep import editing


@click.command()
@click.argument("words", nargs=-1, metavar="[PROJ] TRIAL TEXT", shell_complete=completers.trials)
@project_option
@format_option
def note(words: tuple[str, ...], project: str | None, output_format: str) -> None:
    """Add a dated note to a trial, running or not.

    `skelly show` prints a trial's notes. TRIAL is an id or part of one, a name, `best`, `last`, or
    the path of a trial's directory. Put TEXT in quotes, and after `--` if it starts with a dash.
    """
    misuse = click.UsageError(
        'Name one trial, then give the text in quotes, as in: skelly note last "lr too high". '
        "`skelly show TRIAL` prints the notes."
    )
    if len(words) not in (2, 3):
        raise misuse
    opened, references = project_and_trials(words[:-1], project)
    if len(references) != 1:
        raise misuse
    with showing_progress(opened.index):
        [trial] = editing.choose(opened, references, None)
    added = editing.add_note(trial, words[-1])
    if output_format == "json":
        print(strict_json({"trial_id": trial.id} | added.document()))
    else:
        print(printable(f"Added a note to {trial.id}."))
