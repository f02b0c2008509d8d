"""Keeping what a page shows inside the project, whatever its symbolic links point to."""

from __future__ import annotations

import os
from collections.abc import Container

from skelly.base import files
from skelly.base.messages import warn
from skelly.folder.kinds import kind_of
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.index.index import stamps_in
from skelly.postprocess.view import View


def confined(view: View, cleared: dict[str, str] | None = None) -> View:
    """Narrow to the trials that may be shown, so that the others have no say in anything.

    Args:
        cleared: Kept between calls, it spares another look into a trial that has not changed. A
            link in place of a record or a journal changes the trial's stamp.
    """
    if cleared is None:
        return view.only(own_trials(view.project)).alone()
    stamps = {trial_id: stamp for trial_id, (stamp, _) in stamps_in(view.reader).items() if stamp}
    own = own_trials(view.project, {key for key in stamps if cleared.get(key) == stamps[key]})
    cleared.update({key: stamps[key] for key in own & stamps.keys()})
    return view.only(own).alone()


def own_trials(project: ProjectDir, cleared: Container[str] = ()) -> set[str]:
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
            links = [entry.path] if entry.is_symlink() else []
            links += [] if entry.name in cleared else _links_in(entry.path)
            if is_folder_inside and all(files.is_inside(link, project.path) for link in links):
                own.add(entry.name)
            else:
                warn(
                    f"Trials that link to files outside {project} are not shown, such as "
                    f"{entry.name}. Copy them in, or open the project that holds them.",
                    key=f"links {project}",
                )
    return own


def is_own(trial: TrialDir, project: ProjectDir) -> bool:
    """Ask the question of `own_trials` about one trial, as it is now."""
    return all(files.is_inside(path, project) for path in (str(trial), *_links_in(trial)))


def _links_in(trial: files.StrPath) -> list[str]:
    try:
        with os.scandir(trial) as entries:
            return [e.path for e in entries if kind_of(e.name).is_shown and e.is_symlink()]
    except OSError:  # Deleted meanwhile.
        return []
