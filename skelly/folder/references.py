"""Which trial a person means. See docs/reference/filters.md."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping

from skelly.base import files
from skelly.errors import SkellyError, suggest
from skelly.folder import names
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir

BEST, LAST = "best", "last"
KEYWORDS = (BEST, LAST)

_MAX_LISTED = 5
_RANDOM_PART = re.compile(r"-([a-z][a-z2-9]{5})")


def resolve(
    project: ProjectDir,
    reference: files.StrPath,
    *,
    best: Callable[[], str],
    started: Mapping[str, str | None] | None = None,
) -> TrialDir:
    """Return the trial meant by `best`, `last`, an id, a directory, a name or a part of an id.

    They are tried in that order. A directory may lie in another project, and the trial need not be
    readable: it can still be removed.

    Args:
        best: Returns the best trial's id, which only a ranking knows.
        started: Each readable trial's name by its id, in the order that they started. A caller
            that has the index spares the reading of every record.
    """
    text = os.fspath(reference)
    if text not in KEYWORDS and (trial := _by_id(project, text) or trial_at(text)):
        return trial
    if started is None:
        started = {trial_id: record.name for trial_id, record in project.records().items()}
    if text == BEST:
        return project.trial(best())
    if text == LAST and started:
        return project.trial(next(reversed(list(started))))
    matches = [trial_id for trial_id, name in started.items() if name == text]
    matches = matches or [trial_id for trial_id in project.trial_ids() if text and text in trial_id]
    if len(matches) == 1:
        return project.trial(matches[0])
    if matches:
        listed = ", ".join(matches[:_MAX_LISTED]) + (", ..." if len(matches) > _MAX_LISTED else "")
        raise SkellyError(
            f"{text!r} could be any of {len(matches)} trials: {listed}. Give one's id.",
            kind="ambiguous",
        )
    refuse_stray(text)
    raise SkellyError(_not_found(text, started), kind="no_trial")


def trial_at(path: files.StrPath) -> TrialDir | None:
    """Return the trial whose directory a path is, or is a link to; None if it is no project's."""
    given = files.absolute(path)
    if not os.fspath(path) or not os.path.isdir(given):
        return None
    places = (place for place in (given, given.resolve()) if place.parent.name == names.TRIALS)
    trial = next(map(TrialDir, places), None)
    if trial is None or trial.exists():
        return trial
    # It may have lost its record. But people have folders named `trials` too, projects among them.
    return trial if ProjectDir.of(trial).holds_trials() and not is_project(trial) else None


def is_project(path: files.StrPath) -> bool:
    """Say whether a path is of a folder that holds trials."""
    # Not Path.is_dir, which raises for a word that is too long to be a path.
    return bool(os.fspath(path)) and os.path.isdir(os.path.join(path, names.TRIALS))


def short_ids(project: ProjectDir) -> dict[str, str]:
    """Map each id to its six random characters, where those name no other trial."""
    ids = project.trial_ids()
    uses = Counter(_RANDOM_PART.findall(" ".join(ids)))
    return {trial_id: trial_id[-6:] for trial_id in ids if uses[trial_id[-6:]] == 1}


def _by_id(project: ProjectDir, text: str) -> TrialDir | None:
    is_name = text == os.path.basename(text) and text[:1] not in ("", ".")
    return project.trial(text) if is_name and os.path.isdir(project.trials / text) else None


def refuse_stray(text: str) -> None:
    """Raise for the directory of a trial that `trial_at` did not take, as no project holds it."""
    if text and TrialDir(files.absolute(text)).exists():
        raise SkellyError(
            f"The trial {text} is not in a project. Move it into a project's trials/ folder.",
            kind="no_trial",
        )


def _not_found(text: str, started: Mapping[str, str | None]) -> str:
    if not started:
        return f"There is no trial {text!r}: the project has no trials yet."
    known = [*KEYWORDS, *(name or trial_id[-6:] for trial_id, name in started.items())]
    return f"There is no trial {text!r}. {suggest(text, known)}"
