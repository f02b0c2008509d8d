"""`skelly gc`."""

from __future__ import annotations

from collections import defaultdict

import click

from skelly.cli.arguments import takes_project, where_option
from skelly.cli.changing import dry_run_option, may_delete, size_text, yes_option
from skelly.postprocess.project import Project
from skelly.report.wording import counted, path_text
from skelly.text import printable
from skelly.upkeep.collecting import Garbage, collect, find_garbage
from skelly.upkeep.space import freed_bytes

_MAX_LISTED_TRIALS = 5


@click.command()
@takes_project
@click.option(
    "--metric",
    metavar="NAME",
    help="Keep each trial's best by this, as well as by its monitors. Default: as in `report`.",
)
@click.option(
    "--mode",
    type=click.Choice(["min", "max"], case_sensitive=False),
    help="Which end is best. Default: from the monitor, else from the metric's name.",
)
@where_option
@dry_run_option
@yes_option
def gc(
    project: Project,
    metric: str | None,
    mode: str | None,
    where: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Free checkpoints that are neither best nor resumable.

    It also deletes what killed writes left behind, and lists everything before asking. Running
    trials and files saved by hand are never touched.
    """
    garbage = find_garbage(project, where, metric, mode)
    doomed = garbage.paths
    for path in doomed:
        print(printable(f"{size_text(freed_bytes([path])):>10}  {path_text(path)}"))
    for line in _what_stays(garbage):
        print(printable(line))
    if not doomed:
        print("There is nothing to free.")
        return
    checkpoints = sum(len(trial.checkpoints) for trial in garbage.trials)
    what = (
        f"{counted(checkpoints, 'checkpoint')} and {counted(len(doomed) - checkpoints, 'leftover')}"
    )
    size = freed_bytes(doomed)
    if may_delete(f"{what} ({size_text(size)})", dry_run=dry_run, yes=yes):
        spared = collect(garbage)
        deleted = counted(len(doomed) - len(spared), "item") if spared else what
        print(f"Deleted {deleted}, freeing {size_text(size - freed_bytes(spared))}.")


def _what_stays(garbage: Garbage) -> list[str]:
    goals = "".join(f" and by {metric} ({mode})" for metric, mode in garbage.goals)
    lines = [f"Each trial keeps its latest checkpoint, and its best by its monitors{goals}."]
    spared = defaultdict(list)
    for trial in garbage.trials:
        if trial.spared_because:
            spared[trial.spared_because].append(trial.dir.name[-6:])
    for reason, ids in spared.items():
        more = len(ids) - _MAX_LISTED_TRIALS
        listed = ", ".join(ids[:_MAX_LISTED_TRIALS]) + (f" and {more:,} more" if more > 0 else "")
        lines.append(f"All checkpoints stay in {listed}: {reason}.")
    return lines
