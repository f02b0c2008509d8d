"""TensorBoard's event folders, whether torch, tensorboardX, TensorFlow or Keras wrote them."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path

from skelly.importers.runs import (
    Claim,
    ImportRequest,
    Skipped,
    SourceMedia,
    SourcePoint,
    SourceRow,
    SourceRun,
    file_stamps,
    joined_rows,
)
from skelly.importers.tools.tensorboard.contents import Contents, Restart, restarts_in
from skelly.importers.tools.tensorboard.parts import RunPart, holds_anything, listing, parts_of
from skelly.interop.event_files import EventFile

TOOL = "TensorBoard"
# In a stamp. It has a run read again that a release imported which left media out.
WITH_MEDIA = "media "

_RESULT_PREFIX = "hparam/"


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim a folder's event files, and those of the sub-folders that belong to the same run."""
    parts = parts_of(entries)
    if not parts:
        return None
    used = [path for part in parts for path in (*part.files, *part.embeddings())]
    return Claim(_runs(folder, parts, request), used)


def read_run(folder: Path, request: ImportRequest) -> SourceRun:
    """Return a folder's events as one run. Its `params` are there once its rows have been read."""
    return _run(folder, parts_of(listing(folder)), request.name_for(folder))


def _runs(
    folder: Path, parts: list[RunPart], request: ImportRequest
) -> Iterator[SourceRun | Skipped]:
    is_one_file = request.source in parts[0].files
    origin = request.source if is_one_file else folder
    name = folder.name if is_one_file else request.name_for(folder)
    if not holds_anything(parts):
        # The writer of a sweep leaves an empty file beside its runs' folders.
        if is_one_file or not any(entry.is_dir() for entry in listing(folder)):
            yield Skipped(
                str(origin), "its events hold no scalars, text, media or hyper-parameters"
            )
    elif len(parts) == 2 and parts[1].is_result and not holds_anything(parts[:1]):
        # Perhaps a sweep's first run, which must still be known when there are more.
        yield _run(parts[1].folder, [RunPart(parts[1].files)], name)
    else:
        yield _run(origin, parts, name)


def _run(origin: Path, parts: list[RunPart], name: str) -> SourceRun:
    def rows() -> Iterator[SourceRow | SourceMedia]:
        contents = Contents()
        files = [sorted(map(EventFile, part.files), key=_opened_at) for part in parts]
        streams = _streams(parts, files, contents)
        merged = joined_rows(heapq.merge(*streams, key=operator.itemgetter(0)))
        first_time = None
        for row in merged:
            first_time = first_time or (row.time if isinstance(row, SourceMedia) else row[1])
            yield row
        opened_at = min((_opened_at(of_part[0]) for of_part in files), default=math.inf)
        started_at = min(opened_at, first_time or math.inf)
        run.started_at = started_at if math.isfinite(started_at) else None
        run.params = {**contents.params, **run.params}
        run.status = contents.status or "completed"
        if run.status == "completed" and any(of_part[-1].is_torn for of_part in files):
            run.status = "interrupted"
        contents.left_out["embeddings"] = sum(len(part.embeddings()) for part in parts)
        run.left_out.update(+contents.left_out)
        for file in (file for of_part in files for file in of_part if file.is_torn):
            run.left_out[f"unfinished records at the end of {file.path}"] = 1

    event_files = [path for part in parts for path in part.files]
    oldest = min((path.name for path in event_files), default=None)
    run = SourceRun(origin, WITH_MEDIA + file_stamps(event_files), rows, mark=oldest, name=name)
    return run


def _opened_at(file: EventFile) -> float:
    """Order a folder's files. Their names tell only the second, and not after a rename."""
    event = next(file.events(), None)
    return (event and event.wall_time) or math.inf


def _streams(
    parts: list[RunPart], files: list[list[EventFile]], contents: Contents
) -> Iterator[Iterator[SourcePoint]]:
    """Yield the points of each part, under the names that they get in the trial."""
    restarts: dict[str, list[Restart]] = {}
    logged: dict[str, set[str]] = {}
    writers: dict[str, list[EventFile]] = {}
    for part, of_part in zip(parts, files, strict=True):
        clashes: set[str] = set()
        if part.curve:
            # The restart is recorded in the writer's own folder only.
            opened = list(map(_opened_at, of_part))
            found = [
                Restart(time, step, file=sum(at < time for at in opened), event=0)
                for time, step, _, _ in restarts[part.prefix]
            ]
        elif part.is_result:
            # A final score is at step 0, so under a curve's name it would pass for its start.
            if part.prefix not in logged:
                logged[part.prefix] = {
                    point[2] for point in Contents().points(writers[part.prefix])
                }
            found, clashes = [], logged[part.prefix]
        else:
            writers[part.prefix] = of_part
            found = restarts[part.prefix] = restarts_in(of_part)
        points = contents.points(of_part, found)
        yield _renamed(points, part, clashes) if part.prefix or part.curve or clashes else points


def _renamed(
    points: Iterable[SourcePoint], part: RunPart, clashes: set[str]
) -> Iterator[SourcePoint]:
    for time, step, tag, value in points:
        name = _RESULT_PREFIX + tag if tag in clashes else tag + part.curve
        yield time, step, name if name.startswith(part.prefix) else part.prefix + name, value
