"""What is left of a W&B run whose folders have no records: its config, summary and console."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelly.importers.result_files import json_lines, json_object
from skelly.importers.runs import Skipped, SourceMedia, SourceRow, SourceRun, file_stamps
from skelly.importers.tables.cells import is_whole
from skelly.importers.tools.lightning.hparams import read_hparams
from skelly.importers.tools.wandb.code import with_code
from skelly.importers.tools.wandb.history import provenance_in, stored_rows
from skelly.importers.tools.wandb.media import RunMedia
from skelly.importers.tools.wandb.session import HISTORY, SUMMARY, RunFolder
from skelly.interop.wandb import naming

_CONFIG = "config.yaml"


def run_of(run_id: str, paths: list[Path], *, has_records: bool) -> SourceRun | Skipped:
    """Return a run as its last folder with a config or a summary has it.

    Args:
        run_id: W&B's.
        paths: Its folders, oldest first.
        has_records: Whether a `.wandb` file is there, which a kill has left empty.
    """
    folders = [x for x in map(RunFolder, paths) if x.file(_CONFIG) or x.file(SUMMARY)]
    if not folders:
        empty = (
            "its .wandb file is empty. W&B saves nothing until it has 32 KB or the run ends, so "
            "this run has only begun, or was killed early and is lost"
        )
        return Skipped(str(paths[-1]), empty if has_records else "it has no .wandb file or summary")
    folder = folders[-1]
    histories = [path for each in folders if (path := each.file(HISTORY))]
    read = [*histories, *filter(None, map(folder.file, (_CONFIG, SUMMARY)))]

    def rows() -> Iterator[SourceRow | SourceMedia]:
        left_out = Counter[str](
            {"histories and endings of runs that have no .wandb file": not histories}
        )
        media = RunMedia(left_out)
        for each in folders:
            media.enter(each)
        logged = (row for path in histories for row in json_lines(path, left_out))
        summary = [json_object(path)] if (path := folder.file(SUMMARY)) else []
        for row in logged if histories else summary:
            step, time = row.get("_step"), row.get("_timestamp")
            step = int(step) if step is not None and is_whole(step) else 0
            place = step, time if type(time) in (int, float) else None
            yield from stored_rows(*place, dict(naming.flat_items(row)), media)
        if config := folder.file(_CONFIG):
            run.params = _params(read_hparams(config, left_out)) | run.params
        run.left_out |= +left_out

    about = folder.metadata()
    run = SourceRun(
        folder.path,
        file_stamps(read),
        rows,
        own_id=run_id,
        name=run_id,
        status="running" if has_records else "failed" if about.get("exitcode") else "completed",
        provenance=with_code(provenance_in(about), folder),
        console=folder.console,
    )
    run.rejoin = functools.partial(unless_whole, run)
    return run


def unless_whole(run: SourceRun, mark: str | None) -> SourceRun | Skipped:
    """Keep a run's summary from replacing the history that an earlier import brought."""
    why = "its trial already holds its whole history"
    return Skipped(run.name or str(run.own_id), why) if mark else run


def _params(config: dict[str, Any]) -> dict[str, Any]:
    """W&B keeps each setting under `value`."""
    settings = {k: x["value"] for k, x in config.items() if isinstance(x, dict) and "value" in x}
    return {name: value for name, value in settings.items() if name != "_wandb"}
