"""A folder of projects, listed without opening any project's index."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from skelly.base import files
from skelly.base.text import storable
from skelly.dashboard.confinement import is_own, own_trials
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import is_project
from skelly.folder.trial_dir import TrialDir
from skelly.report.documents import Document


class Shelf:
    """The projects that lie directly in a folder, and are not links out of it."""

    def __init__(self, path: files.StrPath) -> None:
        self.path = files.absolute(path)

    @classmethod
    def at(cls, path: files.StrPath | None) -> Shelf | None:
        """Return the folder's shelf, if it holds projects and is not one itself."""
        folder = ProjectDir(path)
        if is_project(folder) or os.path.exists(folder.database):
            return None
        with contextlib.suppress(OSError):  # Opening it as a project will say what is wrong.
            if (shelf := cls(folder)).names():
                return shelf
        return None

    def names(self) -> list[str]:
        """List the projects' folders."""
        return sorted(filter(self.holds, os.listdir(self.path)))

    def holds(self, name: str) -> bool:
        """Say whether a name is that of one of the projects."""
        is_name = name == os.path.basename(name) and name[:1] not in ("", ".")
        path = self.path / name
        return is_name and is_project(path) and files.is_inside(path, self.path)

    def listing(self) -> Document:
        """Return each project's counts, or why it cannot be read."""
        return {"projects": [_describe(self.path / name) for name in self.names()]}


def _describe(path: Path) -> Document:
    name, project = storable(path.name), ProjectDir(path)
    if name != path.name:
        return {"name": name, "problem": "Its name is not valid text. Rename the folder."}
    try:
        ids = own_trials(project, cleared=set(project.trial_ids()))
    except OSError as error:
        return {"name": name, "problem": f"Its trials cannot be listed: {error.strerror}."}
    signs = [sign for trial_id in ids if (sign := _signs(project.trial(trial_id), project))]
    return {
        "name": name,
        "trials": len(signs),
        "running": sum(is_running for is_running, _ in signs),
        "active_at": max((changed_at for _, changed_at in signs), default=None),
    }


def _signs(trial: TrialDir, project: ProjectDir) -> tuple[bool, float] | None:
    """Return whether a trial runs and when it last changed. Only one with a heartbeat is read."""
    try:
        changed_at = os.lstat(trial.record_file).st_mtime
        if not (trial.has_heartbeat() and is_own(trial, project)):
            return False, changed_at
        return trial.status() == "running", max(changed_at, trial.last_beat())
    except (OSError, SkellyError):  # Its project leaves it out too.
        return None
