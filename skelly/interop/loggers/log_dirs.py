"""Which trial a `SummaryWriter`'s folder stands for, and which writers share it."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from weakref import WeakSet

from skelly.base import files
from skelly.folder.project_dir import ProjectDir
from skelly.interop.loggers.trial_link import TrialLink

_SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "eval", "test"})
# By project and folder.
_shared: dict[tuple[Path, object], tuple[TrialLink, WeakSet[Any]]] = {}


def share_for(
    log_dir: str, comment: str | None, project: files.StrPath | None
) -> tuple[TrialLink, WeakSet[Any], str]:
    """Return a new writer's trial, that trial's open writers, and the prefix of its metrics."""
    name, key, prefix = (comment or "").strip("_- ") or None, object(), ""
    if log_dir:
        folder = files.absolute(log_dir)
        if folder.name.lower() in _SPLITS:
            prefix, folder = f"{folder.name}/", folder.parent
        name, key = _trial_name(folder), folder
    for link, writers in _shared.values():
        if not writers:  # Dropped without close(), as in a loop over configurations.
            link.end()
    project = ProjectDir(project).path
    fresh = TrialLink("writer", project, name=name)
    return *_shared.setdefault((project, key), (fresh, WeakSet())), prefix


def _trial_name(folder: Path) -> str | None:
    is_below = folder.is_relative_to(Path.cwd())
    return "/".join(folder.relative_to(Path.cwd()).parts if is_below else folder.parts[-2:]) or None
