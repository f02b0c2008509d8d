"""Keeping a writer's images and text among a trial's artifacts."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from skelly.base import files
from skelly.folder.names import ARTIFACTS
from skelly.interop.loggers.trial_link import TrialLink, only_warning

_MAX_FILE_NAME_CHARS = 60


def keep_file(
    link: TrialLink, tag: str, step: object, ending: str, write: Callable[[Path], object]
) -> None:
    """Have `write` make `artifacts/TAG/STEP`, whatever characters the tag holds."""
    with link.writing() as recorder, only_warning():
        if recorder is not None:
            parts = [_file_name(part) for part in tag.split("/") if part]
            folder = recorder.dir.joinpath(ARTIFACTS, *parts)
            folder.mkdir(parents=True, exist_ok=True)
            with files.replacing(folder / (_file_name(f"{step!s:0>6}") + ending)) as draft:
                write(draft)


def _file_name(text: str) -> str:
    return re.sub(r"^\.|\.$|[^\w .@=+-]", "_", text[:_MAX_FILE_NAME_CHARS])
