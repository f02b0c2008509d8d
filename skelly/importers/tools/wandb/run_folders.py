"""The folders that W&B keeps for its runs. A run that was resumed has one for each session."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn
from skelly.errors import BadFile
from skelly.importers.runs import Claim, ImportRequest, Skipped, SourceRun
from skelly.importers.tools.wandb import history, remains
from skelly.importers.tools.wandb.namesakes import separate_runs
from skelly.importers.tools.wandb.session import RunFolder, Session
from skelly.interop.wandb import naming

TOOL = naming.TOOL

_FOLDER = re.compile(r"(?:offline-|dry)?run-[0-9]{8}_[0-9]{6}-(.+)", re.S)
_BESIDE_RUNS = re.compile(r"latest-run|debug.*\.log|settings|sweep-\w+")


def claim(folder: Path, entries: list[Path], request: ImportRequest) -> Claim | None:
    """Claim the runs' folders in a `wandb/`, one such folder, or `.wandb` files anywhere."""
    if inner := [x for x in entries if _id_in(x) and x.is_dir() and not x.is_symlink()]:
        links = [x for x in entries if x.is_symlink() and x.resolve().parent == folder.resolve()]
        beside = [x for x in entries if _BESIDE_RUNS.fullmatch(x.name)]
        used = [*inner, *filter(lambda link: _id_in(link.resolve()), links), *beside]
        used.append(RunFolder(inner[0]).staging)
        return Claim(_runs(inner, []), used)
    if request.source in entries:
        if not _is_record_file(request.source):
            return None
        file = request.source.resolve()
        return Claim(_runs(_of_same_run(file.parent), [file]), entries)
    if _id_in(real := folder.resolve()):
        return Claim(_runs(_of_same_run(real), []), [folder])
    if not (found := list(filter(_is_record_file, entries))):
        return None
    own = [folder / name for name in ("files", "logs", "tmp")]
    return Claim(_runs([], found), [*found, *own] if own[0] in entries else found)


def _id_in(folder: Path) -> str | None:
    match = _FOLDER.fullmatch(folder.name)
    return match[1] if match else None


def _is_record_file(path: Path) -> bool:
    return path.suffix == ".wandb" and path.name[0] != "." and path.is_file()


def _of_same_run(folder: Path) -> list[Path]:
    """One session alone would pass for the whole run."""
    if not (run_id := _id_in(folder)):
        return []
    return [x for x in folder.parent.iterdir() if _id_in(x) == run_id and x.is_dir()]


def _runs(folders: list[Path], paths: list[Path]) -> Iterator[SourceRun | Skipped]:
    by_id: dict[str, list[Path]] = {path.stem.removeprefix("run-"): [] for path in paths}
    for folder in sorted(folders):
        by_id.setdefault(_id_in(folder) or "", []).append(folder)
    for run_id, own_folders in by_id.items():
        own_paths = [path for path in paths if path.stem.removeprefix("run-") == run_id]
        try:
            yield from _runs_with_id(run_id, own_folders, own_paths)
        except (OSError, BadFile) as error:
            yield Skipped.failure((own_folders or own_paths)[0], error)


def _runs_with_id(
    run_id: str, folders: list[Path], paths: list[Path]
) -> Iterator[SourceRun | Skipped]:
    paths = [*paths, *(x for each in folders for x in each.iterdir() if _is_record_file(x))]
    for path in paths:
        if not files.is_inside(path, path.parent):
            raise BadFile(
                f"{path} is a link that leads outside its run's folder, so it is not read. Put a "
                "copy of the file in its place."
            )
    sessions = [session for session in map(Session, dict.fromkeys(paths)) if session.run]
    if not sessions:
        yield remains.run_of(run_id, folders or [paths[0].parent], has_records=bool(paths))
        return
    # An id is unique only within its project. A resume need not name the project again.
    runs: dict[tuple[str, str], list[Session]] = {}
    project = next((each.run.project for each in sessions if each.run.project), "")
    for session in sorted(sessions, key=lambda each: each.started_at):
        project = session.run.project or project
        runs.setdefault((session.run.id or run_id, project), []).append(session)
    lost = set(folders) - {session.folder.path for session in sessions}
    for (own_id, project), own in runs.items():
        yield from (_run(own_id, project, each, len(lost)) for each in separate_runs(own))


def _run(own_id: str, project: str, found: Iterable[Session], lost: int) -> SourceRun:
    # Of a session's copies, the longest counts.
    by_start = {each.started_at: each for each in sorted(found, key=lambda each: each.file.size)}
    sessions = [by_start[start] for start in sorted(by_start)]
    places = [[each.started_at, each.file.size, str(each.path.resolve())] for each in sessions]
    run = SourceRun(
        sessions[0].folder.path,
        " ".join(session.stamp for session in sessions),
        lambda: history.rows(sessions, run),
        own_id=own_id,
        mark=json.dumps({"project": project, "sessions": places}),
        name=sessions[0].run.name or sessions[0].run.id,
        started_at=sessions[0].started_at,
        console=lambda: (lines for each in sessions for lines in each.console()),
        machine_use=lambda: (sample for each in sessions for sample in each.machine_use()),
        left_out={"sessions of resumed runs that have no records": lost} if lost else {},
    )
    run.rejoin = functools.partial(_rejoined, run, project, sessions, lost)
    return run


def _rejoined(
    run: SourceRun, project: str, sessions: list[Session], lost: int, mark: str | None
) -> SourceRun | Skipped:
    """Add the sessions that the trial with this id has from other folders, as Hydra makes."""
    if mark is None:  # The trial holds only a summary.
        return run
    earlier, own_id = json.loads(mark), run.own_id or ""
    if project and earlier["project"] not in ("", project):
        return _run(f"{project}/{own_id}", project, sessions, lost)
    sizes = {each.started_at: each.file.size for each in sessions}
    absent = [
        (start, Path(at)) for start, size, at in earlier["sessions"] if sizes.get(start, 0) < size
    ]
    found = [session for start, path in absent if (session := _session_at(path, start))]
    if len(found) == len(absent):
        whole = sorted([*sessions, *found], key=lambda each: each.started_at)
        whole = next(each for each in separate_runs(whole) if sessions[0] in each)
        if not any(x.started_at == start for x in whole for start, _, _ in earlier["sessions"]):
            warn(
                f"Several W&B runs have the id {own_id}. They begin anew with other parameters, so "
                "each is a trial of its own."
            )
            return _run(f"{own_id}@{whole[0].started_at:.0f}", project, whole, lost)
        found = [session for session in found if session in whole]
        return _run(own_id, project or earlier["project"], whole, lost) if found else run
    had = {start: size for start, size, _ in earlier["sessions"]}
    if all(had.get(start, 0) >= size for start, size in sizes.items()):
        return Skipped(run.name or own_id, "its trial already holds all of it, and more")
    # Reading only these sessions into that trial would take the others' rows from it.
    fresh = [each for each in sessions if had.get(each.started_at, 0) < each.file.size]
    warn(
        f"The W&B run {own_id} has gone on, but files of it that were imported earlier are gone. "
        f"Its trial stays as it is, and {fresh[0].folder.path} is a trial of its own."
    )
    return _run(f"{own_id}@{fresh[0].started_at:.0f}", project, fresh, lost)


def _session_at(path: Path, started_at: float) -> Session | None:
    with contextlib.suppress(OSError, BadFile):
        if _is_record_file(path) and (session := Session(path)).started_at == started_at:
            return session
    return None
