"""A trial's own page. It watches `trial_stamps`, and asks again only for the parts that changed."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from skelly.base import files
from skelly.base.text import counted, natural_key, storable
from skelly.dashboard.answers.paging import page_of
from skelly.dashboard.answers.room import Room, best_first, data_address, ranked
from skelly.dashboard.data import shown_path
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.machine_use import read_samples
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import TrialEntry
from skelly.index.series import Extreme
from skelly.postprocess.findings import Question
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.view import View
from skelly.report.documents import Document

_METRICS_PER_PAGE = 25
_MAX_LOG_BYTES = 10_000_000
_FILE_LOG_BYTES = 20_000
_FILE_ARTIFACTS = 2_000
_PATIENCE = 5


def _asked(view: View, query: Query) -> TrialEntry:
    wanted = query.need("trial", str)
    for trial in view.trials:
        if trial.id == wanted:
            return trial
    raise SkellyError(f"This project has no trial {wanted!r:.80}.", kind="no_trial")


def _record(view: View, entry: TrialEntry) -> Document:
    """The status and the traceback come from one read, so they are of one attempt."""
    trial = StoredTrial(view.project.trial(entry.id))
    code = view.versions.id(entry)
    return {
        "status": trial.status,
        "error": trial.error,
        "dir": str(trial.dir),
        "alerts": [alert.document() | {"text": alert.details} for alert in trial.alerts],
        "notes": [note.document() for note in trial.notes],
        "attempts": trial.attempts,
        "provenance": trial.provenance,
        "code": code,
        "code_title": code and view.versions.title(code),
        "was_resumed_on_other_code": view.versions.was_resumed_on_other_code(entry),
        "checkpoints": [vars(each) | {"path": str(each.path)} for each in trial.checkpoints],
    }


def _best(view: View, trial_id: str, metric: str, mode: str | None) -> Document | None:
    """Return a trial's best value and, if that has no checkpoint, the best that has one."""
    summary, direction = view.summaries(metric).get(trial_id), view.direction(metric, mode)
    if not (top := summary and direction and summary.best(direction)):
        return None

    def score(point: Extreme, path: Path | None) -> Document:
        return {
            "value": point.value,
            "iteration": point.iteration,
            "checkpoint": path and str(path),
        }

    source = view.attribution(trial_id, metric)
    checkpoint = source.checkpoint_of(top)
    saved = None if checkpoint else source.best_saved(1 if direction == "min" else -1)
    return score(top, checkpoint) | {
        "metric": metric,
        "mode": direction,
        "saved": saved and score(*saved),
    }


def _statistics(view: View, trial: TrialEntry) -> list[list[object]]:
    """Return the name, last, min, max and mean of each metric that has a number."""
    found = view.statistics(trial.id)
    names = sorted((name for name in found if found[name]["last"] is not None), key=natural_key)
    return [[name, *found[name].values()] for name in names]


def _own_files(trial: TrialDir, kind: Kind) -> list[Path]:
    """List a trial's files of a kind, less any that is a link to outside its project."""
    found = (path for path in trial.path.iterdir() if kind_of(path.name) is kind)
    return sorted(p for p in found if p.is_file() and files.is_inside(p, trial.path.parents[1]))


def _log(trial: TrialDir, name: str | None, size: int) -> Document:
    """Return the whole lines in the last `size` bytes of a log. Some writers have their own."""
    logs = sorted(_own_files(trial, Kind.LOG), key=lambda path: path != trial.log())
    path = next((log for log in logs if log.name == name), logs[0] if logs else None)
    if path is None:
        return {"names": [], "path": None, "text": "", "size": 0, "is_cut": False}
    with open(path, "rb") as log:
        total = log.seek(0, os.SEEK_END)
        start = log.seek(max(0, total - size))
        text = log.read(total - start).decode(errors="replace")
    return {
        "names": [log.name for log in logs],
        "path": str(path),
        "text": (text.partition("\n")[2] or text) if start else text,
        "size": total,
        "is_cut": start > 0,
    }


def _artifact_folders(trial: TrialDir) -> Iterator[tuple[str, list[str]]]:
    if files.is_inside(trial.artifacts, trial.path.parents[1]):
        for folder, folders, names in os.walk(trial.artifacts):
            folders[:] = [name for name in folders if not files.is_draft(name)]
            yield folder, names


def _artifacts(trial: TrialDir) -> list[Document]:
    """List every file, in natural order. `written` tells a new picture from the one it replaced."""
    found: list[Document] = []
    for folder, names in _artifact_folders(trial):
        prefix = Path(folder).relative_to(trial.artifacts).as_posix()
        for name in names:
            path = os.path.join(folder, name)
            if files.is_draft(name) or storable(path) != path or not os.path.isfile(path):
                continue
            if os.path.islink(path) and not files.is_inside(path, trial.path.parents[1]):
                continue
            with contextlib.suppress(FileNotFoundError):
                stat = os.stat(path)
                listed = name if prefix == "." else f"{prefix}/{name}"
                found.append({"name": listed, "size": stat.st_size, "written": stat.st_mtime})
    return sorted(found, key=lambda file: natural_key(file["name"]))


def _stamp(paths: Iterable[files.StrPath]) -> str:
    checksum = 0
    for path in paths:
        with contextlib.suppress(OSError):
            stat = os.stat(path)
            checksum = zlib.crc32(f"{stat.st_mtime_ns} {stat.st_size}".encode(), checksum)
    return f"{checksum:08x}"


def trial_stamps(view: View, query: Query) -> Document:
    trial = view.project.trial(_asked(view, query).id)
    artifacts = (
        path
        for folder, names in _artifact_folders(trial)
        for path in (folder, *(os.path.join(folder, name) for name in names))
    )
    return {
        "record": _stamp([trial.record_file, trial.records, trial.checkpoints]),
        "log": _stamp(_own_files(trial, Kind.LOG)),
        "machine": _stamp(_own_files(trial, Kind.MACHINE_USE)),
        "artifacts": _stamp(artifacts),
    }


def trial_record(view: View, query: Query) -> Document:
    trial, metric = _asked(view, query), query.get("metric", str)
    best = metric and _best(view, trial.id, metric, query.get("mode", str))
    return _record(view, trial) | {"best": best}


def trial_metrics(view: View, query: Query) -> Document:
    search = (query.get("search", str) or "").lower()
    every = _statistics(view, _asked(view, query))
    rows = [row for row in every if search in str(row[0]).lower()]
    shown = page_of(rows, query, _METRICS_PER_PAGE)
    return {"rows": shown, "matching": len(rows), "total": len(every)}


def trial_log(view: View, query: Query) -> Document:
    size = max(1, min(query.need("bytes", int), _MAX_LOG_BYTES))
    return _log(view.project.trial(_asked(view, query).id), query.get("name", str), size)


def trial_artifacts(view: View, query: Query) -> Document:
    found = _artifacts(view.project.trial(_asked(view, query).id))
    return {"files": found, "total": len(found)}


def trial_machine(view: View, query: Query) -> Document:
    return {"samples": read_samples(view.project.trial(_asked(view, query).id))}


ANSWERS: dict[str, Callable[[View, Query], Document]] = {
    "trial": trial_record,
    "trial_stamps": trial_stamps,
    "trial_metrics": trial_metrics,
    "trial_log": trial_log,
    "trial_artifacts": trial_artifacts,
    "trial_machine": trial_machine,
}


def snapshot(view: View, question: Question, room: int) -> Document:
    """Return each trial's parts, the best trials' first. A part that is absent was left out."""
    ranking = ranked(view, question)
    trials = best_first(view, question)
    pages: dict[str, Document] = {trial.id: {} for trial in trials}

    def record(trial: TrialEntry) -> Document:
        best = ranking and _best(view, trial.id, ranking.metric, ranking.mode)
        return _portable(view, _record(view, trial) | {"best": best})

    def artifacts(trial: TrialEntry) -> Document:
        every = _artifacts(view.project.trial(trial.id))
        return {"files": every[-_FILE_ARTIFACTS:], "total": len(every)}

    def log(trial: TrialEntry) -> Document:
        return _portable(view, _log(view.project.trial(trial.id), None, _FILE_LOG_BYTES))

    def machine(trial: TrialEntry) -> Document:
        return {"samples": read_samples(view.project.trial(trial.id))}

    parts: list[tuple[str, Callable[[TrialEntry], object], float]] = [
        ("record", lambda trial: record(trial) | {"provenance": None}, 0.25),
        ("artifacts", artifacts, 0.1),
        ("log", log, 0.15),
        ("provenance", lambda trial: StoredTrial(view.project.trial(trial.id)).provenance, 0.1),
        ("metrics", lambda trial: _statistics(view, trial), 0.1),
        ("machine", machine, 0.05),
    ]
    spare = 0
    for name, read, share in parts:
        own = Room(int(room * share) + spare, patience=_PATIENCE)
        for trial in trials:
            if own.is_full:
                break
            with contextlib.suppress(OSError, SkellyError):  # Deleted since the index was read.
                if own.admits([trial.id, part := read(trial)]):
                    pages[trial.id][name] = part
        spare = own.left
    images = Room(room // 4 + spare)
    for trial in trials:
        listed = pages[trial.id].get("artifacts", {"files": []})["files"]
        for file in reversed(listed):  # The end of a numbered series is its most wanted.
            with contextlib.suppress(OSError):
                path = view.project.trial(trial.id).artifacts / file["name"]
                if (
                    not images.is_full
                    and (url := data_address(path, "image/"))
                    and images.admits(url)
                ):
                    file["address"] = url
    kept = {key: page for key, page in pages.items() if page}
    return {"pages": kept, "left_out": _left_out(list(pages.values()))}


def _left_out(pages: list[Document]) -> list[str]:
    listed = [file for page in pages for file in page.get("artifacts", {}).get("files", [])]
    lacking = {
        "the tracebacks and notes of {}": sum("record" not in page for page in pages),
        "the logs of {}": sum("log" not in page for page in pages),
        "the lists of artifacts of {}": sum("artifacts" not in page for page in pages),
    }
    phrases = [phrase.format(counted(n, "trial")) for phrase, n in lacking.items() if n]
    if unread := sum("address" not in file for file in listed):
        phrases.append(f"the contents of {counted(unread, 'artifact')}")
    return phrases


def _portable(view: View, part: Document) -> Document:
    """Shorten a part's paths, since a report file is read on other machines."""
    best = part.get("best") or {}
    for holder in [part, best, best.get("saved") or {}, *part.get("checkpoints", [])]:
        for key in holder.keys() & {"dir", "path", "checkpoint"}:
            holder[key] = holder[key] and shown_path(Path(holder[key]), view.project.path)
    return part
