"""Sending a trial's files so that none, whatever it holds, runs as part of the dashboard."""

from __future__ import annotations

import os
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse

from skelly.base import files
from skelly.dashboard.data import CONTENT_TYPES
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir

_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'"}
_FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}


def artifact(trial: TrialDir, name: str) -> FileResponse:
    """Send a file from a trial's artifacts, which a script may yet replace."""
    file = files.absolute(trial.artifacts / name)
    is_listed = file.is_relative_to(trial.artifacts) and os.path.isfile(file)
    if not (is_listed and files.is_inside(file, ProjectDir.of(trial))):
        raise HTTPException(404, "The trial has no such artifact.")
    return _download(file, _SANDBOX)


def media_file(trial: TrialDir, name: str) -> FileResponse:
    """Send a file that a row names. It is called after its content, so it never changes."""
    try:
        file = media.path_of(trial, name)
    except SkellyError as error:
        raise HTTPException(404, str(error)) from None
    return _download(file, _SANDBOX | _FOR_EVER)


def _download(file: Path, headers: dict[str, str]) -> FileResponse:
    file.open("rb").close()  # Once the response has begun, it is too late to refuse.
    kind = CONTENT_TYPES.get(file.suffix.lower(), "application/octet-stream")
    return FileResponse(file, media_type=kind, filename=file.name, headers=headers)
