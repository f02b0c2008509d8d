"""The JSON that the front end draws from, whether it is served or embedded."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

import orjson

from skelly.base import files, metric_names
from skelly.base.text import storable
from skelly.base.values import encode
from skelly.errors import SkellyError
from skelly.folder.machine_use import read_samples
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.findings import Question
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.view import View
from skelly.report.documents import Document, best_document, trial_document

MAX_METRICS = 200

_PAGE_STATISTICS = [STATISTICS[name] for name in ("last", "min", "max")]
# A browser runs no script in these when they are the source of an <img>.
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
CONTENT_TYPES = IMAGE_TYPES | {
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".wav": "audio/wav",
    ".mov": "video/quicktime",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
}
_MAX_ARTIFACTS = 200
_MAX_EXACT = 2**53

Links = Callable[[Path], tuple[str | None, str | None]]


def to_json(document: Document) -> bytes:
    """Return strict JSON. Curves are arrays, in which a value that is not finite becomes null."""
    return orjson.dumps(_spelt(document), option=orjson.OPT_SERIALIZE_NUMPY)


def _spelt(value: object) -> object:
    """Do `encode`, and spell out as well the integers that JavaScript's numbers would round."""
    if type(value) is dict:
        return {key: _spelt(item) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return list(map(_spelt, value))
    if type(value) is int:
        return value if abs(value) <= _MAX_EXACT else {"$int": str(value)}
    return encode(value) if type(value) is float else value


def overview(view: View, metric: str | None = None, mode: str | None = None) -> Document:
    """Return every trial with its parameters and the summary of each numeric metric."""
    trials, params = view.trials, view.params
    if metric is None:
        with contextlib.suppress(SkellyError):  # The page then asks for one.
            metric = view.choose_metric(None)[0]
    stats: dict[str, Document] = {trial.id: {} for trial in trials}
    modes = {}
    for name in sorted(view.metric_names, key=lambda name: name != metric):
        summaries = view.summaries(name).items()
        scored = {key: each for key, each in summaries if key in stats and each.last is not None}
        for trial_id, summary in scored.items():
            stats[trial_id][name] = [pick(summary) for pick in _PAGE_STATISTICS]
        if scored:
            modes[name] = view.direction(name, mode if name == metric else None)
        if len(modes) == MAX_METRICS:
            break
    configs: dict[Hashable, int] = {}
    runs: dict[Hashable, int] = {}
    # A correction changes a curve without adding a row.
    corrected = {key: {"corrected": mark} for key, mark in view.reader.corrected().items()}
    places = view.grouping(Question(metric)).places
    return {
        "project": view.project.path.name,
        "version": view.reader.version(),
        "metric": metric,
        "mode": modes.get(metric or ""),
        "metrics": [
            {"name": name, "mode": direction, "split": metric_names.split_of(name)}
            for name, direction in modes.items()
        ],
        "params": params.differing,
        "seeds": params.seeds,
        "trials": [
            trial_document(trial, view.versions.id(trial))
            | {
                "rows": trial.row_count,
                "config": configs.setdefault(places[trial.id][:2], len(configs)),
                "run": runs.setdefault(places[trial.id], len(runs)),  # Repeats of a seed share it.
                "stats": stats[trial.id],
                **corrected.get(trial.id, {}),
            }
            for trial in trials
        ],
    }


def verdict(view: View, metric: str | None, mode: str | None) -> Document:
    """Return the winner, and whether it is more than noise."""
    _, ranking, judged, _ = view.findings(Question(metric, mode))
    best = ranking.best and best_document(ranking.best)
    if best and best["checkpoint"]:
        best["checkpoint"] = shown_path(Path(best["checkpoint"]), view.project.path)
    return {"metric": ranking.metric, "mode": ranking.mode, "best": best, **judged.document()}


def shown_path(path: Path, project: Path) -> str:
    """Return a path as it is typed from the current folder, or else from beside the project."""
    here = files.absolute(os.curdir)
    return path.relative_to(here if project.is_relative_to(here) else project.parent).as_posix()


def detail(trial_dir: TrialDir, links: Links, log_bytes: int) -> Document:
    """Return a trial's own page. `links` gives an artifact's image and download addresses."""
    project, trial = ProjectDir.of(trial_dir).path, StoredTrial(trial_dir)
    log, is_cut = _log_end(trial_dir.log(), project, log_bytes)
    artifacts = []
    for file in itertools.islice(_artifact_files(trial_dir.artifacts, project), _MAX_ARTIFACTS):
        image, href = links(file)
        name = file.relative_to(trial_dir.artifacts).as_posix()
        artifacts.append({"name": name, "size": file.stat().st_size, "image": image, "href": href})
    return {
        "trial_id": trial.id,
        "error": trial.error,
        "alerts": [alert.document() for alert in trial.alerts],
        "notes": [note.document() for note in trial.notes],
        "log": log,
        "log_is_cut": is_cut,
        "attempts": trial.attempts,
        "provenance": trial.provenance,
        "checkpoints": [
            vars(checkpoint) | {"path": shown_path(checkpoint.path, project)}
            for checkpoint in trial.checkpoints
        ],
        "artifacts": artifacts,
        "machine": read_samples(trial_dir),
    }


def _log_end(path: Path, project: Path, size: int) -> tuple[str, bool]:
    if not (path.is_file() and files.is_inside(path, project)):
        return "", False
    with open(path, "rb") as log:
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        text = log.read(size).decode(errors="replace")
    return (text.partition("\n")[2] or text) if start else text, start > 0


def _artifact_files(artifacts: Path, project: Path) -> Iterator[Path]:
    if not files.is_inside(artifacts, project):
        return
    for folder, folders, names in os.walk(artifacts):
        folders[:] = sorted(name for name in folders if not files.is_draft(name))
        for file in (Path(folder, name) for name in sorted(names) if not files.is_draft(name)):
            has_usable_name = storable(str(file)) == str(file)
            if has_usable_name and file.is_file() and files.is_inside(file, project):
                yield file
