"""The report as one HTML file, kept small enough to mail."""

from __future__ import annotations

from pathlib import Path

from skelly.base import files
from skelly.dashboard import data
from skelly.dashboard.confinement import confined
from skelly.dashboard.page import build_page
from skelly.dashboard.parts import PARTS
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import Document

_DATA_BYTES = 9_000_000


def write_html(
    project: Project,
    path: files.StrPath,
    metric: str | None = None,
    mode: str | None = None,
    where: str | None = None,
) -> Path:
    """Write the report and return its path. The best trials get the most room."""
    target = files.absolute(path)
    if target.is_dir():
        raise SkellyError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    document = View.read(
        project.index, lambda view: _gather(confined(view).where(where), Question(metric, mode))
    )
    try:
        with files.replacing(target) as draft:
            draft.write_bytes(build_page(data.to_json(document)).encode())
    except OSError as error:
        raise SkellyError(f"Cannot write {target}: {error.strerror}.", kind="io") from None
    return target


def _gather(view: View, question: Question) -> Document:
    share = _DATA_BYTES // len(PARTS)
    return {name: part.snapshot(view, question, share) for name, part in PARTS.items()}
