"""`skelly gc`."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import click

from skelly.base.text import counted, first_few, printable, storable
from skelly.cli import completers
from skelly.cli.arguments import format_option, mode_option, takes_project, where_option
from skelly.cli.changing import documenting, dry_run_option, may_delete, size_text, yes_option
from skelly.cli.progress import progress_bar
from skelly.postprocess.project import Project
from skelly.report.wording import path_text
from skelly.upkeep.collecting import Garbage, collect, find_garbage
from skelly.upkeep.sizes import freed_bytes

_MAX_LISTED_TRIALS = 5


@click.command()
@takes_project
@click.option(
    "--metric",
    metavar="NAME",
    shell_complete=completers.metrics,
    help="Keep each trial's best by this, as well as by its monitors. Default: as in `report`.",
)
@mode_option
@where_option
@dry_run_option
@yes_option
@format_option
def gc(
    project: Project,
    metric: str | None,
    mode: str | None,
    where: str | None,
    dry_run: bool,
    yes: bool,
    output_format: str,
) -> None:
    """Free checkpoints that are neither best nor resumable.

    It also deletes what killed writes left behind, and lists everything before asking. Running
    trials and files saved by hand are never touched.
    """
    with progress_bar("Examining checkpoints") as update:
        garbage = find_garbage(project, where, metric, mode, on_progress=update)
    with documenting(output_format) as document:
        sizes = {path: freed_bytes([path]) for path in garbage.paths}
        for path, size in sizes.items():
            print(printable(f"{size_text(size):>10}  {path_text(path)}"))
        freed, spared = _free(garbage, dry_run=dry_run, yes=yes)
        files = [
            {"path": storable(str(p)), "bytes": n} for p, n in sizes.items() if p not in spared
        ]
        document.update(dry_run=dry_run, bytes=freed, files=files)


def _free(garbage: Garbage, *, dry_run: bool, yes: bool) -> tuple[int, list[Path]]:
    """Ask and delete. Return the bytes freed, or to be freed, and what was spared after all."""
    doomed = garbage.paths
    for line in _what_stays(garbage):
        print(printable(line))
    if not doomed:
        print("There is nothing to free.")
        return 0, []
    checkpoints = sum(len(trial.checkpoints) for trial in garbage.trials)
    what = (
        f"{counted(checkpoints, 'checkpoint')} and {counted(len(doomed) - checkpoints, 'leftover')}"
    )
    size = freed_bytes(doomed)
    if not may_delete(f"{what} ({size_text(size)})", dry_run=dry_run, yes=yes):
        return size, []
    with progress_bar("Deleting") as update:
        spared = collect(garbage, on_progress=update)
    size -= freed_bytes(spared)
    deleted = counted(len(doomed) - len(spared), "item") if spared else what
    print(f"Deleted {deleted}, freeing {size_text(size)}.")
    return size, spared


def _what_stays(garbage: Garbage) -> list[str]:
    goals = "".join(f" and by {metric} ({mode})" for metric, mode in garbage.goals)
    lines = [f"Each trial keeps its latest checkpoint, and its best by its monitors{goals}."]
    spared = defaultdict(list)
    for trial in garbage.trials:
        if trial.spared_because:
            spared[trial.spared_because].append(trial.dir.id[-6:])
    for reason, ids in spared.items():
        lines.append(f"All checkpoints stay in {first_few(ids, _MAX_LISTED_TRIALS)}: {reason}.")
    return lines
