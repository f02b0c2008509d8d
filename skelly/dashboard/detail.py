"""What a trial's own page shows beyond the overview."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from skelly.base import files
from skelly.base.text import storable
from skelly.dashboard.data import shown_path
from skelly.folder.machine_use import read_samples
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.stored_trial import StoredTrial
from skelly.report.documents import Document

# A browser runs no script in these when they are the source of an <img>.
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
_MAX_ARTIFACTS = 200

Links = Callable[[Path], tuple[str | None, str | None]]


def detail(trial_dir: TrialDir, links: Links, log_bytes: int) -> Document:
    """Return a trial's details. `links` gives an artifact's image and download addresses."""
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
