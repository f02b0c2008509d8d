"""Copying files, folders, images and figures into a trial."""

from __future__ import annotations

import os
import shutil
from pathlib import Path, PureWindowsPath
from typing import Any

from skelly.base import files
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.folder.replacements import note_replacement
from skelly.folder.trial_dir import TrialDir


def store_artifact(trial: TrialDir, source: Any, name: str | None) -> Path:
    """Put a copy of `source` under `artifacts/`, replacing one of the same name."""
    is_path = isinstance(source, str | os.PathLike)
    target = artifact_path(trial, source, name)
    if is_path:
        source = files.absolute(source)
        _check_source(source, target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        is_replaced = target.exists()
        with files.replacing(target) as draft:
            if not is_path:
                _save_picture(source, draft, target.name)
            elif source.is_dir():
                files.copy(source, draft)
            else:
                shutil.copyfile(source, draft)
        if is_replaced:
            note_replacement(trial, target)
    except OSError as error:
        raise SkellyError(
            f"Cannot write the artifact {target}: {error.strerror or error}.", kind="io"
        ) from None
    return target


def artifact_path(trial: TrialDir, source: Any, name: str | None) -> Path:
    """Return where an artifact goes."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not (hasattr(source, "savefig") or hasattr(source, "getbands")):
        raise SkellyError(
            f"An artifact is a path, a PIL image or a matplotlib figure, not {brief(source)}. "
            "Write it to a file first."
        )
    if name is None and not is_path:
        raise SkellyError("An image or figure needs a name: artifact(figure, name='loss.png').")
    text = files.absolute(source).name if name is None else os.fspath(name)
    as_windows = PureWindowsPath(text)  # The stricter reading, and a project may move there.
    if not as_windows.parts or as_windows.anchor or ".." in as_windows.parts or "\0" in text:
        raise SkellyError(
            f"The artifact name {text!r} does not stay inside the trial. Use a relative name "
            "such as 'plots/loss.png'."
        )
    # In "epoch-0.5", ".5" is no file type.
    has_type = Path(text).suffix[1:2].isalpha()
    return trial.artifacts / (text if is_path or has_type else f"{text}.png")


def _check_source(source: Path, target: Path) -> None:
    if not source.exists():
        raise SkellyError(
            f"The artifact {source} does not exist. Write it before artifact().", kind="io"
        )
    if source.resolve() in target.resolve().parents:
        raise SkellyError(
            f"The artifact {source} contains the trial itself. Give a folder that does not."
        )


def _save_picture(picture: Any, path: Path, name: str) -> None:
    try:
        (picture.savefig if hasattr(picture, "savefig") else picture.save)(path)
    except (KeyError, ValueError) as error:
        raise SkellyError(f"Cannot save the artifact {name!r}: {error}. Try a .png name.") from None
