"""Lightning's `version_N` folders: `metrics.csv` or TensorBoard events, and `hparams.yaml`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from skelly.importers.result_files import count_files
from skelly.importers.runs import (
    Claim,
    ImportRequest,
    SourceMedia,
    SourceRow,
    SourceRun,
    file_stamps,
)
from skelly.importers.tables.layout import TableLayout
from skelly.importers.tables.survey import Columns, open_table, survey
from skelly.importers.tools.lightning.hparams import read_hparams
from skelly.importers.tools.tensorboard import event_folders as tensorboard
from skelly.importers.tools.tensorboard.parts import listing, parts_of
from skelly.interop.event_files import is_event_file

TOOL = "Lightning"

_VERSION = re.compile(r"version_[0-9]+")
_METRICS, HPARAMS, _CHECKPOINTS = "metrics.csv", "hparams.yaml", "checkpoints"


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim the versions in a folder together, to keep their order, or a folder that is one."""
    found = {x: _logs(x, listing(x)) for x in entries if _VERSION.fullmatch(x.name) and x.is_dir()}
    found[folder] = _logs(folder, entries)
    versions = {version: logs for version, logs in found.items() if logs}
    if not versions:
        return None
    used = [path for version, logs in versions.items() for path in (*logs, version / _CHECKPOINTS)]
    return Claim(_runs(versions, request), used)


def _logs(folder: Path, entries: list[Path]) -> list[Path]:
    """Return the files among `entries` that a Lightning logger wrote."""
    if not _VERSION.fullmatch(folder.name) and not (folder / HPARAMS).is_file():
        return []
    logs = [entry for entry in entries if entry.name.lower() == _METRICS]
    if any(map(is_event_file, entries)):
        logs += [path for part in parts_of(entries) for path in part.files]
    is_version = logs or _VERSION.fullmatch(folder.name)
    return logs + [entry for entry in entries if entry.name == HPARAMS and is_version]


def _runs(versions: dict[Path, list[Path]], request: ImportRequest) -> Iterator[SourceRun]:
    started_at = 0.0
    for folder, logs in versions.items():
        times = [path.stat().st_mtime for path in logs]
        # A copy shuffles the files' times, but a version never starts before the one before it.
        started_at = max(started_at, min(times))
        yield _run(folder, logs, request, started_at, max(times))


def _run(
    folder: Path, logs: list[Path], request: ImportRequest, started_at: float, ended_at: float
) -> SourceRun:
    def rows() -> Iterator[SourceRow | SourceMedia]:
        run.left_out = {"checkpoint files": count_files(folder / _CHECKPOINTS)}
        if (folder / HPARAMS).is_file():
            run.params = read_hparams(folder / HPARAMS, run.left_out)
        if logs[0].name.lower() == _METRICS:
            yield from _csv_rows(logs[0], request, run.left_out)
        elif is_event_file(logs[0]):
            events = tensorboard.read_run(folder, request)
            yield from _without_placeholder(events)
            # Events hold every whole number as a float, and everything else as text.
            run.params = run.params or events.params
            run.status, run.started_at, run.ended_at = events.status, events.started_at, None
            run.left_out |= events.left_out

    stamp = file_stamps(sorted({*logs, folder / HPARAMS}))
    stamp = tensorboard.WITH_MEDIA * is_event_file(logs[0]) + stamp
    run = SourceRun(
        folder, stamp, rows, name=request.name_for(folder), started_at=started_at, ended_at=ended_at
    )
    run.mark = min(
        (path.name for path in logs if is_event_file(logs[0]) and is_event_file(path)), default=None
    )
    return run


def _csv_rows(path: Path, request: ImportRequest, left_out: dict[str, int]) -> Iterator[SourceRow]:
    table = open_table(path, request)
    columns = survey(table, request.decimal)
    layout = TableLayout(table, columns, _step_column(columns, request))
    layout.warn_of_words()
    yield from layout.rows(table.records(), left_out)
    left_out |= table.left_out


def _step_column(columns: Columns, request: ImportRequest) -> str | None:
    """Lightning's step starts again when a model is tested, and is the step all the same."""
    names = (name for name in (request.step, "step") if name and name in columns)
    return next((name for name in names if columns[name].is_filled), None)


def _without_placeholder(events: SourceRun) -> Iterator[SourceRow | SourceMedia]:
    """Leave out the `hp_metric` of -1 that Lightning logs to make TensorBoard show parameters."""
    for row in events.rows():
        if isinstance(row, SourceMedia):
            yield row
            continue
        step, time, values = row
        if values.get("hp_metric") == -1:
            del values["hp_metric"]
        if values:
            yield step, time, values
