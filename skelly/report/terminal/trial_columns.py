"""Superseded by `listing` and `View`, and kept until the last caller has moved."""

from collections.abc import Sequence
from pathlib import Path

from skelly.folder import references
from skelly.folder.identity import ParamTable
from skelly.folder.project_dir import ProjectDir
from skelly.postprocess.findings import TrialEntry


def short_ids(project: Path) -> dict[str, str]:
    """Map each id to its six random characters."""
    return references.short_ids(ProjectDir(project))


def differing_params(trials: Sequence[TrialEntry]) -> list[str]:
    """Name the parameters that are not the same in every trial."""
    return ParamTable([trial.params for trial in trials]).differing
