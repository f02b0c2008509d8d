"""Keeping what a page shows inside the project, whatever its symbolic links point to."""

from __future__ import annotations

import os

from skelly.base import files
from skelly.base.messages import warn
from skelly.folder.kinds import kind_of
from skelly.folder.project_dir import ProjectDir
from skelly.postprocess.view import View


def confined(view: View) -> View:
    """Narrow to the trials that may be shown, so that the others have no say in anything."""
    return view.only(own_trials(view.project)).alone()


def own_trials(project: ProjectDir) -> set[str]:
    """Return the trials whose record, rows and machine use are not links to somewhere else."""
    folder = project.trials
    if not folder.is_dir():
        return set()
    own = set()
    is_folder_inside = files.is_inside(folder, project.path)
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or not entry.is_dir():
                continue
            if is_folder_inside and all(
                files.is_inside(link, project.path) for link in _links(entry)
            ):
                own.add(entry.name)
            else:
                warn(
                    f"Trials that link to files outside {project} are not shown, such as "
                    f"{entry.name}. Copy them in, or open the project that holds them.",
                    key=f"links {project}",
                )
    return own


def _links(trial: os.DirEntry[str]) -> list[str]:
    try:
        with os.scandir(trial.path) as entries:
            read = [entry for entry in entries if kind_of(entry.name).is_shown]
    except OSError:  # Deleted meanwhile.
        return []
    return [entry.path for entry in (trial, *read) if entry.is_symlink()]
